"""A flow or a skill as callers hold it: read, resolved and checked."""

import copy
import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from skillpin.faults import Fault, has_errors, in_order
from skillpin.flows.arms import PlannedCanary, canaries_of, plan_with_arms
from skillpin.flows.compiler import Compiler
from skillpin.flows.mocks import MockTargets
from skillpin.flows.plan import BoundSkill, Plan, PlannedStep
from skillpin.packs.effects import Effects, strongest
from skillpin.packs.flow_files import FlowFiles
from skillpin.packs.installed import Installed
from skillpin.packs.lock import Lock
from skillpin.packs.pack import Skill
from skillpin.schemas.file_places import FilePlaces
from skillpin.schemas.schema import Schema
from skillpin.state import RunWarning


class SkillFacts(TypedDict):
    """What a program keeps of a skill beyond the lock, so that its runs can be judged once its snapshot is gone."""

    effects: Effects
    stated_effects: Effects | None
    settings: str | None  # A hash, or "mixed" if the run's steps have had several.
    lent: NotRequired[str | None]  # As `BoundSkill.lent_classes`, or "mixed".


class Flow:
    """A flow file, or one skill, that has been resolved and checked. `Project.flow` makes it.

    Attributes:
        name: The flow's name in the journal, or the skill's pin.
        description: Its description.
        path: The flow's file, or None for a skill.
        skill: The skill, or None for a flow file.
        inputs: The inputs that it takes.
        on: The events that start it, or None.
        examples: Its examples.
        faults: Its warnings and, if it was made with `check=False`, its errors.
        helpers: The other files of a Python flow.
    """

    def __init__(
        self,
        plan: Plan,
        target: str,
        path: Path | None,
        compiler: Compiler,
        *,
        is_checked: bool,
        installed: Installed,
        files: FlowFiles | None = None,
        use_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.is_checked = is_checked
        self.plan = plan
        self.full_plan = plan  # It keeps both arms of each canary, where `plan` has only those of one run.
        self.arms: frozenset[str] | None = None  # The names of the canaries that are taken, once that is decided.
        self._by_arms: dict[frozenset[str], Flow] = {}
        self.target = target
        self.path = path
        self.faults = in_order(compiler.faults)
        self.resolved = list(compiler.resolved.values())
        self.registry = compiler.registry
        self.installed = installed
        self.name = plan.definition.name
        self.description = plan.definition.description
        self.inputs = plan.definition.inputs
        self.on = plan.definition.on
        self.examples = plan.definition.examples
        self.files = files
        self.helpers = list(files.helpers) if files else []
        self.use_options = use_options  # For a skill that is run through `use`.
        self._sole = plan.steps[plan.sole].call.bound.skill if plan.sole else None
        self.skill = None if files else self._sole

    def __repr__(self) -> str:
        return f"<Flow {self.name}>"

    @property
    def outputs(self) -> dict[str, dict[str, Any]]:
        """The JSON Schema of each output, as far as it is known. Any output of a flow may be null."""
        if self._sole:
            return {name: self._sole.outputs.field(name) for name in self._sole.outputs.names}
        of_canaries = self.plan.canary_types
        return {name: _or_null(schema, of_canaries.get(name)) for name, schema in self.plan.output_types.items()}

    @property
    def skills(self) -> list[Skill]:
        """Every skill that a run may use, at any depth."""
        return [skill for skill in self.code if not skill.is_flow]

    @property
    def code(self) -> list[Skill]:
        """Its `skills`, and the function of a Python flow."""
        return [bound.skill for bound in self.full_plan.bound]

    @property
    def function(self) -> BoundSkill | None:
        """The function of a Python flow."""
        return self.plan.steps[self.plan.sole].call.bound if self.files and self.plan.sole else None

    @property
    def effects(self) -> Effects:
        """The strongest effects that a run can reach, at any depth. With errors, they are not all known."""
        known = strongest(planned.reached_effects for planned in self.plan.steps.values())
        return strongest([known, "undeclared"]) if has_errors(self.faults) else known

    @cached_property
    def canaries(self) -> list[PlannedCanary]:
        """The steps that have a canary, at any depth."""
        return list(canaries_of(self.full_plan))

    def with_arms(self, taken: Iterable[str]) -> "Flow":
        """Return the flow of a run that takes the canaries of these names, and elsewhere the stable pins.

        Its `plan` has no other arm. A flow without canaries is returned as it is.
        """
        if not self.canaries:
            return self
        arms = frozenset(taken).intersection(canary.name for canary in self.canaries)
        if arms not in self._by_arms:
            flow = copy.copy(self)
            for derived in ("steps", "mock_targets", "program", "program_hash", "drift_warnings"):
                vars(flow).pop(derived, None)
            flow.plan = plan_with_arms(self.full_plan, arms)
            flow.arms = arms
            self._by_arms[arms] = flow
        return self._by_arms[arms]

    @cached_property
    def steps(self) -> dict[str, dict[str, Any]]:
        """For each step, the pin that it `uses` and that pack's `digest`."""
        skills = {name: planned.call.bound for name, planned in self.plan.steps.items()}
        return {name: {"uses": bound.pin, "digest": bound.skill.pack.digest} for name, bound in skills.items()}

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
        if self.function:
            return Plan(self.plan.definition, _by_name(self.function.steps))
        nested = self.plan.steps[self.plan.sole].call.bound.plan if self.plan.sole else None
        return nested or self.plan

    def graph(self) -> dict[str, dict[str, Any]]:
        """Describe each step: what it `uses`, what it comes `after`, and whether it `loops` or is `conditional`.

        For a `flow:` skill these are the steps of its flow. A step with a `canary` has its `uses`, `share` and `halt`.
        A Python flow has one for each `use`, in no order: `Project.get_graphs` has the order that a run took.
        """
        return _graph(self._written_plan)

    def check_mock(self, mock: Mapping[str, Any], *, allow_writes: bool = True) -> list[Fault]:
        """Return the faults of an example's `mock`.

        Without `allow_writes`, each skill that may write and has no mock adds the fault `unmocked-write`. That is only
        a warning if a run may well not reach the skill, as with a tool or a step that has an `if`.
        """
        faults = self.mock_targets.faults(mock)
        return faults if allow_writes else faults + self.mock_targets.unmocked_writes(mock)

    @cached_property
    def mock_targets(self) -> MockTargets:
        """What its examples can mock."""
        return MockTargets(self.plan)

    @cached_property
    def drift_warnings(self) -> list[RunWarning]:
        """For each run: a warning on each step that can reach a pack whose libraries have drifted."""
        if not any(bound.drift for bound in self.plan.bound):
            return []
        warnings: list[RunWarning] = []
        for name, planned in self.plan.steps.items():
            reached = Plan(self.plan.definition, {name: planned}).bound
            for fault in dict.fromkeys(bound.drift for bound in reached if bound.drift):
                warnings.append({"step": name, "code": fault.code, "message": fault.message})
        return warnings

    def prepare(self) -> None:
        """Compute now what every run needs, and put the snapshots of its packs in the store."""
        _ = self.program, self.plan.followers, self.plan.readers

    @cached_property
    def program_hash(self) -> str:
        """The key of `program` in the journal."""
        return hashlib.sha256(self.program.encode()).hexdigest()

    @cached_property
    def program(self) -> str:
        """What the journal keeps of the flow, as JSON text: its source, and a lock that names its code."""
        for skill in self.code:
            skill.pack.store_snapshot()  # A resume needs the code that the lock names.
        graphs = {bound.pin: _graph(bound.plan) for bound in self.plan.bound if bound.plan}
        lock = Lock().plus([*self.code, *self.resolved], self.registry.lock)
        program: dict[str, Any] = {
            "file": str(self.path) if self.path else None,
            "source": self.plan.definition.node.document.text if self.path else None,
            "steps": self.steps,
            "lock": lock.with_policy(self.registry.library_policy).to_json(),
            "libraries": {name.replace("-", "_"): version for name, version in self.installed.in_use.items()},
            "defaults": self.inputs.defaults,
            "graphs": {"": _graph(self.plan), **graphs},
            "skills": facts_of(self.plan),
        }
        if self.files:
            program["python"] = {"name": self.name, **self.files.to_json()}
        inputs = {name: self.inputs.field(name) for name in self.inputs.names} if self.inputs.has_files else {}
        with_files = {"inputs": _with_files(inputs), "outputs": _with_files(self.outputs)}
        if any(with_files.values()):
            program["files"] = with_files
        if self.use_options:
            program["use"] = self.use_options
        if self.arms is not None:
            program["canaries"] = [canary.to_json() for canary in self.canaries if canary.name in self.arms]
        return json.dumps(program)


def _with_files(schemas: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return those of the schemas that have a file at any depth."""
    return {name: schema for name, schema in schemas.items() if FilePlaces(Schema.of(schema)).exist}


def _by_name(sites: Iterable[PlannedStep]) -> dict[str, PlannedStep]:
    """Name each `use` by its variable, with a number if that is not the first of its name."""
    steps: dict[str, PlannedStep] = {}
    for planned in sites:
        name = planned.step.id
        steps[f"{name} #{len(steps) + 1}" if name in steps else name] = planned
    return steps


def facts_of(plan: Plan) -> dict[str, SkillFacts]:
    """Return the `skills` of a program: the facts of each skill, by its digest and its pin."""
    return {f"{bound.skill.pack.digest} {bound.pin}": _facts(bound) for bound in plan.bound}


def _facts(bound: BoundSkill) -> SkillFacts:
    facts = SkillFacts(effects=bound.effects, stated_effects=bound.skill.stated_effects, settings=bound.settings_hash)
    if bound.lent_classes:
        facts["lent"] = bound.lent_classes
    return facts


def _or_null(schema: Schema, of_canaries: Schema | None) -> dict[str, Any]:
    """Return the schema of a flow's output. It admits anything if the canaries give it another type."""
    if not schema.node or (of_canaries and of_canaries.document != schema.document):
        return {}
    return schema.at({"anyOf": [schema.node, {"type": "null"}]}).document


def _graph(plan: Plan) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "uses": planned.call.bound.pin,
            "after": list(planned.after),
            "loops": bool(planned.step.for_each),
            "conditional": bool(planned.step.condition),
            **_canary_of(planned),
        }
        for name, planned in plan.steps.items()
    }


def _canary_of(planned: PlannedStep) -> dict[str, Any]:
    key = planned.step.canary
    if not key or not planned.canary:
        return {}
    return {"canary": {"uses": planned.canary.call.bound.pin, "share": key.share, "halt": key.halt}}
