"""A flow's `schedule`: a cron expression in a time zone, and the ticks that it gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo, available_timezones

from skillpin.faults import Fault, nearest
from skillpin.yaml.nodes import Node

if TYPE_CHECKING:
    from cronsim import CronSim

_CRON_HINT = 'Write minute, hour, day of month, month and day of week, in quotes: "30 3 * * MON-FRI".'
_MINUTE = timedelta(minutes=1)


@dataclass(frozen=True)
class Schedule:
    """When a flow is started. Its ticks are whole seconds, and are given in its time zone.

    A schedule that names hours follows the wall clock. A time that occurs twice is a tick the first time, and one that
    is skipped is a tick as the gap ends. A schedule for every hour follows the time that really passes.

    Attributes:
        expression: Five fields of cron, or six with the seconds in front.
        timezone: The name of an IANA time zone.
    """

    expression: str
    timezone: str = "UTC"

    def ticks(self, after: datetime | None = None) -> Iterator[datetime]:
        """Iterate over the ticks that come after a time, which is by default the present."""
        zone = ZoneInfo(self.timezone)
        start = (after or datetime.now(UTC)).astimezone(zone)
        elapsing = _cron(self.expression, start)
        if len(elapsing.hours) == 24:
            candidates = _minute_by_minute(elapsing)
        else:
            candidates = (_on_the_clock(wall, zone) for wall in _cron(self.expression, start.replace(tzinfo=None)))
        latest = start.astimezone(UTC)  # Within one zone, Python would compare what the clock shows.
        for candidate in candidates:
            if candidate.astimezone(UTC) > latest:
                latest = candidate.astimezone(UTC)
                yield latest.astimezone(zone)


def _cron(expression: str, start: datetime) -> "CronSim":
    """Return the library's iterator. Given six fields, it applies no rule of its own to a change of the clocks."""
    from cronsim import CronSim

    has_seconds = len(expression.split()) != 5
    return CronSim(expression if has_seconds else f"0 {expression}", start)


def _minute_by_minute(cron: "CronSim") -> Iterator[datetime]:
    """Iterate over its times. Given one minute it would jump an hour, and miss a tick if the clocks change by half."""
    wanted = cron.minutes
    cron.minutes = wanted | {(min(wanted) + 30) % 60}
    return (time for time in cron if time.minute in wanted)


def _on_the_clock(wall: datetime, zone: ZoneInfo) -> datetime:
    """Return the first moment at which the clocks of a zone show this time, or have jumped past it."""
    while wall.replace(tzinfo=zone).astimezone(UTC).astimezone(zone).replace(tzinfo=None) != wall:
        wall = wall.replace(second=0) + _MINUTE
    return wall.replace(tzinfo=zone, fold=0)


def read_schedule(on: Node, faults: list[Fault]) -> Schedule | None:
    """Read the `schedule` and the `timezone` of a flow's `on`. Return None if it has none, or a wrong one."""
    expression, zone = on.get("schedule"), on.get("timezone")
    if not expression:
        if zone and "schedule" not in (on.keys or ()):
            faults.append(zone.fault("bad-value", "`timezone` means nothing without `schedule`", "Remove it."))
        return None
    found = [*_expression_faults(expression), *(_zone_faults(zone) if zone else ())]
    faults += found
    if found:
        return None
    return Schedule(" ".join(expression.text.split()), zone.text if zone else "UTC")


def _expression_faults(node: Node) -> Iterator[Fault]:
    from cronsim import CronSimError

    try:
        if next(_cron(node.text, datetime(2000, 1, 1)), None) is None:
            yield node.fault("bad-schedule", f'the schedule "{node.text}" names a day that never comes', _CRON_HINT)
    except (CronSimError, ValueError, TypeError, AssertionError) as error:  # The others come of such as "1#2/3".
        cause = str(error).lower() if isinstance(error, CronSimError) else "a field cannot be read"
        yield node.fault("bad-schedule", f'"{node.text}" is not a cron expression: {cause}', _CRON_HINT)


def _zone_faults(node: Node) -> Iterator[Fault]:
    try:
        ZoneInfo(node.text)
        is_known = node.text != "localtime"  # That would be another zone on each machine.
    except (KeyError, ValueError, OSError):
        is_known = False
    if not is_known:
        guess = nearest(node.text, sorted(available_timezones() - {"localtime"}))
        hint = f'Did you mean "{guess}"?' if guess else "Give its IANA name, such as Europe/Berlin or UTC."
        yield node.fault("bad-schedule", f'there is no time zone "{node.text}"', hint)
