"""Runs the steps of a flow, each as soon as those it waits for have ended.

Plain asyncio, and deterministic given its ports: no TaskGroup, no iteration over a set, no clock, randomness or
thread of its own.
"""

from collections import deque
from typing import Any

from skillpin.errors import SkillError
from skillpin.expressions.outcomes import ABSENT, AbsentError, ExpressionError, MissingError
from skillpin.expressions.templates import ListOf, MapOf, Scope, Template
from skillpin.flows.plan import Plan, PlannedStep
from skillpin.runs.loops import Loop
from skillpin.runs.ports import Ports
from skillpin.runs.records import Json, StepError, StepRecord
from skillpin.runs.steps import Steps
from skillpin.runs.tasks import Crew


class Scheduler:
    def __init__(self, ports: Ports) -> None:
        self.ports = ports
        self.steps = Steps(ports, self.run_flow)

    async def run_flow(self, plan: Plan, inputs: Json, prefix: str, warnings: list[Json]) -> Json:
        """The flow's outputs, or `SkillError`. Its steps are recorded under `prefix`, their warnings in `warnings`."""
        return await _Flow(self, plan, inputs, prefix, warnings).run()


class _Flow:
    def __init__(self, scheduler: Scheduler, plan: Plan, inputs: Json, prefix: str, warnings: list[Json]) -> None:
        self._steps = scheduler.steps
        self._plan = plan
        self._prefix = prefix
        self._warnings = warnings
        self._ended: dict[str, Json] = {}
        self._scope = {"inputs": inputs, "steps": self._ended, "run": scheduler.steps.run}
        self._waiting = {name: len(planned.after) for name, planned in plan.steps.items()}
        self._ready = deque(planned for planned in plan.steps.values() if not planned.after)
        self._crew = Crew(self._work, plan.definition.concurrency)
        self._error: Json | None = None

    async def run(self) -> Json:
        await self._crew.run(len(self._ready))
        if self._error:
            raise StepError(self._error)
        if self._plan.sole:
            return self._ended[self._plan.sole]["outputs"]  # type: ignore[no-any-return]
        return {name: self._output(name, template) for name, template in self._plan.definition.outputs.items()}

    async def _work(self) -> None:
        """A worker goes on to the next ready step itself, so that a chain costs no task for each step."""
        while self._ready and not self._error:
            planned = self._ready.popleft()
            path = self._prefix + planned.step.id
            if planned.step.for_each:
                loop = Loop(self._steps, planned, self._scope, path)
                self._end(planned, await loop.run(), loop.failures)
            else:
                self._end(planned, await self._steps.run_step(planned, self._scope, path, planned.step.condition), [])
            if len(self._ready) > 1:
                self._crew.hire(len(self._ready) - 1)

    def _end(self, planned: PlannedStep, record: StepRecord, failures: list[Json]) -> None:
        self._warnings += record.warnings
        error = record.error
        if error and not planned.step.continues:
            self._error = self._error or error
        elif error:
            message = f"failed, and the run went on without it: [{error['code']}] {error['message']}"
            self._warnings.append({"step": record.path, "code": "step-failed", "message": message})
        self._ended[planned.step.id] = {
            "outputs": ABSENT if record.value is None else record.value,
            "status": record.status,
            "error": error and {key: error[key] for key in ("code", "message", "data")},
            "warnings": record.warnings,
            "failures": failures,
        }
        for follower in self._plan.followers[planned.step.id]:
            self._waiting[follower.step.id] -= 1
            if not self._waiting[follower.step.id]:
                self._ready.append(follower)

    def _output(self, name: str, template: Template) -> Any:
        try:
            return _null_if_absent(template, self._scope)
        except ExpressionError as error:
            if isinstance(error, MissingError) and name in self._plan.omissible:
                return None
            raise SkillError(f'output "{name}": {error}', "expression", retry=False) from None


def _null_if_absent(template: Template, scope: Scope) -> Any:
    if isinstance(template, MapOf):
        return {key: _null_if_absent(part, scope) for key, part in template.parts.items()}
    if isinstance(template, ListOf):
        return [_null_if_absent(part, scope) for part in template.parts]
    try:
        return template.render(scope)
    except AbsentError:
        return None
