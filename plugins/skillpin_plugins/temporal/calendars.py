"""Writes a schedule as Temporal's calendars.

Temporal's own cron differs: it skips or doubles a tick when the clocks change, wants both the day of the month and
the day of the week to match, and has no `L` or `#`. So the calendars match every tick, and in those cases a few times
more, at which nothing is started.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim
from temporalio.client import ScheduleCalendarSpec, ScheduleRange, ScheduleSpec

import skillpin

_YEARS = 30  # How far ahead the ticks are listed that a change of the clocks moves.
_DAY = timedelta(days=1)
_ANY_DAY = range(1, 32)
_ANY_WEEKDAY = range(7)


def spec_of(schedule: skillpin.Schedule, now: datetime) -> ScheduleSpec:
    """Return a spec that matches each of a schedule's ticks from now on."""
    cron = CronSim(schedule.expression, now)
    days = _ANY_DAY if min(cron.days) < 0 else cron.days  # `L` is a negative number.
    weekdays = {(day if isinstance(day, int) else day[0]) % 7 for day in cron.weekdays}
    alternatives = [(days, weekdays)] if cron.day_and else [(days, set(_ANY_WEEKDAY)), (_ANY_DAY, weekdays)]
    calendars = [
        ScheduleCalendarSpec(
            second=_ranges(cron.seconds),
            minute=_ranges(cron.minutes),
            hour=_ranges(cron.hours),
            day_of_month=_ranges(of_month),
            month=_ranges(cron.months),
            day_of_week=_ranges(of_week),
        )
        for of_month, of_week in alternatives
    ]
    if len(cron.hours) < 24:
        calendars += map(_once, _ticks_at_ends_of_gaps(schedule, now))
    return ScheduleSpec(calendars=calendars, time_zone_name=schedule.timezone)


def _ticks_at_ends_of_gaps(schedule: skillpin.Schedule, now: datetime) -> Iterator[datetime]:
    """Yield the ticks that come at the very moment when the clocks have jumped forward."""
    zone = ZoneInfo(schedule.timezone)

    def has_jumped(before: datetime, after: datetime) -> bool:
        earlier, later = (time.astimezone(zone).utcoffset() or timedelta() for time in (before, after))
        return later > earlier

    for number in range(_YEARS * 366):
        start = now.astimezone(UTC) + number * _DAY
        end = start + _DAY
        if has_jumped(start, end):
            ticks = takewhile(end.__ge__, schedule.ticks(start))
            yield from (tick for tick in ticks if has_jumped(tick.astimezone(UTC) - timedelta(seconds=1), tick))


def _once(tick: datetime) -> ScheduleCalendarSpec:
    return ScheduleCalendarSpec(
        second=_ranges([tick.second]),
        minute=_ranges([tick.minute]),
        hour=_ranges([tick.hour]),
        day_of_month=_ranges([tick.day]),
        month=_ranges([tick.month]),
        year=_ranges([tick.year]),
    )


def _ranges(values: Iterable[int]) -> list[ScheduleRange]:
    return [ScheduleRange(value) for value in sorted(values)]
