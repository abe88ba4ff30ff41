"""The worker's task: it starts a run for each event that a flow waits for, and resumes those that were interrupted."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Coroutine
from typing import Any

import skillpin
from skillpin_plugins.events.brokers import bus_for
from skillpin_plugins.events.bus import Delivery, Receive, describe_error, write_off_loop
from skillpin_plugins.events.dead_letters import add_dead_letter
from skillpin_plugins.events.envelope import InvalidEventError
from skillpin_plugins.events.settings import DEFAULT_CONCURRENCY, Broker
from skillpin_plugins.events.triggers import Subscription, run_event, subscribed_flows
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.recovering import Recoverer, log_outcome

_LOG = logging.getLogger("skillpin.events")
_REFRESH_SECONDS = 0.2
_FIRST_BACKOFF = 0.5
_MAX_BACKOFF = 30


async def consume(project: skillpin.Project, drain: Drain | None = None) -> None:
    """Consume events until the drain begins, or until this is cancelled, which leaves its runs interrupted.

    Raises:
        CheckError: The section `events` cannot be used.
    """
    Broker.from_settings(project.settings)
    consumer = _Consumer(project, drain or Drain())
    try:
        await consumer.run()
    finally:
        await consumer.close()


class _Consumer:
    """Keeps one reading task for each flow that waits for events, through reloads and lost connections."""

    def __init__(self, project: skillpin.Project, drain: Drain) -> None:
        self._drain = drain
        self._tasks: set[asyncio.Task[Any]] = set()
        self._project = project
        self._generation = -1  # The reload after which the flows were found.
        self._refresh_lock = asyncio.Lock()
        self._section: dict[str, Any] = {}
        self._flows: dict[Subscription, skillpin.Flow] = {}
        self._faults: list[skillpin.Fault] = []
        self._readers: dict[Subscription, asyncio.Task[None]] = {}
        self._slots: dict[str, asyncio.Semaphore] = defaultdict(self._new_slots)  # By the flow's name.
        self._recoverer = Recoverer(project, drain, lambda run: self._slots[run.flow])

    async def run(self) -> None:
        """Follow reloads, and recover the runs that events began: the broker will not send those events again."""
        await self._refresh()
        self._spawn(self._recoverer.watch(lambda run: run.caller.get("via") == "event", lambda: True))
        while not self._drain.has_begun:
            await self._refresh()
            await asyncio.sleep(_REFRESH_SECONDS)
        await asyncio.Event().wait()  # To return would interrupt the runs under way.

    async def close(self) -> None:
        """Stop reading, interrupt the runs under way, and wait for both."""
        self._readers.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(self._recoverer.close(), *self._tasks, return_exceptions=True)

    def _is_reader(self, subscription: Subscription) -> bool:
        """Return whether this task is to go on reading. It cannot rely on its cancel, which a client may swallow."""
        return self._readers.get(subscription) is asyncio.current_task() and not self._drain.has_begun

    def _new_slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self._section.get("concurrency", DEFAULT_CONCURRENCY))

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _refresh(self) -> None:
        """After a reload, have one reader for each flow that can run. Runs under way are left alone."""
        async with self._refresh_lock:
            generation = await self._project.settled()
            if generation == self._generation:
                return
            self._flows, faults = await asyncio.to_thread(subscribed_flows, self._project)
            new_faults = [str(fault) for fault in faults if fault not in self._faults]
            if new_faults:
                _LOG.warning("A flow cannot run. Any events for it wait until it can.\n%s", "\n".join(new_faults))

            section = self._project.settings.get("events") or {}
            has_section_changed = section != self._section
            if has_section_changed:
                self._slots.clear()
            for subscription in list(self._readers):
                if subscription not in self._flows or has_section_changed:
                    self._readers.pop(subscription).cancel()
            self._generation = generation
            self._section = section
            self._faults = faults
            for subscription in self._flows.keys() - self._readers.keys():
                self._readers[subscription] = self._spawn(self._read(subscription))

    async def _read(self, subscription: Subscription) -> None:
        """Take a flow's events, and connect again after any failure.

        An event whose handling fails is not acknowledged, and so comes again.
        """
        flow = subscription.flow
        backoff = _FIRST_BACKOFF
        logged_cause = ""
        while self._is_reader(subscription):
            bus = None
            source = "skillpin.yaml"
            started = time.monotonic()
            try:
                broker = Broker.from_settings(self._project.settings)
                bus = bus_for(broker, self._project.topics)
                source = str(broker or "the journal")
                await bus.connect()
                receive = await bus.subscribe(subscription.event_type, subscription.group)
                _LOG.info("%s waits for %s from %s.", flow, subscription.event_type, source)
                while self._is_reader(subscription):
                    await self._take_one(subscription, receive)
            except Exception as error:
                if time.monotonic() - started > _MAX_BACKOFF:  # It had recovered from the last failure.
                    backoff = _FIRST_BACKOFF
                    logged_cause = ""
                cause = describe_error(error)
                if cause != logged_cause:
                    logged_cause = cause
                    _LOG.warning("%s cannot take events from %s, and keeps trying: %s", flow, source, cause)
            finally:
                if bus:
                    await bus.close()
            if self._is_reader(subscription):
                await asyncio.sleep(backoff)
            backoff = min(backoff * 2, _MAX_BACKOFF)

    async def _take_one(self, subscription: Subscription, receive: Receive) -> None:
        """Start the run of the next event, and acknowledge the event once the journal has it.

        The slot is taken first, so that a worker with no room leaves the event to the others.
        """
        slots = self._slots[subscription.flow]
        task = None
        await slots.acquire()
        try:
            delivery = None if self._drain.has_begun else await receive()
            if not delivery:
                return
            await self._refresh()
            if not self._is_reader(subscription):  # The event will come again.
                return
            stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            task = self._spawn(self._handle(subscription, self._flows[subscription], delivery, stored))
            task.add_done_callback(lambda _: slots.release())
        finally:
            if not task:
                slots.release()
        with self._drain.hold():
            await stored
            await delivery.acknowledge()

    async def _handle(
        self, subscription: Subscription, flow: skillpin.Flow, delivery: Delivery, stored: asyncio.Future[None]
    ) -> None:
        """Run a flow for an event. `stored` is set once the journal has the event, as a run or as a dead letter."""

        def set_stored() -> None:
            if not stored.done():
                stored.set_result(None)

        def on_event(event: skillpin.Event) -> None:
            if event.type == "run":
                stored.get_loop().call_soon_threadsafe(set_stored)

        try:
            try:
                with self._project.following(on_event):
                    log_outcome(await run_event(self._project, flow, delivery.body, delivery.place))
            except InvalidEventError as error:
                await write_off_loop(add_dead_letter, self._project, subscription, delivery, error)
                _LOG.warning("An event for %s was set aside: %s. See `skillpin events`.", subscription.flow, error)
            set_stored()
        except Exception as error:
            if stored.done():
                _LOG.warning("A run of %s was interrupted: %s", subscription.flow, error)
            else:
                stored.set_exception(error)
