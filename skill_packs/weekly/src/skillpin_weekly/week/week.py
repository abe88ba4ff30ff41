"""Works out when a week starts and ends."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import TypedDict
from zoneinfo import ZoneInfo

from skillpin import SkillError

from ..shapes import Week

_YEARS = range(1971, 2099)  # Outside these, git takes a date for another without a word.


class Bounded(TypedDict):
    week: Week


def week(timezone: str, now: datetime, week: str | None = None) -> Bounded:
    try:
        zone = ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        message = f'there is no time zone "{timezone}". Give a name such as UTC or Europe/Oslo.'
        raise SkillError(message, "BAD_TIMEZONE", retry=False) from None
    day = now.astimezone(zone).date() - timedelta(weeks=1) if week is None else _day(week)
    start = datetime.combine(day - timedelta(days=day.weekday()), time(), zone)
    # In real seconds: where clocks go back at midnight, Sunday's 23:59:59 comes twice.
    end = datetime.fromtimestamp((start + timedelta(weeks=1)).timestamp() - 1, zone)
    return {"week": {"name": f"{start:%G-W%V}", "start": start.isoformat(), "end": end.isoformat()}}


def _day(week: str) -> date:
    with suppress(ValueError):
        if (day := date.fromisoformat(week.strip().upper())).year in _YEARS:
            return day
    message = f'"{week}" is no week from {_YEARS[0]} to {_YEARS[-1]}. Write 2026-W05, or a day in it as 2026-01-28.'
    raise SkillError(message, "BAD_WEEK", retry=False)
