"""The worker's part: a run for each event that a flow waits for, and an end to the runs that were cut off."""

import asyncio
import logging
import sys
import time
from collections import defaultdict
from collections.abc import Coroutine
from typing import Any

import skillpin
from skillpin_plugins.events.brokers import bus_for
from skillpin_plugins.events.bus import Delivery, Receive, cause_of
from skillpin_plugins.events.dead_letters import set_aside
from skillpin_plugins.events.envelope import UnfitError
from skillpin_plugins.events.settings import AT_ONCE, Broker
from skillpin_plugins.events.triggers import Reader, run_for, waiting_flows

_LOG = logging.getLogger("skillpin.events")
_LOOK_EVERY = 0.2
_SWEEP_EVERY = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30


async def listen(project: skillpin.Project) -> None:
    """Until it is cancelled, which leaves its runs interrupted. Raises `CheckError` if the settings cannot be used."""
    Broker.of(project.settings)
    listener = _Listener(project)
    try:
        await listener.work()
    finally:
        for task in listener.tasks:
            task.cancel()
        await asyncio.gather(*listener.tasks, return_exceptions=True)


class _Listener:
    def __init__(self, project: skillpin.Project) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()
        self._project = project
        self._generation = -1
        self._refreshing = asyncio.Lock()
        self._section: dict[str, Any] = {}
        self._flows: dict[Reader, skillpin.Flow] = {}
        self._faults: list[skillpin.Fault] = []
        self._readers: dict[Reader, asyncio.Task[None]] = {}
        self._slots: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(self._section.get("concurrency", AT_ONCE))
        )
        self._resuming: set[str] = set()

    async def work(self) -> None:
        due = 0.0
        while True:
            await self._refresh()
            if time.monotonic() >= due and "engine" not in self._project.settings:  # An engine goes on by itself.
                self._sweep()
                due = time.monotonic() + _SWEEP_EVERY
            await asyncio.sleep(_LOOK_EVERY)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def _refresh(self) -> None:
        """After a reload, have one reader for each flow that can run. Runs under way are left alone."""
        async with self._refreshing:
            generation = await self._project.settled()
            if generation == self._generation:
                return
            self._flows, faults = await asyncio.to_thread(waiting_flows, self._project)
            if fresh := [str(fault) for fault in faults if fault not in self._faults]:
                _LOG.warning("A flow cannot run. Any events for it wait until it can.\n%s", "\n".join(fresh))
            section = self._project.settings.get("events") or {}
            if section != self._section:
                self._slots.clear()
            for reader in list(self._readers):
                if reader not in self._flows or section != self._section:
                    self._readers.pop(reader).cancel()
            self._generation, self._section, self._faults = generation, section, faults
            for reader in self._flows.keys() - self._readers.keys():
                self._readers[reader] = self._spawn(self._read(reader))

    async def _read(self, reader: Reader) -> None:
        """Whatever fails, the event in hand is not acknowledged, and so comes again."""
        pause, said = _FIRST_PAUSE, ""
        while True:
            bus, where, began = None, "skillpin.yaml", time.monotonic()
            try:
                broker = Broker.of(self._project.settings)
                bus, where = bus_for(broker, self._project.topics), str(broker or "the journal")
                await bus.connect()
                receive = await bus.subscribe(reader.event_type, reader.name)
                _LOG.info("%s waits for %s from %s.", reader.flow, reader.event_type, where)
                while True:
                    await self._take(reader, receive)
            except Exception as error:
                if time.monotonic() - began > _LONGEST_PAUSE:  # It had recovered.
                    pause, said = _FIRST_PAUSE, ""
                if said != (said := cause_of(error)):
                    _LOG.warning("%s cannot take events from %s, and keeps trying: %s", reader.flow, where, said)
            finally:
                if bus:
                    await bus.close()
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def _take(self, reader: Reader, receive: Receive) -> None:
        """The slot comes first, so that a worker with no room leaves the event to the others."""
        slots, run = self._slots[reader.flow], None
        await slots.acquire()
        try:
            if not (delivery := await receive()):
                return
            await self._refresh()
            if reader not in self._flows:
                return
            is_safe: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            run = self._spawn(self._run(reader, self._flows[reader], delivery, is_safe))
            run.add_done_callback(lambda _: slots.release())
        finally:
            if not run:
                slots.release()
        await is_safe
        await delivery.acknowledge()

    async def _run(
        self, reader: Reader, flow: skillpin.Flow, delivery: Delivery, is_safe: asyncio.Future[None]
    ) -> None:
        """`is_safe` is set once the journal has the event: as a run, or set aside."""

        def settle() -> None:
            if not is_safe.done():
                is_safe.set_result(None)

        def follow(event: skillpin.Event) -> None:
            if event.type == "run":
                is_safe.get_loop().call_soon_threadsafe(settle)

        try:
            try:
                with self._project.following(follow):
                    _tell(await run_for(self._project, flow, delivery.body, delivery.place))
            except UnfitError as error:
                set_aside(self._project, reader, delivery, error)
                _LOG.warning("An event for %s was set aside: %s. See `skillpin events`.", reader.flow, error)
            settle()
        except Exception as error:
            if is_safe.done():
                _LOG.warning("A run of %s was interrupted: %s", reader.flow, error)
            else:
                is_safe.set_exception(error)

    def _sweep(self) -> None:
        """The broker will not send the events of these runs again."""
        try:
            interrupted = self._project.runs(sys.maxsize, status="interrupted")
        except skillpin.SkillpinError as error:
            _LOG.warning("Cannot look for interrupted runs: %s", error)
            return
        for run in reversed(interrupted):
            if (run.caller or {}).get("via") == "event" and run.id not in self._resuming:
                self._resuming.add(run.id)
                self._spawn(self._resume(run))

    async def _resume(self, run: skillpin.Run) -> None:
        try:
            async with self._slots[run.flow]:
                if self._project.get_run(run.id, whole=False).status == "interrupted":  # Another may have been first.
                    _tell(await self._project.resume(run.id))
        except skillpin.RunError as error:
            _tell(error.run)
        except skillpin.SkillpinError as error:
            if not isinstance(error, skillpin.CheckError) or error.faults[0].code != "run-busy":
                _LOG.warning("Run %s cannot go on yet: %s", run.id, error)
                await asyncio.sleep(_LONGEST_PAUSE)
        finally:
            self._resuming.discard(run.id)


def _tell(run: skillpin.Run | None) -> None:
    if run and run.error:
        _LOG.warning("Run %s %s: [%s] %s", run.id, run.status, run.error["code"], run.error["message"])
    elif run:
        _LOG.info("Run %s %s.", run.id, run.status)
