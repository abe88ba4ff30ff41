"""Finds the flows that have a schedule, and starts the one run of a tick. It serves whoever keeps the time."""

import asyncio
import hashlib
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import skillpin

LOG = logging.getLogger("skillpin.schedules")
# A tick is missed once it is this late and the next has come. So this matters only for ticks within a minute.
GRACE = timedelta(seconds=50)
_ALREADY_RUN = ("id-taken", "run-busy")


@dataclass(frozen=True)
class Timetable:
    """The name of a flow with its schedule. An edit of either makes it another, which begins at that moment."""

    flow: str
    schedule: skillpin.Schedule

    @property
    def key(self) -> str:
        """A name for it, which is the same on every machine."""
        return _unique_name(self.flow, self.schedule.expression, self.schedule.timezone)

    def run_id(self, tick: datetime) -> str:
        """Return the id of a tick's run. It leaves out the schedule, so that an edit cannot run a tick twice."""
        return f"{_unique_name(self.flow)}-{tick.astimezone(UTC):%Y%m%dT%H%M%SZ}"

    def due(self, after: datetime, now: datetime) -> list[datetime]:
        """Return the ticks between two times in UTC that are to run: the latest, and any within `GRACE`."""
        span = GRACE
        ticks = list(self._between(max(after, now - span), now))
        if ticks:
            return ticks
        while not ticks and now - span > after:  # So the cost does not grow with the number of missed ticks.
            span *= 2
            ticks = list(self._between(max(after, now - span), now))
        return ticks[-1:]

    def _between(self, after: datetime, until: datetime) -> Iterator[datetime]:
        return takewhile(lambda tick: tick <= until, (tick.astimezone(UTC) for tick in self.schedule.ticks(after)))


def _unique_name(flow: str, *parts: str) -> str:
    label = re.sub("[^A-Za-z0-9_]+", "-", flow).strip("-")[:60] or "flow"
    return f"{label}-{hashlib.sha256(json.dumps([flow, *parts]).encode()).hexdigest()[:8]}"


class ScheduledFlows:
    """A project's flows that have a schedule, as they were at the last `refresh`.

    Attributes:
        flows: Those that can run.
        is_complete: Whether every flow file could be read. If not, a schedule may be missing only for the moment.
    """

    def __init__(self, project: skillpin.Project) -> None:
        self.flows: dict[Timetable, skillpin.Flow] = {}
        self.is_complete = True
        self._project = project
        self._generation = -1
        self._lock = asyncio.Lock()
        self._faults: list[skillpin.Fault] = []

    async def refresh(self) -> None:
        """Read the flows again if there has been a reload."""
        async with self._lock:
            generation = await self._project.settled()
            if generation != self._generation:
                await self._read(generation)

    async def _read(self, generation: int) -> None:
        self.flows, faults = await asyncio.to_thread(self._find)
        if new_faults := [str(fault) for fault in faults if fault not in self._faults]:
            LOG.warning("A flow cannot run. If it has a schedule, its latest tick waits.\n%s", "\n".join(new_faults))
        self._generation = generation
        self._faults = faults
        self.is_complete = not faults

    def _find(self) -> tuple[dict[Timetable, skillpin.Flow], list[skillpin.Fault]]:
        flows: dict[Timetable, skillpin.Flow] = {}
        faults: list[skillpin.Fault] = []
        for path in self._project.flows():
            try:
                flow = self._project.flow(path, check=False)
                if not flow.on:  # It may be the `on` that is broken, so its errors count.
                    faults += [fault for fault in flow.faults if fault.severity == "error"]
                elif not flow.on.schedule:
                    continue
                elif twin := next((other for other in flows.values() if other.name == flow.name), None):
                    message = f'{twin.path} is also named "{flow.name}", and also has a schedule'
                    faults.append(skillpin.Fault("duplicate-flow", message, "Give this one another `name`.", str(path)))
                else:
                    flows[Timetable(flow.name, flow.on.schedule)] = self._project.flow(path)
            except skillpin.CheckError as error:
                faults += error.faults
        return flows, faults


async def run_tick(
    project: skillpin.Project, timetable: Timetable, flow: skillpin.Flow, tick: datetime
) -> skillpin.Run | None:
    """Run a flow for a tick, or hand it to the engine. Return None if the tick has a run already.

    Raises:
        CheckError: The run was refused before any step.
    """
    assert flow.on
    event = {"time": tick.astimezone(ZoneInfo(timetable.schedule.timezone)).isoformat()}
    try:
        return await project.run(
            flow,
            flow.on.inputs(event),
            id=timetable.run_id(tick),
            caller={"via": "schedule", "user": "schedule", **event},
            detach=project.engine is not None,
            only_new=True,
        )
    except skillpin.RunError as error:
        return error.run
    except skillpin.CheckError as error:
        if error.faults[0].code in _ALREADY_RUN:
            return None
        raise


def log_outcome(log: logging.Logger, run: skillpin.Run | None) -> None:
    """Log how a run stands that the worker has started or woken."""
    if run and run.error:
        log.warning("Run %s %s: [%s] %s", run.id, run.status, run.error["code"], run.error["message"])
    elif run:
        log.info("Run %s: %s.", run.id, run.status)


def log_start(timetable: Timetable) -> None:
    """Log that a schedule is being followed."""
    schedule = timetable.schedule
    tick = next(schedule.ticks()).isoformat()
    LOG.info('%s runs at "%s" in %s, next at %s.', timetable.flow, schedule.expression, schedule.timezone, tick)
