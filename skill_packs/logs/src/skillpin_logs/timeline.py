"""Errors over time, in a number of periods that stays small however long the log is."""

import re
from collections import Counter
from collections.abc import Mapping

from .times import is_day_first, minute_of

# A period is the start of `2026-12-25 10:00`, so a longer period is a shorter text.
UNITS = {16: "Minute", 13: "Hour", 10: "Day", 7: "Month", 4: "Year"}
_MOST_PERIODS = 48
_MOST_WAITING = 20_000
_SECONDS = re.compile(r":(?<=\d:\d\d:)(?<!\d\d\d:\d\d:)\d\d(?:[.,:]\d+)?")
# Not before an offset such as +05:30, where the minutes decide the hour.
_MINUTES = re.compile(r":(?<=\d:)(?<!\d\d\d:)\d\d:\d\d(?>[.,:]\d+|)(?![^\n+-]*+[+-]\d\d:?[1-5])")


class Timeline:
    def __init__(self) -> None:
        self._waiting: Counter[str] = Counter()
        self._periods: Counter[str] = Counter()
        self._day_first: bool | None = None
        self._is_coarse = False

    def add(self, stamps: list[str]) -> None:
        # Without their seconds most stamps repeat, and each spelling of a minute is read once.
        text = "\n".join(stamps)
        if self._is_coarse:
            text = _MINUTES.sub(":00", text)
        self._waiting.update(_SECONDS.sub("", text).split("\n"))
        if len(self._waiting) > _MOST_WAITING:
            self.periods()

    def periods(self) -> dict[str, int]:
        """Leaves out the stamps that are no time."""
        if self._day_first is None:
            self._day_first = is_day_first(self._waiting)
        for stamp, errors in self._waiting.items():
            if minute := minute_of(stamp.strip(), self._day_first):
                self._periods[minute] += errors
        self._waiting.clear()
        self._periods = Counter(coarsen(self._periods))
        self._is_coarse = any(UNITS.get(len(period)) != "Minute" for period in self._periods)
        return dict(self._periods)


def coarsen(periods: Mapping[str, int]) -> dict[str, int]:
    """In order, and in the finest unit that all the periods have and that leaves few enough of them."""
    finest = min(map(len, periods), default=0)
    for length in UNITS:
        if length <= finest:
            longer: Counter[str] = Counter()
            for period, errors in periods.items():
                longer[period[: max(length, 10) if is_in_doubt(period) else length]] += errors
            periods = longer
            if len(periods) <= _MOST_PERIODS:
                break
    return dict(sorted(periods.items()))


def is_in_doubt(period: str) -> bool:
    """Whether it is unknown which part of its date is the month."""
    return "/" in period
