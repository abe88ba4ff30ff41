"""Shows a replay to a person who is about to decide: in the terminal, or as Markdown for a pull request."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any, NamedTuple

from skillpin_plugins.sdk.files import describe_file
from skillpin_plugins.sdk.terminal import Terminal, escape_controls, pluralize, table

Json = Mapping[str, Any]

_MAX_GROUPS = 20
_MAX_EXAMPLES = 3
_MAX_PINS = 8
_VALUE_LENGTH = 50
_CONTEXT = 12  # How many characters of two long texts are shown before the first that differs.


class _Example(NamedTuple):
    """One difference as it is shown."""

    old: str
    new: str
    case: Json

    @property
    def source(self) -> str:
        """The run, or the call, in words."""
        return _source(self.case)


class _Field(NamedTuple):
    """The differences at one path, whatever the indexes in it: in how many cases, and the first few."""

    path: str
    cases: int
    examples: list[_Example]


class _Reason(NamedTuple):
    """What some cases have to say, and those that say it."""

    text: str
    found: list[Json]

    @property
    def cases(self) -> int:
        """How many say it."""
        return len(self.found)

    @property
    def source(self) -> str:
        """Where the first came from."""
        return _source(self.found[0])


@contextmanager
def progress_bar(terminal: Terminal) -> Iterator[Callable[[int, int], None] | None]:
    """Give a replay's `on_progress`, which draws a bar within the block. Give None if nobody is watching."""
    if not terminal.is_interactive:
        yield None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
    with Progress(*columns, console=Console(file=sys.stderr), transient=True) as bar:
        task = bar.add_task("Replaying", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def as_text(report: Json) -> str:
    """Return the report for a terminal."""
    if not report["cases"]:
        return f"There is no recorded case of {report['target']} to replay."
    lines = [f"Replayed {_count(report)} of {report['target']}{_code(report, str)}.", f"{summary(report)}."]
    fields = group_by_field(report)
    for field in fields[:_MAX_GROUPS]:
        lines += ["", f"{escape_controls(field.path)} differs in {pluralize(field.cases, 'case')}:"]
        lines.append(table([(each.old, "->", each.new, each.source) for each in field.examples], indent="  "))
    if len(fields) > _MAX_GROUPS:
        lines += ["", f"{pluralize(len(fields) - _MAX_GROUPS, 'more field')} differ. --json has them all."]
    for heading, reasons in group_reasons(report):
        lines += ["", f"{heading}:"]
        for reason in reasons:
            text = escape_controls(reason.text).replace("\n", " ")
            lines.append(f"  {pluralize(reason.cases, 'case')}, such as {reason.source}: {text}")
    return "\n".join(lines)


def as_markdown(report: Json, *, untried: Sequence[str] = ()) -> str:
    """Return the report as GitHub's Markdown. All that comes from runs stands in code spans, and so stays text.

    Args:
        untried: The warnings of what was not replayed. A reader of the pull request sees no others.
    """
    lines = [f"### Replay of {_span(report['target'])}: {_verdict(report, is_whole=not untried)}", ""]
    lines.append(f"{summary(report)}, in {_count(report)}{_code(report, _span)}.")
    fields = group_by_field(report)
    if fields:
        lines += ["", "| Field | Cases | Old | New | From |", "|---|--:|---|---|---|"]
    for field in fields[:_MAX_GROUPS]:
        heading = [_cell(field.path), f"{field.cases:,}"]
        for example in field.examples:
            cells = example.old, example.new, example.source
            lines.append(f"| {' | '.join([*heading, *map(_cell, cells)])} |")
            heading = ["", ""]
    if len(fields) > _MAX_GROUPS:
        lines += ["", f"{pluralize(len(fields) - _MAX_GROUPS, 'more field')} differ."]
    for title, reasons in group_reasons(report):
        lines += ["", f"**{title}**", ""]
        lines += [
            f"- {pluralize(each.cases, 'case')}, such as {_span(each.source)}: {_span(each.text)}" for each in reasons
        ]
    if untried:
        lines += ["", "**Not tried**", "", *(f"- {_span(message)}" for message in untried)]
    return "\n".join(lines)


def summary(report: Json) -> str:
    """Return the counts, such as "198 same, 2 different, 0 failed, 0 skipped"."""
    return ", ".join(f"{report[status]:,} {status}" for status in ("same", "different", "failed", "skipped"))


def code_block(text: str) -> str:
    """Return a text as a block of Markdown that shows it as it is."""
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}\n{escape_controls(text)}\n{fence}"


def _verdict(report: Json, *, is_whole: bool) -> str:
    if not report["cases"]:
        return "nothing to replay"
    if report["different"] or report["failed"]:
        return "results change"
    if report["skipped"]:
        return "not all could be judged"
    return "the same results" if is_whole else "not all was tried"


def _count(report: Json) -> str:
    is_of_calls = any(case["step"] for case in report["cases"])
    return pluralize(len(report["cases"]), "recorded call" if is_of_calls else "recorded run")


def _code(report: Json, quote: Callable[[str], str]) -> str:
    """Say which code was tried."""
    pins = [f"{quote(each['pin'])} (pack {each['pack_version']})" for each in report["code"]]
    more = f" and {len(pins) - _MAX_PINS} more" if len(pins) > _MAX_PINS else ""
    return f" on {', '.join(pins[:_MAX_PINS])}{more}" if pins else ""


def group_by_field(report: Json, *, examples: int = _MAX_EXAMPLES, length: int = _VALUE_LENGTH) -> list[_Field]:
    """Group the differences by field, the one with the most cases first. Values are cut to `length` characters."""
    groups: dict[str, list[tuple[Json, Json]]] = {}
    for case in report["cases"]:
        first_by_field: dict[str, Json] = {}
        for difference in case["differences"]:
            first_by_field.setdefault(re.sub(r"\[\d+\]", "[*]", difference["path"]), difference)
        for path, difference in first_by_field.items():
            groups.setdefault(path, []).append((case, difference))
    fields = [
        _Field(path, len(found), [_example(case, difference, length) for case, difference in found[:examples]])
        for path, found in groups.items()
    ]
    return sorted(fields, key=lambda field: -field.cases)


def _example(case: Json, difference: Json, length: int) -> _Example:
    old = "nothing" if difference["change"] == "added" else _text_of(difference["old"])
    new = "nothing" if difference["change"] == "removed" else _text_of(difference["new"])
    start = 0
    if max(len(old), len(new)) > length:
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
        start = max(shared - _CONTEXT, 0)
    return _Example(_excerpt(old, start, length), _excerpt(new, start, length), case)


def _excerpt(text: str, start: int, length: int) -> str:
    end = start + length
    return ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")


def _source(case: Json) -> str:
    return f"run {case['run_id']} at {case['step']}" if case["step"] else f"run {case['run_id']}"


def group_reasons(report: Json) -> Iterator[tuple[str, list[_Reason]]]:
    """Yield the cases' reasons, grouped under a heading for each status."""
    headings = {"different": "Why", "failed": "Failed", "skipped": "Could not be judged", "same": "The same, but"}
    for status, heading in headings.items():
        if reasons := _reasons(case for case in report["cases"] if case["status"] == status):
            yield heading, reasons


def _reasons(cases: Iterable[Json]) -> list[_Reason]:
    groups: dict[str, list[Json]] = {}
    for case in cases:
        if case["reason"]:
            groups.setdefault(case["reason"], []).append(case)
    by_size = sorted(groups.items(), key=lambda group: -len(group[1]))
    reasons = [_Reason(text, same) for text, same in by_size[:_MAX_GROUPS]]
    if rest := [case for _, same in by_size[_MAX_GROUPS:] for case in same]:
        reasons.append(_Reason("other reasons, which --json has", rest))
    return reasons


def _span(text: str) -> str:
    """Return a code span. Its fence is longer than any run of backticks in the text."""
    text = escape_controls(text).replace("\n", " ")
    fence = "`" * (_longest_backticks(text) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _cell(text: str) -> str:
    """Return a code span for a table, where a bar ends the cell even inside one."""
    return _span(text).replace("|", "\\|")


def _text_of(value: Any) -> str:
    if isinstance(value, dict) and value.keys() == {"$file", "name", "media_type", "size"}:
        with suppress(TypeError, ValueError):  # It only looks like a file.
            return f"{describe_file(value)} {value['$file']:.8}"
    return json.dumps(value, ensure_ascii=False)
