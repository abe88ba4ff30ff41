"""Writes a schedule as Temporal's calendars, in UTC.

Temporal's own cron and time zones would give other ticks: it leaves some out when the clocks change, wants both the
day of the month and the day of the week to match, and has no `L` or `#`. So the calendars match every tick under
each of the zone's offsets. At a time that they match and that is no tick, nothing is started.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise, product, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim
from temporalio.client import ScheduleCalendarSpec, ScheduleRange, ScheduleSpec

import skillpin

_YEARS = 30  # How far ahead the changes of the clocks are looked for.
_SECOND = timedelta(seconds=1)
_MINUTE = timedelta(minutes=1)
_ANY_DAY = range(1, 32)
_ANY_WEEKDAY = range(7)
_LAST_DAYS = {28, 29, 30, 31}


def spec_of(schedule: skillpin.Schedule, now: datetime) -> ScheduleSpec:
    """Return a spec that matches each of a schedule's ticks from now on. `now` is in UTC."""
    cron = CronSim(schedule.expression, now)
    zone = ZoneInfo(schedule.timezone)
    days = [now + timedelta(days=number) for number in range(_YEARS * 366)]
    offsets = sorted({_offset(zone, day) for day in days})
    calendars = [calendar for offset in offsets for calendar in _calendars(cron, offset)]
    if len(cron.hours) < 24:
        calendars += map(_once, _ticks_at_ends_of_gaps(schedule, zone, days))
    return ScheduleSpec(calendars=calendars)


def _offset(zone: ZoneInfo, time: datetime) -> int:
    """Return by how many minutes a zone is ahead of UTC at that time."""
    return (time.astimezone(zone).utcoffset() or timedelta()) // _MINUTE


def _calendars(cron: CronSim, offset: int) -> Iterator[ScheduleCalendarSpec]:
    """Yield calendars that match the expression on a clock which is so many minutes ahead of UTC."""
    days = _ANY_DAY if min(cron.days) < 0 else cron.days  # `L` is a negative number.
    weekdays = {day if isinstance(day, int) else day[0] for day in cron.weekdays}
    alternatives: list[tuple[Collection[int], Collection[int]]] = [(days, weekdays)]
    if not cron.day_and:
        alternatives = [(days, _ANY_WEEKDAY), (_ANY_DAY, weekdays)]
    for ((shift, minutes), hours), (of_month, of_week) in product(_times_of_day(cron, offset).items(), alternatives):
        shifted_days, months = _shift_dates(set(of_month), cron.months, shift)
        yield ScheduleCalendarSpec(
            second=_ranges(cron.seconds),
            minute=_ranges(minutes),
            hour=_ranges(hours),
            day_of_month=_ranges(shifted_days),
            month=_ranges(months),
            day_of_week=_ranges({(day + shift) % 7 for day in of_week}),
        )


def _times_of_day(cron: CronSim, offset: int) -> dict[tuple[int, frozenset[int]], list[int]]:
    """Return the hours in UTC, by how many days they are off the local date and by their minutes."""
    minutes_by_hour: dict[int, set[int]] = defaultdict(set)  # The hours count from the local date's 00:00 in UTC.
    for hour, minute in product(cron.hours, cron.minutes):
        utc_hour, utc_minute = divmod(hour * 60 + minute - offset, 60)
        minutes_by_hour[utc_hour].add(utc_minute)
    hours: dict[tuple[int, frozenset[int]], list[int]] = defaultdict(list)
    for hour, minutes in minutes_by_hour.items():
        hours[hour // 24, frozenset(minutes)].append(hour % 24)
    return hours


def _shift_dates(days: set[int], months: set[int], shift: int) -> tuple[set[int], set[int]]:
    """Return days and months that take in these dates, moved by -1, 0 or 1 days."""
    shifted = {day + shift for day in days if day + shift in _ANY_DAY}
    with_neighbours = months | {(month - 1 + shift) % 12 + 1 for month in months}
    if shift < 0 and 1 in days:
        return shifted | _LAST_DAYS, with_neighbours
    if shift > 0 and days & _LAST_DAYS:
        return shifted | {1}, with_neighbours
    return shifted, months


def _ticks_at_ends_of_gaps(schedule: skillpin.Schedule, zone: ZoneInfo, days: list[datetime]) -> Iterator[datetime]:
    """Yield the ticks, in UTC, that come at the very moment when the clocks have jumped forward."""
    for start, end in pairwise(days):
        if _offset(zone, end) > _offset(zone, start):
            ticks = takewhile(end.__ge__, (tick.astimezone(UTC) for tick in schedule.ticks(start)))
            yield from (tick for tick in ticks if _offset(zone, tick) > _offset(zone, tick - _SECOND))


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
