"""Writes the brief as Markdown."""

import re
from collections import Counter
from typing import TypedDict

from ..languages import CHINESE, ENGLISH, Words, is_chinese
from ..shapes import Failure, Finding, Point

# What can start markup anywhere, what starts a link, and what starts a list at the head of a line.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]", re.IGNORECASE)
_NUMBERED = re.compile(r"^(\d+)(?=[.)](?: |$))")


class Brief(TypedDict):
    markdown: str
    gaps: list[str]


def render(
    findings: list[Finding],
    summaries: list[list[Point]],
    failures: list[Failure],
    sources: list[str],
    gaps: list[str],
    subject: str = "",
) -> Brief:
    """Write the brief, with its headings in the language of the quotes."""
    words = CHINESE if is_chinese(" ".join(finding["quote"] for finding in findings)) else ENGLISH
    title = f"{words.title} \u2014 {_text(subject)}" if subject else words.title
    return _write(words, title, findings, summaries, sources, [*gaps, *map(_unsummarised, failures)])


def render_in_english(
    findings: list[Finding], summaries: list[list[Point]], failures: list[Failure], sources: list[str], gaps: list[str]
) -> Brief:
    """Write the brief, with its headings in English."""
    return _write(ENGLISH, ENGLISH.title, findings, summaries, sources, [*gaps, *map(_unsummarised, failures)])


def _write(
    words: Words, title: str, findings: list[Finding], summaries: list[list[Point]], sources: list[str], gaps: list[str]
) -> Brief:
    source_of = {finding["id"]: finding["source"] for finding in findings}
    counts = Counter(source_of.values())
    sections = {words.summary: list(dict.fromkeys(_point(each, source_of) for points in summaries for each in points))}
    for kind, heading in words.kinds.items():
        sections[heading] = [_finding(each) for each in findings if each["kind"] == kind]
    sections[words.sources] = [f"{_text(name)}: {words.findings(counts[name])}" for name in dict.fromkeys(sources)]
    sections[words.gaps] = [_text(gap) for gap in gaps]

    blocks = [f"# {title}"]
    if gaps:
        blocks.append(words.incomplete)
    for heading, lines in sections.items():
        if lines:
            blocks += [f"## {heading}", "\n".join(f"- {line}" for line in lines)]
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
