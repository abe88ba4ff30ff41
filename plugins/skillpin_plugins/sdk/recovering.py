"""Recovers interrupted runs, for `recover: true`, for events, and for callers that come back to their runs."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

import skillpin
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.run_folders import act_in_child, is_here
from skillpin_plugins.sdk.terminal import pluralize

Slot = AbstractAsyncContextManager[object]

_LOOK_SECONDS = 1
_RETRY_SECONDS = 30  # For a run that cannot go on yet.
_MAX_RUNS = 64
_MAX_CHILDREN = 4
_LOG = logging.getLogger("skillpin.recovery")


class Recoverer:
    """Resumes interrupted runs, each in its own folder. Use it on one event loop, and `close` it.

    When a process dies, nothing tells which of its runs has killed it. So a run that has died twice goes on in a child
    process of its own, where it can harm no other. Its last try is made while no other last try is, in case it takes
    the whole machine down.

    Args:
        slot_for: Gives what a run holds while it is under way, to limit how many are.
    """

    def __init__(
        self, project: skillpin.Project, drain: Drain, slot_for: Callable[[skillpin.InterruptedRun], Slot] | None = None
    ) -> None:
        slots = asyncio.Semaphore(_MAX_RUNS)
        self._project = project
        self._drain = drain
        self._slot_for = slot_for or (lambda run: slots)
        self._children = asyncio.Semaphore(_MAX_CHILDREN)
        self._last_try = asyncio.Lock()
        self._tasks: dict[str, asyncio.Task[None]] = {}  # By the run's id.
        self._refusals: dict[str, skillpin.SkillpinError] = {}  # Why a run could not go on at its last try.
        project.recovery.hand_over()

    async def watch(self, wanted: Callable[[skillpin.InterruptedRun], bool], is_on: Callable[[], bool]) -> None:
        """Recover each `wanted` run that is or becomes interrupted, whenever `is_on()`, until this is cancelled."""
        logged = ""
        while True:
            try:
                pending = await asyncio.to_thread(self._project.recovery.pending) if is_on() else []
                for run in filter(wanted, pending):
                    self.start(run)
                logged = ""
            except skillpin.SkillpinError as error:
                if str(error) != logged:
                    logged = str(error)
                    _LOG.warning("Cannot look for interrupted runs: %s", error)
            await asyncio.sleep(_LOOK_SECONDS)

    def start(self, run: skillpin.InterruptedRun) -> asyncio.Event:
        """Begin to recover a run, unless that has been begun.

        Returns:
            What is set once the run is under way, was refused or was taken by another process.
        """
        settled = asyncio.Event()
        if run.id in self._tasks or self._drain.has_begun:
            settled.set()
            return settled
        task = self._tasks[run.id] = asyncio.create_task(self._recover(run, settled))
        task.add_done_callback(lambda _: self._tasks.pop(run.id))
        task.add_done_callback(lambda _: settled.set())
        return settled

    def refusal(self, run_id: str) -> skillpin.SkillpinError | None:
        """Return why a run could not go on, if it now waits for another try."""
        return self._refusals.get(run_id) if run_id in self._tasks else None

    async def close(self) -> None:
        """Interrupt the runs that are under way, and wait for that."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _recover(self, run: skillpin.InterruptedRun, settled: asyncio.Event) -> None:
        earlier = self._refusals.pop(run.id, None)
        try:
            await self._resume_in_turn(run, settled)
        except skillpin.SkillpinError as error:
            if str(error) != str(earlier):
                _LOG.warning("Run %s cannot go on yet: %s", run.id, error)
            now = await asyncio.to_thread(self._find, run.id)
            if now and now.deaths == run.deaths:  # Otherwise it has died again, and is a step nearer to its end.
                self._refusals[run.id] = error
                settled.set()
                await asyncio.sleep(_RETRY_SECONDS)
        except Exception:
            _LOG.exception("The recovery of run %s broke off.", run.id)

    async def _resume_in_turn(self, run: skillpin.InterruptedRun, settled: asyncio.Event) -> None:
        needs_child = run.tries_left > 0 and (not is_here(run) or run.deaths > 1)  # To set it aside needs no folder.
        last_try: Slot = self._last_try if run.tries_left == 1 else nullcontext()
        child: Slot = self._children if needs_child else nullcontext()
        async with last_try, child, self._slot_for(run):
            if await asyncio.to_thread(self._find, run.id) != run or self._drain.has_begun:
                return
            with self._drain.hold():
                if needs_child:
                    outcome = await act_in_child(self._project, run, "recovery.resume", {}, lambda _: settled.set())
                    log_outcome(outcome)
                else:
                    await self._resume_here(run, settled)

    async def _resume_here(self, run: skillpin.InterruptedRun, settled: asyncio.Event) -> None:
        resuming = asyncio.create_task(self._project.recovery.resume(run.id))
        try:
            while not resuming.done() and run.id not in self._project.running():
                await asyncio.wait([resuming], timeout=0.01)
            if not resuming.done():
                settled.set()
            log_outcome(await resuming)
        finally:
            if resuming.cancel():
                await asyncio.wait([resuming])

    def _find(self, run_id: str) -> skillpin.InterruptedRun | None:
        with suppress(skillpin.SkillpinError):  # `watch` tells of a journal that cannot be read.
            return self._project.recovery.find(run_id)
        return None


async def recover(project: skillpin.Project, drain: Drain, *, takes_events: bool) -> None:
    """Apply the setting `recover` until this is cancelled, after saying how many runs are interrupted.

    Args:
        takes_events: Also recover the runs that events began. In a worker, the plugin `events` sees to those.
    """

    def is_on() -> bool:
        return bool(project.settings.get("recover"))

    def is_wanted(run: skillpin.InterruptedRun) -> bool:
        return takes_events or run.caller.get("via") != "event"

    recoverer = Recoverer(project, drain)
    try:
        with suppress(skillpin.SkillpinError):
            await asyncio.to_thread(_log_interrupted, project, is_on=is_on())
        await recoverer.watch(is_wanted, is_on)
    finally:
        await recoverer.close()


def log_outcome(run: skillpin.Run | None) -> None:
    """Log how a run that nobody waits for has ended."""
    if run and run.error:
        _LOG.warning("Run %s %s: [%s] %s", run.id, run.status, run.error["code"], run.error["message"])
    elif run and run.status == "interrupted":
        _LOG.warning("The process of run %s has ended before it.", run.id)
    elif run and run.status != "running":
        _LOG.info("Run %s %s.", run.id, run.status)


def _log_interrupted(project: skillpin.Project, *, is_on: bool) -> None:
    pending, stopped = project.recovery.count()
    if is_on and pending:
        _LOG.info("Recovering %s.", pluralize(pending, "interrupted run"))
    left = stopped if is_on else pending + stopped
    if left:
        remedy = "Each was stopped on purpose, and waits for `skillpin resume`."
        if not is_on:
            remedy = "Use `skillpin resume`, or set `recover: true` in skillpin.yaml."
        verb = "is" if left == 1 else "are"
        _LOG.warning(
            "%s %s interrupted: see `skillpin runs --status interrupted`. %s", pluralize(left, "run"), verb, remedy
        )
