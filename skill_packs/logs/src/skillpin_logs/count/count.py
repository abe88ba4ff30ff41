"""Counts the lines and the errors of one file, holding one block of it at a time."""

from collections import Counter
from typing import TypedDict

from ..counts import MOST_UNPARSED, Counts, File, Unparsed
from ..formats import Format, Record, detect, from_pattern
from ..levels import Levels
from ..text import blocks
from ..timeline import Timeline
from ..traces import Trace

_MOST_MODULES = 10_000
_LONGEST_TEXT = 200


class Counted(TypedDict):
    counts: Counts


def count(file: File, pattern: str | None = None) -> Counted:
    tally = _Tally(file["path"], from_pattern(pattern) if pattern else None)
    for block in blocks(file):
        tally.add(block.removesuffix("\n").split("\n"))
    return {"counts": tally.counts()}


class _Tally:
    def __init__(self, path: str, format: Format | None) -> None:
        self._path = path
        self._format = format
        self._levels = Levels()
        self._timeline = Timeline()
        self._modules: Counter[str] = Counter()
        self._unparsed: list[Unparsed] = []
        self._trace: Trace | None = None
        self._lines_read = self._parsed = self._strays = self._other_modules = 0

    def add(self, lines: list[str]) -> None:
        # Until a record is found the choice rests on nothing, so a long preamble does not fix it.
        format = self._format or detect(lines)
        read, level, is_error = format.read, format.level, self._levels
        may_read_blank = format.may_read_blank
        errors: list[Record] = []
        parsed, trace = self._parsed, self._trace
        for number, line in enumerate(lines, self._lines_read + 1):
            if not (record := read(line)):
                if not line or line.isspace():
                    continue
                if trace and line.startswith(trace.frames):
                    parsed += 1
                    continue
                if not (record := format.read_unusual(line, bool(trace and trace.is_in_message))):
                    if parsed and not trace:
                        trace = Trace()
                    parsed += self._settle(trace.take(line) if trace else 0, number, line)
                    continue
            elif may_read_blank and (not line or line.isspace()):
                continue
            parsed += 1
            trace = None
            if is_error[record[level]]:
                errors.append(record)
        self._lines_read += len(lines)
        self._parsed, self._trace = parsed, trace
        if parsed:
            self._format = format
        self._add_errors(errors, format)

    def _settle(self, taken: int, number: int, line: str) -> int:
        """Note a stray line, or take back those that have proved to be part of a trace."""
        if taken > 1:
            self._strays -= taken - 1
            del self._unparsed[self._strays :]
        elif not taken:
            self._strays += 1
            if len(self._unparsed) < MOST_UNPARSED:
                self._unparsed.append({"path": self._path, "line": number, "text": _shortened(line.strip())})
        return taken

    def _add_errors(self, errors: list[Record], format: Format) -> None:
        module, time = format.module, format.time
        names = Counter([record[module] for record in errors] if module else [None] * len(errors))
        for spelt, number in names.items():
            name = _shortened((spelt or "").strip()) or "(none)"
            if name in self._modules or len(self._modules) < _MOST_MODULES:
                self._modules[name] += number
            else:
                self._other_modules += number
        if time:
            self._timeline.add([record[time] or "" for record in errors])

    def counts(self) -> Counts:
        modules, notes = self._modules.copy(), set(self._levels.notes)
        if self._other_modules:
            modules["(other)"] += self._other_modules
            notes.add(f'The errors of modules after the first {_MOST_MODULES:,} of a file are under "(other)".')
        if any("\ufffd" in name for name in modules):
            notes.add(f"Some modules are misspelt, since their names are not UTF-8 in {self._path}.")
        return {
            "lines": self._parsed + self._strays,
            "parsed": self._parsed,
            "errors": modules.total(),
            "by_module": dict(modules),
            "by_time": self._timeline.periods(),
            "unparsed": self._unparsed,
            "notes": sorted(map(_shortened, notes)),
        }


def _shortened(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT] + "…"
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair, and UTF-8 cannot.
