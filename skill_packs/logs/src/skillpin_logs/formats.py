"""How the records of one file are read: by the user's pattern, as JSON or by a known layout."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from skillpin import SkillError

from . import layouts
from .jsonlines import read_json

EXAMPLE = r"(?P<time>\S+ \S+) (?P<level>\w+) (?P<module>\S+)"
_GROUPS = (("level", "levelname", "severity"), ("module", "logger", "name"), ("time", "timestamp", "asctime", "ts"))
_SAMPLE = 300


class Record(Protocol):
    def __getitem__(self, part: str, /) -> str | None: ...


Reader = Callable[[str], Record | None]


@dataclass(frozen=True)
class Format:
    """`read` reads the file's usual lines. `level`, `module` and `time` are the keys of a record's parts."""

    read: Reader
    level: str = "level"
    module: str | None = "module"
    time: str | None = "time"
    timed: Sequence[Reader] = ()
    untimed: Sequence[Reader] = ()
    may_read_blank: bool = False
    """A user's pattern may match anything."""

    def read_unusual(self, line: str, is_in_trace: bool) -> Record | None:
        """A record that another handler or program wrote. Only one with a time can end a stack trace."""
        if self.timed and (line.startswith("{") or layouts.may_be_record(line)):
            for read in self.timed if is_in_trace else (*self.timed, *self.untimed):
                if record := read(line):
                    return record
        return None


def detect(lines: Sequence[str]) -> Format:
    """From the first lines of a file."""
    sample = [line for line in lines if line.strip()][:_SAMPLE]
    choice = layouts.choose(sample)
    timed: list[Reader] = [pattern.match for pattern in choice.timed]
    untimed: list[Reader] = [pattern.match for pattern in choice.untimed]
    if sum(map(bool, map(read_json, sample))) > sum(map(bool, map(choice.main.match, sample))):
        return Format(read_json, timed=[choice.main.match, *timed], untimed=untimed)
    return Format(choice.main.match, timed=timed, untimed=[*untimed, read_json])


def from_pattern(pattern: str) -> Format:
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        message = f"`pattern` is not a Python regular expression: {error}. Write it like {EXAMPLE}"
        raise SkillError(message, "BAD_PATTERN", retry=False) from None
    level, module, time = (next((name for name in names if name in compiled.groupindex), None) for names in _GROUPS)
    if not level:
        message = f'`pattern` has no group named "level". Write it like {EXAMPLE}'
        raise SkillError(message, "BAD_PATTERN", retry=False)
    return Format(compiled.match, level, module, time, may_read_blank=True)
