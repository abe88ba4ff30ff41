"""Checks a summary against the findings that it cites."""

from collections.abc import Iterator

from ..evidence import foreign_figures
from ..shapes import Finding, Point, Verdict


def cited(points: list[Point], findings: list[Finding]) -> Verdict:
    quotes = {finding["id"]: finding["quote"] for finding in findings}
    faults = dict.fromkeys(fault for point in points for fault in _faults(point, quotes))
    return {"ok": not faults, "message": " ".join(faults)}


def _faults(point: Point, quotes: dict[int, str]) -> Iterator[str]:
    text = point["text"]
    for number in point["findings"]:
        if number not in quotes:
            yield f"There is no finding {number}. Cite only the ids that are listed."
    if not text.strip():
        yield "A point is empty."
    elif "[" in text:  # It would pass for one of the citations, which only code writes.
        yield f'"{text}" has brackets. Cite under `findings` alone.'
    elif foreign := foreign_figures(text, " ".join(quotes.get(number, "") for number in point["findings"])):
        yield f'"{text}" has {foreign}, which the findings that it cites lack.'
