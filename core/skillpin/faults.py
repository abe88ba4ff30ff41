"""Faults: what is found to be wrong before anything runs, each with its place, cause and remedy."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

Severity = Literal["error", "warning"]

_MAX_NEIGHBOURS = 100


@dataclass(frozen=True)
class Fault:
    """Something wrong in a file, a setting or a request.

    Attributes:
        code: A stable name for the sort of fault. docs/faults.md lists them.
        message: The cause.
        hint: The remedy.
        file: The file, by a path from the current folder if it is below it.
        line: The line, from 1.
        column: The column, from 1.
        severity: `error` refuses a run, and `warning` does not.
        excerpt: The text of that line.
    """

    code: str
    message: str
    hint: str = ""
    file: str | None = None
    line: int | None = None
    column: int | None = None
    severity: Severity = "error"
    excerpt: str = ""

    def __post_init__(self) -> None:
        if self.file:
            object.__setattr__(self, "file", shown_path(self.file))

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        heading = f"{self.severity}[{self.code}] {self.message}"
        lines = [f"{place}: {heading}" if place else heading]
        if self.excerpt:
            lines.append(f"  {self.line} | {self.excerpt}")
        lines += [f"  {line}" for line in self.hint.splitlines()]
        return "\n".join(lines)

    def as_warning(self) -> "Fault":
        """Return the same fault with the severity `warning`."""
        return replace(self, severity="warning")

    def to_json(self) -> dict[str, Any]:
        """Return the fault as `--json` prints it."""
        names = ("code", "severity", "file", "line", "column", "message", "hint")
        return {name: getattr(self, name) for name in names}


def has_errors(faults: Iterable[Fault]) -> bool:
    """Return whether any of the faults is more than a warning."""
    return any(fault.severity == "error" for fault in faults)


def in_order(faults: Iterable[Fault]) -> list[Fault]:
    """Return each fault once, sorted by file and line."""
    return sorted(dict.fromkeys(faults), key=lambda fault: (fault.file or "", fault.line or 0, fault.column or 0))


def shown_path(path: str | os.PathLike[str]) -> str:
    """Return a path from the current folder if it is below that, and otherwise as it is."""
    whole = Path(path)
    if whole.is_absolute() and whole.is_relative_to(here := Path.cwd()):
        return str(whole.relative_to(here))
    return os.fspath(path)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that `name` is most likely a slip for, if there is one."""
    from bisect import bisect
    from difflib import get_close_matches

    folded = {candidate.casefold(): candidate for candidate in known}
    wanted = name.casefold()[:200]
    candidates = list(folded)
    if len(candidates) > 2 * _MAX_NEIGHBOURS:  # Each comparison is slow, so keep those that sort near it.
        candidates.sort()
        place = bisect(candidates, wanted)
        candidates = candidates[max(0, place - _MAX_NEIGHBOURS) : place + _MAX_NEIGHBOURS]
    close = get_close_matches(wanted, candidates, n=1)
    return folded[close[0]] if close else None


def choices(lead: str, name: str, known: Iterable[str]) -> str:
    """Return a hint for an unknown name, such as `std/read_lines@1.0.0 gives: lines. Did you mean "lines"?`."""
    names = list(known)
    hint = f"{lead}: {listed(names)}."
    if guess := nearest(name, names):
        hint += f' Did you mean "{guess}"?'
    return hint


def listed(names: Iterable[str], limit: int = 20) -> str:
    """Return names as text, such as `a, b and 3 more`, or `nothing`."""
    every = list(names)
    text = ", ".join(every[:limit])
    if len(every) > limit:
        text += f" and {len(every) - limit} more"
    return text or "nothing"
