"""A flow or a skill as callers hold it: read, resolved and checked."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

from skillpin.faults import in_order
from skillpin.flows.compiler import Planner
from skillpin.flows.plan import Plan
from skillpin.packs.discovery import installed_libraries
from skillpin.packs.lock import Lock
from skillpin.packs.pack import Skill


class Flow:
    """Made by `Project.flow`. `path` is the flow's file, or None if it runs one skill, which is then `skill`."""

    def __init__(self, plan: Plan, target: str, path: Path | None, planner: Planner, *, is_checked: bool) -> None:
        self.is_checked = is_checked
        self.plan = plan
        self.target = target
        self.path = path
        self.faults = in_order(planner.faults)
        self.resolved = list(planner.resolved.values())
        self.registry = planner.registry
        self.name = plan.definition.name
        self.description = plan.definition.description
        self.inputs = plan.definition.inputs
        self.on = plan.definition.on
        self.examples = plan.definition.examples
        self.skill = plan.steps[plan.sole].call.bound.skill if plan.sole else None

    def __repr__(self) -> str:
        return f"<Flow {self.name}>"

    @property
    def outputs(self) -> dict[str, dict[str, Any]]:
        """The JSON Schema of each output, as far as it is known. Any output of a flow may be null."""
        if self.skill:
            return {name: self.skill.outputs.field(name) for name in self.skill.outputs.names}
        return {
            name: each.at({"anyOf": [each.node, {"type": "null"}]}).document if each.node else {}
            for name, each in self.plan.gives.items()
        }

    @property
    def skills(self) -> list[Skill]:
        """Every skill that a run may use, at any depth."""
        return [bound.skill for bound in self.plan.bound]

    @cached_property
    def steps(self) -> dict[str, dict[str, Any]]:
        """For each step, the pin that it `uses` and that pack's `digest`."""
        bound = {name: planned.call.bound for name, planned in self.plan.steps.items()}
        return {name: {"uses": each.pin, "digest": each.skill.pack.digest} for name, each in bound.items()}

    def option(self, key: str, default: Any = None, *, step: str | None = None) -> Any:
        """Return the value of a key that a plugin adds to flows or, with `step`, to steps."""
        if step is not None:
            value = self._written_plan.steps[step].step.options.get(key)
            return default if value is None else value
        if self._written_plan.sole:
            return default
        return self._written_plan.definition.node.plain(key, default)

    @property
    def _written_plan(self) -> Plan:
        """The plan of the flow as it was written. For a `flow:` skill, that is the skill's own flow."""
        nested = self.plan.steps[self.plan.sole].call.bound.plan if self.plan.sole else None
        return nested or self.plan

    def graph(self) -> dict[str, dict[str, Any]]:
        """For each step: what it `uses`, the steps that it comes `after`, and whether it `loops` or is `conditional`.

        For a `flow:` skill these are the steps of its flow.
        """
        return _graph(self._written_plan)

    def prepare(self) -> None:
        """Work out now what each run would need."""
        _ = self.program, self.plan.followers, self.plan.readers

    @cached_property
    def program_hash(self) -> str:
        return hashlib.sha256(self.program.encode()).hexdigest()

    @cached_property
    def program(self) -> str:
        """What the journal keeps of the flow, as JSON: enough to run the same code again, which is put in the store."""
        source = self.plan.definition.node.document.text if self.path else None
        for skill in self.skills:
            _ = skill.pack.folder
        lock = Lock().plus([*self.skills, *self.resolved], self.registry.lock).to_json()
        facts: dict[str, Any] = {"lock": lock, "libraries": installed_libraries(), "defaults": self.inputs.defaults}
        facts["graphs"] = {
            "": _graph(self.plan),
            **{each.pin: _graph(each.plan) for each in self.plan.bound if each.plan},
        }
        return json.dumps({"file": self.path and str(self.path), "source": source, "steps": self.steps, **facts})


def _graph(plan: Plan) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "uses": planned.call.bound.pin,
            "after": list(planned.after),
            "loops": bool(planned.step.for_each),
            "conditional": bool(planned.step.condition),
        }
        for name, planned in plan.steps.items()
    }
