"""Runs the steps of a flow, each as soon as those it waits for have ended.

Plain asyncio, and deterministic given its ports: no TaskGroup, no iteration over a set, no clock, randomness or
thread of its own. A run is continued by running it again: what the journal shows as finished is recalled instead.
"""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.deadlines import Deadline
from skillpin.execution.loops import Loop
from skillpin.execution.ports import Budget, Frame, Ports
from skillpin.execution.steps import Steps
from skillpin.execution.task_pool import Crew
from skillpin.expressions.bounds import within_bounds
from skillpin.expressions.outcomes import ABSENT, AbsentError, ExpressionError, MissingError
from skillpin.expressions.templates import ListOf, MapOf, Scope, Template
from skillpin.flows.plan import Plan, PlannedStep
from skillpin.records import Json, StepError, StepRecord, without_step


class Scheduler:
    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self.steps = Steps(ports, self.run_flow)

    async def run_flow(self, plan: Plan, inputs: Json, frame: Frame, state: Json) -> Json:
        """The flow's outputs, or `SkillError`, or `Paused`. The time `spent` on it so far is kept in `state`."""
        limit, clock = plan.definition.timeout, self._ports.clock
        if tokens := plan.definition.budget:
            frame = replace(frame, budgets=(*frame.budgets, Budget(frame.prefix, tokens, plan.definition.name)))
        if limit is None or frame.stop:
            return await _Flow(self.steps, plan, inputs, frame).run()
        started = clock.now()
        try:
            async with Deadline(limit - state.get("spent", 0)):
                return await _Flow(self.steps, plan, inputs, frame).run()
        except TimeoutError:
            pass
        finally:
            state["spent"] = state.get("spent", 0) + clock.now() - started
        self._ports.journal.expect_recalls()
        frame.warnings.clear()
        stop = {
            "code": "timeout",
            "message": f"{plan.definition.name} took over {limit:g} s",
            "data": None,
            "step": None,
        }
        return await _Flow(self.steps, plan, inputs, replace(frame, stop=stop)).run()


class _Flow:
    def __init__(self, steps: Steps, plan: Plan, inputs: Json, frame: Frame) -> None:
        self._steps = steps
        self._plan = plan
        self._frame = frame
        self._ended: dict[str, Json] = {}
        self._times: dict[str, float] = {}
        self._scope = {"inputs": inputs, "steps": self._ended, "run": steps.run}
        self._waiting = {name: len(planned.after) for name, planned in plan.steps.items()}
        self._readers = dict(plan.readers)
        self._ready = deque(planned for planned in plan.steps.values() if not planned.after)
        self._paused: list[PlannedStep] = []
        self._crew = Crew(self._work, plan.definition.concurrency)
        self._error = frame.stop

    async def run(self) -> Json:
        stop_listening = self._steps.ports.journal.listen(self._wake)
        try:
            await self._crew.run(len(self._ready))
        finally:
            stop_listening()
        if self._paused and not self._frame.stop:
            raise Paused
        if self._error:
            raise StepError(self._error)
        if self._plan.sole:
            return self._ended[self._plan.sole]["outputs"]  # type: ignore[no-any-return]
        return {name: self._output(name, template) for name, template in self._plan.definition.outputs.items()}

    def _wake(self) -> None:
        """Paused steps try again, while the others go on."""
        if self._crew.is_working:
            self._ready += self._paused
            self._crew.hire(len(self._paused))
            self._paused = []

    async def _work(self) -> None:
        """A worker goes on to the next ready step itself, so that a chain costs no task for each step."""
        while self._ready:
            await self._take(self._ready.popleft())
            if len(self._ready) > 1:
                self._crew.hire(len(self._ready) - 1)

    async def _take(self, planned: PlannedStep) -> None:
        step, frame = planned.step, self._frame
        path = frame.prefix + step.id
        frame = replace(frame, stop=None) if frame.stop and step.always else frame
        is_passed_over = bool(self._error) and not step.always
        if step.for_each:
            loop = Loop(self._steps, planned, self._scope, path, frame)
            record = await (loop.pass_over() if is_passed_over else loop.run())
        elif is_passed_over:
            record = await self._steps.pass_over(planned, self._steps.recall(planned, path, frame, True), frame)
        else:
            record = await self._steps.run_step(planned, self._scope, path, frame, is_whole=True)
        if record.status != "paused" or is_passed_over:
            self._end(planned, record)
        elif self._error and not step.always:
            self._ready.append(planned)
        else:
            self._paused.append(planned)

    def _end(self, planned: PlannedStep, record: StepRecord) -> None:
        name, error = planned.step.id, record.error
        self._frame.warnings.extend(record.warnings)
        if error and (planned.step.continues or self._error):
            went_on = ", and the run went on without it" if planned.step.continues else " too"
            message = f"failed{went_on}: [{error['code']}] {error['message']}"
            self._frame.warnings.append({"step": record.path, "code": "step-failed", "message": message})
        elif error:
            self._error = error
            self._wake()
        if (
            planned.step.always
            and record.ended
            and any(self._times.get(each, 0) > record.ended for each in planned.after)
        ):
            message = "ran while the run was failing, and has not run again since the steps before it did"
            self._frame.warnings.append({"step": record.path, "code": "always-stale", "message": message})
        if record.ended and record.status != "skipped":
            self._times[name] = record.ended
        is_finished = record.ended is not None
        self._ended[name] = {
            "outputs": ABSENT if record.value is None or not self._readers[name] else record.value,
            "status": record.status if is_finished else "cancelled" if self._frame.stop else "pending",
            "error": error and without_step(error),
            "warnings": record.warnings,
            "failures": record.state.get("failures", []) if record.state else [],
        }
        for source in planned.reads:
            self._readers[source] -= 1
            if not self._readers[source]:  # A large result leaves memory with its last reader.
                self._ended[source]["outputs"] = ABSENT
        for follower in self._plan.followers[name]:
            self._waiting[follower.step.id] -= 1
            if not self._waiting[follower.step.id]:
                self._ready.append(follower)

    def _output(self, name: str, template: Template) -> Any:
        try:
            value = _null_if_absent(template, self._scope)
            return within_bounds(value) if isinstance(template, MapOf | ListOf) else value
        except ExpressionError as error:
            if isinstance(error, MissingError) and name in self._plan.omissible:
                return None
            raise SkillError(f'output "{name}": {error}', "expression", retry=False) from None


def _null_if_absent(template: Template, scope: Scope) -> Any:
    if isinstance(template, MapOf):
        return {key: _null_if_absent(part, scope) for key, part in template.parts.items()}
    if isinstance(template, ListOf):
        return [_null_if_absent(part, scope) for part in template.parts]
    with suppress(AbsentError):
        return template.render(scope)
    return None
