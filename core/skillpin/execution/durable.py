"""One pass of a Python flow, or of a skill that has `use` or `ctx.step`.

Such a function is resumed by running it again, so this module makes each pass go the way that the last one went:

- Recorded results are handed over in the order in which they came.
- A new side effect waits until the function has come to all those that it has had. If it never does, it has strayed.
- A question or a sleep holds up only its own branch. Once nothing else can run, the function is cancelled, and the
  run pauses.
- After that, and after an interruption, no call is made. So a `finally` block cannot undo what the run still needs.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution import divergence, own_steps, sleeping
from skillpin.execution.call_history import CallHistory, Earlier, subject_of_step
from skillpin.execution.contract import freeze_inputs, outputs_of_call
from skillpin.execution.deadlines import is_past_deadline
from skillpin.execution.lull import Lull, Reason
from skillpin.execution.ports import Frame
from skillpin.execution.questions import approval
from skillpin.execution.rejections import rejected_error
from skillpin.faults import listed
from skillpin.flows.plan import BoundSkill, PlannedStep
from skillpin.packs.effects import Effects, may_write
from skillpin.records import Json, StepRecord
from skillpin.state import StepState
from skillpin.values import fingerprint

if TYPE_CHECKING:
    from skillpin.execution.context_backend import ContextBackend, Steps

__tracebackhide__ = True

T = TypeVar("T")
_REMEDY = "Put whatever varies, such as a random id, the time or what a file holds, in `ctx.step`"
# How long a function may make no call before it is taken to be stuck, in seconds.
_BEFORE_PAUSE = 0.005
_MIN_PATIENCE = 0.2
_MAX_PATIENCE = 10

# The last call of the current task, or of the task that started it, with the pass that made it.
_last_call: ContextVar[tuple[object, str | None]] = ContextVar("skillpin_last_call", default=(None, None))


class DurablePass:
    """Makes the calls and the steps of one pass. `frame` is that of the steps below the function's own `record`."""

    def __init__(
        self, backend: ContextBackend, steps: Steps, bound: BoundSkill, record: StepRecord, frame: Frame
    ) -> None:
        self._backend = backend
        self._steps = steps
        self._ports = steps.ports
        self._bound = bound
        self._record = record
        self._frame = frame
        earlier = self._ports.recorder.recall_below(frame.prefix)
        if not bound.is_durable:  # Its `ctx.step` was not found in its source, so its calls do not come through here.
            earlier = (each for each in earlier if "role" in each.state_or_empty)
        self._history = CallHistory(record, bound, frame.prefix, earlier)
        self._lull = Lull(self._patience)
        self._given_up: set[Reason] = set()
        self._shifted: dict[str, Earlier] = {}  # By subject, a step that was recalled although its variables differ.
        self._function: asyncio.Future[Any] | None = None
        self._is_closed = False
        self._turn_began: float | None = None

    # The function

    async def supervise(self, call: Awaitable[Any]) -> Any:
        """Run the function in a task of its own, and return its result once none of its calls is running."""
        function = self._function = asyncio.ensure_future(call)
        stop_listening = self._ports.recorder.listen(partial(self._lull.wake, Reason.ANSWER))
        try:
            await asyncio.wait([function])
            self._close()
            await self._lull.until_idle()
        except asyncio.CancelledError:
            await self._unwind(function)
            raise
        finally:
            stop_listening()
        if function.cancelled():
            raise Paused if self._backend.is_paused else SkillError(f"{self._bound.pin} cancelled itself", "exception")
        if error := function.exception():
            raise _failure_in_group(error) or error
        self._warn_of_left_out()
        return function.result()

    async def _unwind(self, function: asyncio.Future[Any]) -> None:
        """Cancel the function and its calls. It may still make calls to clean up, unless the run is to go on later."""
        if not is_past_deadline():
            self._close()
        try:
            function.cancel()
            await asyncio.wait([function])
            if not function.cancelled():
                function.exception()  # So that asyncio does not report it.
        finally:
            self._close()
            for task in filter(None, (function, *self._lull.running)):
                if not isinstance(task, asyncio.Task) or not task.cancelling():
                    task.cancel()
        await self._lull.until_idle()

    def _close(self) -> None:
        self._is_closed = True
        self._lull.cancel()

    def _warn_of_left_out(self) -> None:
        subjects = [call.subject for call in self._history.effects.values() if call.is_recent]
        if subjects and not self._ports.is_moved and not self._backend.is_paused:
            what = f"it ran again, and did not come to {listed(dict.fromkeys(subjects), 5)}, which had run before"
            self._backend.warn(divergence.CODE, f"{what}. {_REMEDY}")

    # What the function asks for

    async def call(self, site: PlannedStep, inputs: Mapping[str, Any]) -> Json:
        """Call a skill with the options of a `use`, and return its outputs."""
        bound, frame = site.call.bound, self._frame
        given = freeze_inputs(bound, inputs, frame.depth)
        subject = bound.skill.pin.name
        # After `resume --latest`, a call that has finished on another version still counts.
        stems = [f"call-{fingerprint([pin, given])}" for pin in (bound.pin, *self._history.old_pins.get(subject, ()))]
        name, state = await self._find_place(stems, subject, site.step.id, site)
        path = frame.prefix + name
        if self._ports.replay:
            path = self._ports.replay.path_of_call(path, bound, given)
        planned = site.given(given)
        scope = {"inputs": {**bound.skill.inputs.defaults, **given}, "run": self._steps.run}

        async def make() -> StepRecord:
            record = await self._steps.run_step(planned, scope, path, frame, is_declared_step=True, state=state)
            if record.status == "paused":
                raise Paused
            return record

        return outputs_of_call(await self._perform(make, name), frame.warnings)

    async def step(
        self, name: str, effects: Effects, work: Callable[[], Awaitable[Any]], captured: Mapping[str, Any]
    ) -> Any:
        """Do the work of a `ctx.step`, or recall its result."""
        hashes = {variable: fingerprint(self._ports.secrets.mask(value)) for variable, value in captured.items()}
        found, state = await self._find_place([own_steps.stem_of(name)], subject_of_step(name), name, effects)
        if hashes:
            state["captured"] = hashes
        await self._compare_captured(found, subject_of_step(name), effects, hashes)
        if effects != "none" and (may_write(effects) or self._bound.reached_effects == "none"):
            self._backend.exclude_from_cache()
        step = own_steps.OwnStep(self._frame.prefix + found, name, effects, work, state)
        make = partial(own_steps.run, step, self._steps, self._bound, self._record, self._frame)
        return outputs_of_call(await self._perform(make, found), self._frame.warnings)["result"]

    async def ask(self, ask: Callable[[], Awaitable[T]]) -> T:
        """Return the answer to a question. Until there is one, the function's other branches go on."""
        await self._refuse_if_over()
        return await self._perform(ask, None)

    async def sleep(self, seconds: float) -> None:
        """Return once a sleep is over. Until then, the function's other branches go on."""
        stem = own_steps.stem_of(sleeping.NAME)
        found, state = await self._find_place([stem], subject_of_step(sleeping.NAME), sleeping.NAME, "none")
        path = self._frame.prefix + found
        sleep = partial(sleeping.sleep, steps=self._steps, bound=self._bound, owner=self._record, frame=self._frame)
        try:
            await self._perform(partial(sleep, path, seconds, state), found)
        except asyncio.CancelledError:
            if not self._is_closed:  # The function itself has given it up.
                sleeping.give_up(self._ports.recorder, path)
            raise

    async def _perform(self, make: Callable[[], Awaitable[T]], name: str | None) -> T:
        """Await `make`, and again whenever it has paused and an answer or an alarm has come."""
        task = asyncio.current_task()
        while True:
            self._lull.running.add(task)
            try:
                result = await make()
                break
            except Paused:
                if not self._function:
                    raise
            finally:
                self._lull.leave(task)
            await self._wait_for_answer()
        if name:
            _last_call.set((self, name))
        return result

    async def _wait_for_answer(self) -> None:
        if not self._is_closed and not await self._lull.wait(Reason.ANSWER) and not self._is_closed:
            assert self._function
            self._backend.is_paused = True
            self._close()
            self._function.cancel()
        await self._refuse_if_over()

    async def _refuse_if_over(self) -> None:
        if self._backend.stopped_by:
            raise self._backend.stopped_by
        if self._is_closed:
            await asyncio.sleep(0)  # A loop that catches everything must not hold up the process.
            raise asyncio.CancelledError

    # Following the record

    async def _find_place(
        self, stems: Sequence[str], subject: str, label: str, effects: Effects | PlannedStep
    ) -> tuple[str, StepState]:
        """Wait until a call may be made. Return the last part of its path, and the state for its record."""
        if self._is_closed or self._backend.stopped_by:
            await self._refuse_if_over()
        owner, follows = _last_call.get()
        state: StepState = {"name": label}
        if owner is not self:
            follows = None
        elif follows:
            state["follows"] = follows
        if asyncio.current_task() is not self._function:
            state["turn"] = self._start_of_turn()

        history = self._history
        if history.stem_left(stems) and (earlier := await self._claim(stems, follows)):
            await self._wait_for_turn(earlier)
            await self._refuse_if_over()
            return earlier.name, state
        if history.effects and may_write(effects if isinstance(effects, str) else effects.reached_effects):
            await self._guard_against_repeat(subject)
        await self._refuse_if_over()
        return history.new_name(stems[0]), state

    def _start_of_turn(self) -> float:
        """Return a time that the calls which are started together share, however soon the first of them ends."""
        if self._turn_began is None:
            self._turn_began = self._ports.clock.now()
            asyncio.get_running_loop().call_soon(setattr, self, "_turn_began", None)
        return self._turn_began

    async def _claim(self, stems: Sequence[str], follows: str | None) -> Earlier | None:
        """Take the record of this call. One that followed another call is taken only if no other branch wants it."""
        history = self._history
        while stem := history.stem_left(stems):
            if earlier := history.claim(stems, follows, is_exact=Reason.OWNER not in self._given_up):
                if not history.stem_left([earlier.stem]):
                    self._lull.wake(Reason.OWNER, earlier.stem)
                if not history.effects:
                    self._lull.wake(Reason.RECORD)
                return earlier
            await self._wait(Reason.OWNER, stem)
        return None

    async def _wait_for_turn(self, earlier: Earlier) -> None:
        """Wait until the function has been given each result that it got before this one."""
        order = self._history.order
        if not self._history.is_recalled(earlier.name) or Reason.TURN in self._given_up:
            return
        if order[0] == earlier.name or await self._wait(Reason.TURN, earlier.name):
            order.popleft()
            if order:
                self._lull.wake(Reason.TURN, order[0])

    async def _wait(self, reason: Reason, key: str | None = None) -> bool:
        """Wait for the function's other branches. Return False if they have fallen quiet, now or before."""
        if reason not in self._given_up and await self._lull.wait(reason, key):
            return True
        self._given_up.add(reason)
        return False

    def _patience(self, reason: Reason) -> float:
        if reason is Reason.ANSWER:
            return _BEFORE_PAUSE
        return min(_MIN_PATIENCE + 2 * self._history.longest_delay(), _MAX_PATIENCE)

    async def _guard_against_repeat(self, subject: str) -> None:
        """Stop a new side effect that may be in the place of an earlier one, or ask a person about it."""
        history, is_moved = self._history, self._ports.is_moved
        await self._wait(Reason.RECORD)
        await self._refuse_if_over()
        earlier = history.left_out(subject, only_same=is_moved and not history.was_stopped)
        if not earlier:
            return
        if earlier.subject == subject:
            what = f"has already run {subject}, and would now run it with other inputs"
        else:
            what = f"has already run {earlier.subject}, and would now leave that out and run {subject}"

        if earlier.is_recent and not is_moved and not history.was_stopped:
            message = f"it ran again and strayed from its record: it {what}. {_REMEDY}"
            self._backend.stopped_by = SkillError(message, divergence.CODE, retry=False)
        elif self._bound.skill.is_flow or self._bound.reaches_at_most_once or history.was_stopped or is_moved:
            await self._ask_to_go_on(earlier, what)
        else:  # A skill's further attempt may well mean to try something else.
            self._backend.warn(divergence.CODE, f"it {what}, so a side effect may have happened twice. {_REMEDY}")

    async def _compare_captured(self, found: str, subject: str, effects: Effects, now: Mapping[str, str]) -> None:
        """Warn if a step is recalled although its variables differ, and then ask before another of its name writes.

        Steps of one name are told apart by their order. So in a loop that has changed, a new one may be an old item.
        """
        if subject not in self._shifted and found in self._history.captured:
            earlier, before = self._history.captured[found]
            if changed := [f'"{name}"' for name in now if before.get(name, now[name]) != now[name]]:
                self._shifted[subject] = earlier
                what = f"{subject} gave its recorded result, although it ran with another value of {listed(changed)}"
                self._backend.warn(divergence.CODE, f"{what}. If that matters, start a new run")
        may_repeat = subject in self._shifted and may_write(effects) and not self._history.is_recalled(found)
        if may_repeat and self._bound.skill.is_flow:
            what = f"has already run {subject} on other values than it would now, so one more may be a repeat"
            await self._ask_to_go_on(self._shifted[subject], what)
            await self._refuse_if_over()

    async def _ask_to_go_on(self, earlier: Earlier, what: str) -> None:
        recorder, record, path = self._ports.recorder, self._record, self._frame.prefix + earlier.name
        before = recorder.recall(path)
        question = approval(f'Step "{record.path}" {what}. Go on? The earlier one was:', before and before.given)
        key = f"{path} replace {record.state_or_empty.get('base', 0)}"
        answer = await self.ask(partial(recorder.ask, key, record, question))
        if not answer:
            self._backend.stopped_by = rejected_error(f"it {what}, which was not approved", answer)


def _failure_in_group(error: BaseException) -> SkillError | None:
    """Return the failure of a call that a `TaskGroup` has wrapped, so that the run keeps its code and its place."""
    inner = error.raised if isinstance(error, SkillError) else None
    if not isinstance(inner, BaseExceptionGroup):
        return None
    while isinstance(inner, BaseExceptionGroup):
        inner = inner.exceptions[0]
    return inner if isinstance(inner, SkillError) else None
