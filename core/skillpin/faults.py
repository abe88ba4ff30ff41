"""A fault: something wrong that was found before anything ran, with its place, cause and remedy."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

Severity = Literal["error", "warning"]

_NEIGHBOURS = 100


@dataclass(frozen=True)
class Fault:
    """`message` is the cause and `hint` the remedy. `excerpt` is the text of `line`; lines and columns count from 1."""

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
        lines = [f"{place}{': ' if place else ''}{self.severity}[{self.code}] {self.message}"]
        if self.excerpt:
            lines.append(f"  {self.line} | {self.excerpt}")
        lines += [f"  {line}" for line in self.hint.splitlines()]
        return "\n".join(lines)

    def as_warning(self) -> "Fault":
        return replace(self, severity="warning")

    def to_json(self) -> dict[str, Any]:
        """The fault as it stands in `--json` output."""
        names = ("code", "severity", "file", "line", "column", "message", "hint")
        return {name: getattr(self, name) for name in names}


def has_errors(faults: Iterable[Fault]) -> bool:
    return any(fault.severity == "error" for fault in faults)


def in_order(faults: Iterable[Fault]) -> list[Fault]:
    """Each fault once, by file and line."""
    return sorted(dict.fromkeys(faults), key=lambda fault: (fault.file or "", fault.line or 0, fault.column or 0))


def shown_path(path: str | os.PathLike[str]) -> str:
    """A path as short as it can be while it still opens from the current folder."""
    whole = Path(path)
    if whole.is_absolute() and whole.is_relative_to(here := Path.cwd()):
        return str(whole.relative_to(here))
    return os.fspath(path)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a slip for."""
    from bisect import bisect
    from difflib import get_close_matches

    folded = {candidate.casefold(): candidate for candidate in known}
    wanted, candidates = name.casefold()[:200], list(folded)
    if len(candidates) > 2 * _NEIGHBOURS:  # Each comparison is slow.
        candidates.sort()
        place = bisect(candidates, wanted)
        candidates = candidates[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]
    close = get_close_matches(wanted, candidates, n=1)
    return folded[close[0]] if close else None


def choices(lead: str, name: str, known: Iterable[str]) -> str:
    """A hint such as `std/read_lines@1.0.0 gives: lines. Did you mean "lines"?`."""
    names = list(known)
    guess = nearest(name, names)
    return f"{lead}: {listed(names)}." + (f' Did you mean "{guess}"?' if guess else "")


def listed(names: Iterable[str], most: int = 20) -> str:
    every = list(names)
    more = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more or "nothing"
