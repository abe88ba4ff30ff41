"""Writes the brief as Markdown."""

import re
from collections import Counter
from typing import TypedDict, get_args

from ..shapes import Failure, Finding, Kind, Point

# What can start markup anywhere, what starts a link, and what starts a list at the head of a line.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]", re.IGNORECASE)
_NUMBERED = re.compile(r"^(\d+)(?=[.)](?: |$))")


class Brief(TypedDict):
    markdown: str
    gaps: list[str]


def render(
    findings: list[Finding], summaries: list[list[Point]], failures: list[Failure], sources: list[str], gaps: list[str]
) -> Brief:
    gaps = [*gaps, *map(_unsummarised, failures)]
    source_of = {finding["id"]: finding["source"] for finding in findings}
    counts = Counter(source_of.values())
    sections = {
        "Summary": list(dict.fromkeys(_point(point, source_of) for points in summaries for point in points)),
        **{kind.title(): [_finding(each) for each in findings if each["kind"] == kind] for kind in get_args(Kind)},
        "Sources": [
            f"{_text(name)}: {counts[name]} finding{'s' * (counts[name] != 1)}" for name in dict.fromkeys(sources)
        ],
        "Gaps": list(map(_text, gaps)),
    }
    blocks = ["# Research brief", *["**This brief is incomplete.** See its gaps, at the end."] * bool(gaps)]
    for title, lines in sections.items():
        blocks += [f"## {title}", "\n".join(f"- {line}" for line in lines)] if lines else []
    return {"markdown": "\n\n".join(blocks) + "\n", "gaps": gaps}


def _unsummarised(failure: Failure) -> str:
    first, last = failure["item"][0]["id"], failure["item"][-1]["id"]
    # A rejected summary's own words, such as an invented figure, stay out of the brief.
    return f"F{first} to F{last}: listed, but not summarised, as the writer failed ({failure['error']['code']})."


def _point(point: Point, source_of: dict[int, str]) -> str:
    citations = "; ".join(f"{_text(source_of[number])}: F{number}" for number in sorted(set(point["findings"])))
    return f"{_text(point['text'])} [{citations}]"


def _finding(finding: Finding) -> str:
    return f"**F{finding['id']}** {_text(finding['claim'])} “{_text(finding['quote'])}” [{_text(finding['source'])}]"


def _text(text: str) -> str:
    """Shows as itself, on one line: no markup, HTML, link or terminal command."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in " ".join(text.split()))
    return _NUMBERED.sub(r"\1\\", _MARKUP.sub(r"\\\g<0>", line))
