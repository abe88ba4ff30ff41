"""Runs the steps of a flow, each as soon as the steps that it waits for have ended.

This is plain asyncio, and deterministic given its ports: it has no TaskGroup, no iteration over a set, and no clock,
randomness or thread of its own. A run is resumed by running it again. What the journal shows as finished is then
recalled, and does not run.
"""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict

from skillpin.context import Paused
from skillpin.errors import SkillError
from skillpin.execution.deadlines import Deadline
from skillpin.execution.loops import Loop
from skillpin.execution.ports import Budget, Frame, Ports
from skillpin.execution.steps import StepRunner
from skillpin.execution.task_pool import WorkerPool
from skillpin.expressions.bounds import within_bounds
from skillpin.expressions.outcomes import ABSENT, AbsentError, ExpressionError, MissingError
from skillpin.expressions.templates import ListOf, MapOf, Scope, Template
from skillpin.flows.plan import Plan, PlannedStep
from skillpin.records import Json, StepError, StepRecord, without_step
from skillpin.state import Error, ErrorDetails, FlowState, ItemFailure, RunWarning


class Scheduler:
    """Runs a run's flow, and the flows that are nested in it."""

    def __init__(self, ports: Ports) -> None:
        self._ports = ports

    @property
    def steps(self) -> StepRunner:
        """A runner of this run's steps. It is not kept: as a cycle, the run would stay in memory after its end."""
        return StepRunner(self._ports, self.run_flow)

    async def run_flow(self, plan: Plan, inputs: Json, frame: Frame, state: FlowState) -> Json:
        """Run a flow within its timeout and its budget, and return its outputs.

        The time that it has used so far is kept in `state`.

        Raises:
            SkillError: A step failed, or the flow timed out.
            Paused: A step waits for an answer or a time, and nothing else can run.
        """
        flow, clock = plan.definition, self._ports.clock
        if self._ports.replay:
            plan = self._ports.replay.order(plan, frame.prefix)
        if flow.budget:
            frame = replace(frame, budgets=(*frame.budgets, Budget(frame.prefix, flow.budget, flow.name)))
        if flow.timeout is None or frame.stop:
            return await _FlowPass(self.steps, plan, inputs, frame).run()

        started = clock.now()
        try:
            async with Deadline(flow.timeout - state.get("spent", 0)):
                return await _FlowPass(self.steps, plan, inputs, frame).run()
        except TimeoutError:
            pass
        finally:
            state["spent"] = state.get("spent", 0) + clock.now() - started

        # A second pass recalls what has finished, runs the `always` steps, and then raises the timeout.
        frame.warnings.clear()
        message = f"{flow.name} took over {flow.timeout:g} s"
        timeout: Error = {"code": "timeout", "message": message, "data": None, "step": None}
        return await _FlowPass(self.steps, plan, inputs, replace(frame, stop=timeout)).run()


class _StepInScope(TypedDict):
    """A step that has ended, as expressions see it under `steps.NAME`."""

    outputs: Any
    status: str
    error: ErrorDetails | None
    warnings: list[RunWarning]
    failures: list[ItemFailure]


class _FlowPass:
    """One pass through a flow, from its first steps until it ends or pauses."""

    def __init__(self, steps: StepRunner, plan: Plan, inputs: Json, frame: Frame) -> None:
        self._steps = steps
        self._plan = plan
        self._frame = frame
        self._ended: dict[str, _StepInScope] = {}
        self._end_times: dict[str, float] = {}
        self._scope = {"inputs": inputs, "steps": self._ended, "run": steps.run}
        self._dependencies_left = {name: len(planned.after) for name, planned in plan.steps.items()}
        self._readers_left = dict(plan.readers)
        self._ready = deque(planned for planned in plan.steps.values() if not planned.after)
        self._paused: list[PlannedStep] = []
        self._pool = WorkerPool(self._work, plan.definition.concurrency)
        self._error = frame.stop

    async def run(self) -> Json:
        """Run or recall every step that can, and return the flow's outputs."""
        stop_listening = self._steps.ports.recorder.listen(self._wake_paused_steps)
        try:
            await self._pool.run(len(self._ready))
        finally:
            stop_listening()

        if self._paused and not self._frame.stop:
            raise Paused
        if self._error:
            raise StepError(self._error)
        if self._plan.sole:
            outputs: Json = self._ended[self._plan.sole]["outputs"]
            return outputs
        return {name: self._output(name, template) for name, template in self._plan.definition.outputs.items()}

    def _wake_paused_steps(self) -> None:
        """Let the paused steps try again, while the others keep running."""
        if self._pool.is_working:
            self._ready += self._paused
            self._pool.spawn(len(self._paused))
            self._paused = []

    async def _work(self) -> None:
        """Run ready steps until there is none. A worker takes the next step itself, so a chain needs only one task."""
        while self._ready:
            await self._run_step(self._ready.popleft())
            if len(self._ready) > 1:
                self._pool.spawn(len(self._ready) - 1)

    async def _run_step(self, planned: PlannedStep) -> None:
        step, frame = planned.step, self._frame
        path = frame.prefix + step.id
        if frame.stop and step.always:
            frame = replace(frame, stop=None)

        may_start = step.always or not self._error or self._starts_in_replay(self._error, path)
        if step.for_each:
            loop = Loop(self._steps, planned, self._scope, path, frame)
            record = await (loop.run() if may_start else loop.pass_over())
        elif may_start:
            record = await self._steps.run_step(planned, self._scope, path, frame, is_declared_step=True)
        else:
            record = self._steps.open_record(planned, path, frame, keep_failure=True)
            await self._steps.pass_over(planned, record, frame)

        if record.status != "paused" or not may_start:
            self._end(planned, record)
        elif self._error and not step.always:  # The flow failed meanwhile, so the step is passed over next.
            self._ready.append(planned)
        else:
            self._paused.append(planned)

    def _starts_in_replay(self, error: Error, path: str) -> bool:
        replay = self._steps.ports.replay
        return replay is not None and replay.starts_despite(error, path)

    def _end(self, planned: PlannedStep, record: StepRecord) -> None:
        """Make an ended step known to expressions, and make its followers ready."""
        name = planned.step.id
        self._frame.warnings.extend(record.warnings)
        if record.error:
            self._handle_failure(planned, record.path, record.error)
        if record.ended:
            if planned.step.always:
                self._warn_if_stale(planned, record.path, record.ended)
            if record.status != "skipped":
                self._end_times[name] = record.ended
        self._ended[name] = self._in_scope(name, record)

        for source in planned.reads:
            self._readers_left[source] -= 1
            if not self._readers_left[source]:  # A large result leaves memory with its last reader.
                self._ended[source]["outputs"] = ABSENT
        for follower in self._plan.followers[name]:
            self._dependencies_left[follower.step.id] -= 1
            if not self._dependencies_left[follower.step.id]:
                self._ready.append(follower)

    def _handle_failure(self, planned: PlannedStep, path: str, error: Error) -> None:
        """Fail the flow with its first error. A later error, or that of a step which may fail, is a warning."""
        cause = f"[{error['code']}] {error['message']}"
        if planned.step.continues_on_failure:
            self._warn(path, "step-failed", f"failed, and the run went on without it: {cause}")
        elif self._error:
            self._warn(path, "step-failed", f"failed too: {cause}")
        else:
            self._error = error
            self._wake_paused_steps()

    def _warn_if_stale(self, planned: PlannedStep, path: str, ended: float) -> None:
        """Warn of an `always` step that ran before a resume, and so before the steps that it comes after."""
        if any(self._end_times.get(name, 0) > ended for name in planned.after):
            message = "ran while the run was failing, and has not run again since the steps before it did"
            self._warn(path, "always-stale", message)

    def _warn(self, path: str, code: str, message: str) -> None:
        self._frame.warnings.append({"step": path, "code": code, "message": message})

    def _in_scope(self, name: str, record: StepRecord) -> _StepInScope:
        if record.ended is not None:
            status = record.status
        elif self._frame.stop:
            status = "cancelled"
        else:
            status = "pending"
        is_read = record.value is not None and self._readers_left[name]
        return {
            "outputs": record.value if is_read else ABSENT,
            "status": status,
            "error": without_step(record.error) if record.error else None,
            "warnings": record.warnings,
            "failures": record.state_or_empty.get("failures", []),
        }

    def _output(self, name: str, template: Template) -> Any:
        try:
            value = _render_or_null(template, self._scope)
            if isinstance(template, MapOf | ListOf):
                return within_bounds(value)
            return value
        except ExpressionError as error:
            if isinstance(error, MissingError) and name in self._plan.omissible:
                return None
            raise SkillError(f'output "{name}": {error}', "expression", retry=False) from None


def _render_or_null(template: Template, scope: Scope) -> Any:
    """Render a flow's output. Each part that uses a skipped or failed step becomes null."""
    if isinstance(template, MapOf):
        return {key: _render_or_null(part, scope) for key, part in template.parts.items()}
    if isinstance(template, ListOf):
        return [_render_or_null(part, scope) for part in template.parts]
    with suppress(AbsentError):
        return template.render(scope)
    return None
