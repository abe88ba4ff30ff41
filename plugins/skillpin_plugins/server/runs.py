"""The runs that remote callers come back to: finding, resuming and waiting for them. MCP and A2A share it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import skillpin
from skillpin.state import Question
from skillpin_plugins.server.access import may_control, may_follow
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.launch import Launch, Observer, Work
from skillpin_plugins.server.service import RefusalError, Service, require_may_cancel, stopping_refusal

EventQueue = asyncio.Queue[skillpin.Event]

POLL_SECONDS = 0.5  # For what another process does to a run.
_RECOVERY_WAIT_SECONDS = 5
_MAX_QUEUED_EVENTS = 1000  # A slow reader misses progress, but never the outcome.


def has_ended(run: skillpin.Run) -> bool:
    """Return whether a run is over, as far as its caller goes. Only the owner can resume one that failed."""
    return run.status in ("succeeded", "failed", "cancelled")


def changed_at(run: skillpin.Run) -> str:
    """Return when a run was last started, answered or ended."""
    if has_ended(run) and run.ended_at:
        return run.ended_at
    return max([run.started_at, *(answer["at"] for answer in run.answers)])


def sleep_notice(run: skillpin.Run) -> str:
    """Return the sentence that tells a caller of a run that is only asleep. For any other run it is empty."""
    return f"It sleeps until {run.wakes_at}." if run.wakes_at and not run.questions else ""


def deadline_notice(question: Question) -> str:
    """Return the sentence about a question's deadline, with a space in front. It is empty if there is none."""
    return f" The question expires at {question['expires_at']}." if "expires_at" in question else ""


class ServedRuns:
    """The runs that came by the protocol `via`. The journal is their only store, so they outlast the server."""

    def __init__(self, service: Service, via: str) -> None:
        self.service = service
        self._via = via
        self._project = service.project
        self._loop = asyncio.get_running_loop()
        self._launching: dict[str, Launch] = {}
        self._subscribers: dict[str, set[EventQueue]] = {}
        self._launches: set[Launch] = set()
        self._relays: dict[str, asyncio.Task[None]] = {}  # By run id.

    async def find(self, run_id: str) -> skillpin.Run:
        """Return the run that a caller names. One that it may not follow is refused as if there were none."""
        run = await self.read(run_id)
        if not may_follow(run, await self.service.tools((run.caller or {}).get("skill", "")), self._via):
            raise _unknown_run(run_id)
        return run

    async def read(self, run_id: str) -> skillpin.Run:
        """Return a run as the journal has it. An id that comes from a caller goes to `find` instead."""
        try:
            return await asyncio.to_thread(self._project.get_run, run_id, whole=False)
        except UnicodeError:
            raise _unknown_run(run_id) from None
        except skillpin.SkillpinError as error:
            refusal = self.service.refusal(error)
            raise _unknown_run(run_id) if refusal.code == "unknown-run" else refusal from None

    async def tool_of(self, run: skillpin.Run) -> ExposedTool:
        """Return the tool of a run that `find` gave."""
        name = (run.caller or {})["skill"]
        tool = (await self.service.tools(name)).get(name)
        if not tool:  # A reload has just taken it away.
            raise _unknown_run(run.id)
        return tool

    async def latest(self, limit: int, status: str | None = None) -> list[skillpin.Run]:
        """Return those of the latest `limit` runs that can be followed, newest first, without their data."""
        runs = await asyncio.to_thread(self._project.runs, limit, status=status)
        tools = await self.service.tools()
        return [run for run in runs if may_follow(run, tools, self._via)]

    async def keep_going(self, run: skillpin.Run) -> skillpin.Run:
        """Resume a run if it was cut off, or wake it if its time has come. Return it as it then stands."""
        is_answered = run.status == "paused" and not run.questions and not run.wakes_at
        is_due = _is_due(run)
        if run.status != "interrupted" and not is_answered and not is_due:
            return run
        if not is_due and not may_control(run):
            return run
        if self.service.is_stopping:
            raise stopping_refusal()
        if self.service.drain.has_begun:
            return run
        if run.status == "interrupted":
            return await self._recover(run.id)
        go_on = self._wake if is_due else self._project.resume
        try:
            await self.launch_once(run.id, lambda: self.service.track(go_on(run.id))).under_way()
        except RefusalError as error:
            if error.code not in ("run-busy", "run-cancelled", "busy"):
                raise
        return await self.read(run.id)

    async def wait(self, run: skillpin.Run, until: Callable[[skillpin.Run], bool]) -> skillpin.Run:
        """Return a run once `until` holds for it, or it has ended. It is resumed whenever it was cut off."""
        if has_ended(run) or until(run):
            return run
        with self.subscribe(run.id) as events:
            while True:
                run = await self.keep_going(await self.read(run.id))
                if has_ended(run) or until(run):
                    return run
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        while (await events.get()).type != "run":
                            pass

    def cancel(self, run: skillpin.Run) -> Launch:
        """Start to cancel a run, or raise `RefusalError`. It counts as no call, so it works on a busy server."""
        require_may_cancel(run)

        async def cancel() -> skillpin.Run:
            try:
                return await self._project.cancel(run.id)
            except skillpin.SkillpinError as error:
                refusal = self.service.refusal(error)
            if refusal.code != "run-ended":  # Otherwise it has just succeeded.
                raise refusal
            return await self.read(run.id)

        return self.launch(cancel())

    def launch(self, work: Work, observe: Observer | None = None) -> Launch:
        """Do `work` in the background. Its run's events go to that run's subscribers, and to `observe`."""

        def on_event(event: skillpin.Event) -> None:
            if observe:
                observe(event)
            self._pass_on(event)

        launch = Launch(self.service, work, on_event)
        self._launches.add(launch)
        launch.task.add_done_callback(lambda _: self._launches.discard(launch))
        return launch

    def launch_once(self, key: str, make_work: Callable[[], Work]) -> Launch:
        """Launch work, unless work with the same key is not yet under way. Then return the launch of that."""
        if key not in self._launching:
            self._launching[key] = self.launch(make_work())
            self._launching[key].begun.add_done_callback(lambda _: self._launching.pop(key))
        return self._launching[key]

    @contextmanager
    def subscribe(self, run_id: str) -> Iterator[EventQueue]:
        """Give a queue that receives a run's events while work that was launched here drives it, or a relay."""
        events: EventQueue = asyncio.Queue(_MAX_QUEUED_EVENTS)
        self._subscribers.setdefault(run_id, set()).add(events)
        try:
            yield events
        finally:
            self._subscribers[run_id].discard(events)
            if not self._subscribers[run_id]:
                del self._subscribers[run_id]
                if relay := self._relays.pop(run_id, None):
                    relay.cancel()

    def relay_events(self, run: skillpin.Run) -> None:
        """Have a run's subscribers get its events from the engine, if it was started or answered elsewhere."""
        is_wanted = not run.folder and run.status == "running" and run.id in self._subscribers
        relay = self._relays.get(run.id)
        if is_wanted and not self._is_launched(run.id) and (not relay or relay.done()):
            self._relays[run.id] = self.service.spawn(self._relay(run.id))

    async def _relay(self, run_id: str) -> None:
        def on_event(event: skillpin.Event) -> None:
            if not self._is_launched(run_id):
                self._publish(event)

        # The subscribers also poll the run, and so learn of any error.
        with self._project.following(on_event), suppress(skillpin.SkillpinError):
            await self._project.follow(run_id)

    def _is_launched(self, run_id: str) -> bool:
        return any(launch.run_id == run_id for launch in self._launches)

    async def _wake(self, run_id: str) -> skillpin.Run:
        return await self._project.wake(run_id) or await self.read(run_id)

    async def _recover(self, run_id: str) -> skillpin.Run:
        """Have an interrupted run recovered, and return it once it is under way, or has to wait its turn."""
        recoverer = self.service.recoverer
        if waiting := await asyncio.to_thread(self._project.recovery.find, run_id):
            with self._project.following(self._pass_on):
                settled = recoverer.start(waiting)
            with suppress(TimeoutError):
                await asyncio.wait_for(settled.wait(), _RECOVERY_WAIT_SECONDS)
            if error := recoverer.refusal(run_id):
                raise self.service.refusal(error)
        return await self.read(run_id)

    def _pass_on(self, event: skillpin.Event) -> None:
        """Give an event to its run's subscribers, from any thread."""
        if event.run_id in self._subscribers:
            with suppress(RuntimeError):  # An abandoned step may outlive the loop.
                self._loop.call_soon_threadsafe(self._publish, event)

    def _publish(self, event: skillpin.Event) -> None:
        if event.type != "question":
            for events in self._subscribers.get(event.run_id or "", ()):
                with suppress(asyncio.QueueFull):
                    events.put_nowait(event)


def _is_due(run: skillpin.Run) -> bool:
    """Return whether it is time to wake a run. One on an engine has no folder, and is woken there."""
    return bool(run.wakes_at and run.folder and datetime.fromisoformat(run.wakes_at) <= datetime.now(UTC))


def _unknown_run(run_id: str) -> RefusalError:
    return RefusalError("unknown-run", f"there is no run {run_id!a:.100} that you can follow. Give the id in full.")
