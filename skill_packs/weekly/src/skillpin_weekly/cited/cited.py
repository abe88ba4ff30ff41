"""Checks highlights against the changes that they cite."""

import re
from typing import TypedDict

from ..shapes import Change, Highlight

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class Verdict(TypedDict):
    ok: bool
    message: str


def cited(highlights: list[Highlight], changes: list[Change]) -> Verdict:
    numbers = {change["id"]: _NUMBER.findall(change["subject"]) for change in changes}
    faults = []
    for highlight in highlights:
        text, ids = highlight["text"], highlight["changes"]
        if unknown := [each for each in ids if each not in numbers]:
            faults.append(f"There is no change {unknown[0]}. Cite only the ids that are listed.")
        elif not text.strip():
            faults.append("A highlight is empty.")
        elif foreign := set(_NUMBER.findall(text)).difference(*(numbers[each] for each in ids)):
            faults.append(f'"{text}" has {", ".join(sorted(foreign))}, which the changes that it cites lack.')
    return {"ok": not faults, "message": " ".join(dict.fromkeys(faults))}
