"""Resolves a flow's pins and checks it. All faults are gathered in one pass."""

from collections.abc import Iterable

from skillpin import limits
from skillpin.errors import CheckError, FaultList
from skillpin.expressions.templates import expressions_of, passing_on
from skillpin.faults import Fault, has_errors
from skillpin.flows.definition import Definition, Step, read_flow
from skillpin.flows.names import ANY, EVENT, RUN, Known, Names, Typed, outputs_of
from skillpin.flows.order import read_order
from skillpin.flows.plan import Bound, Call, Plan, PlannedCheck, PlannedStep, steps_read
from skillpin.flows.typecheck import wire_condition, wire_examples, wire_fields, wire_loop, wire_results
from skillpin.packs.controls import Check, Use
from skillpin.packs.extensions import ALREADY_CHECKED, Extensions
from skillpin.packs.pack import Pack, Skill
from skillpin.packs.reader import with_owner
from skillpin.packs.registry import Blame, Registry
from skillpin.pins import Pin
from skillpin.schemas.schema import Schema
from skillpin.yaml.loader import parse_yaml
from skillpin.yaml.nodes import Node

_VERDICT = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


class Planner:
    """A plan can run only if `faults` then holds no error. With `load=False` no pack is imported, and none can run."""

    def __init__(self, registry: Registry, *, load: bool = True, extensions: Extensions = ALREADY_CHECKED) -> None:
        self._extensions = extensions
        self.faults: list[Fault] = FaultList()
        self.registry = registry
        self.resolved: dict[Pin, Skill] = {}  # The pins that are used from outside their own pack.
        self._load = load
        self.bound: dict[Skill, Bound] = {}
        self._nesting: list[Skill] = []

    def plan_flow(self, node: Node) -> Plan:
        plan = self._plan(read_flow(node, self._extensions.flow_shape, self.faults), None)
        wire_examples(plan.definition.examples, plan, self.faults)
        if (on := plan.definition.on) and on.given is not None:
            wire_fields(on.given, on.node, "with", on.fields, "the flow", Names({"event": EVENT}, None, self.faults))
        return plan

    def plan_skill(self, skill: Skill) -> Plan:
        """A plan of one step, which runs the skill on the run's inputs."""
        planned = PlannedStep.alone(
            self.bind(skill), {field: passing_on(skill.node, field) for field in skill.inputs.names}
        )
        name, steps = planned.step.id, {planned.step.id: planned.step}
        flow = Definition(skill.node, str(skill.pin), skill.description, skill.inputs, steps, {}, 1, skill.examples)
        return Plan(flow, {name: planned}, sole=name)

    def resolve(self, text: str, blame: Blame, within: Pack | None = None) -> Skill | None:
        pin = Pin.parse(text)
        if not pin:
            hint = "Write pack/skill@1.2.0, in lower case. `skillpin list` shows what is at hand."
            self.faults.append(blame("bad-pin", f'"{text}" is not a pin', hint))
            return None
        try:
            if within and within.name == pin.pack:
                return self.registry.resolve(pin, blame, self.faults, within)
            self.resolved[pin] = self.resolved.get(pin) or self.registry.resolve(pin, blame, self.faults)
        except CheckError as error:
            self.faults += error.faults
        return self.resolved.get(pin)

    def bind(self, skill: Skill) -> Bound:
        """Check a skill against its implementation, and make it ready to run."""
        if skill in self.bound:
            return self.bound[skill]
        bound = self.bound[skill] = Bound(skill, str(skill.pin))
        self.faults += [*skill.faults, *(fault for fault in skill.pack.faults if fault.code == "pack-version")]
        scope = {"inputs": _inputs_of(skill), "outputs": outputs_of(skill, "the skill"), "run": RUN}
        self._nesting.append(skill)
        bound.checks = self._plan_checks(skill.checks, skill, Names(scope, None, self.faults))
        self._nesting.pop()
        self._bind_requires(bound)
        try:
            if skill.kind == "flow" and skill.spec:
                bound.plan = self._plan_nested(skill)
            elif self._load and not has_errors(skill.faults):
                bound.implementation = skill.pack.implementation(skill)
                self.faults += bound.implementation.warnings
                bound.middleware = self._extensions.middleware_for(skill, self.faults)
            wire_examples(skill.examples, bound.plan or skill, self.faults)
        except CheckError as error:
            self.faults += [with_owner(fault, skill.pack.source) for fault in error.faults]
        return bound

    def _bind_requires(self, bound: Bound) -> None:
        """Functions decide when to call, so these may form a ring. Its depth is limited when it runs."""
        around, self._nesting = self._nesting, []
        for node in bound.skill.required:
            if required := self.resolve(node.text, node.fault, bound.skill.pack):
                bound.requires[str(required.pin)] = self.bind(required)
        self._nesting = around

    def _plan_nested(self, skill: Skill) -> Plan:
        too_deep = f"flows are nested more than {limits.NESTING} levels deep"
        if len(self._nesting) >= limits.NESTING:
            raise CheckError(skill.fault("limit", too_deep, "Flatten some of them."))
        file = skill.find(skill.spec)
        node = parse_yaml(skill.pack.read(file), skill.pack.source.folder / file, self.faults)
        self._nesting.append(skill)
        try:
            plan = self._plan(read_flow(node, self._extensions.flow_shape, self.faults, skill.inputs), skill)
        finally:
            self._nesting.pop()
        if plan.levels >= limits.NESTING:
            raise CheckError(skill.fault("limit", too_deep, "Flatten some of them."))
        return plan

    def _plan(self, flow: Definition, owner: Skill | None) -> Plan:
        bound = {name: self._bind_use(step.use, owner) for name, step in flow.steps.items()}
        inputs = _inputs_of(owner) if owner else Known(flow.inputs.filled, "the flow", "input", "The flow takes")
        results = {name: _results_of(step, bound[name]) for name, step in flow.steps.items()}
        names = Names({"inputs": inputs, "run": RUN}, results, self.faults)
        order = read_order(flow, self.faults)
        planned = [self._plan_step(step, bound[name], order[name], owner, names) for name, step in flow.steps.items()]
        contract, pin = (owner.outputs, str(owner.pin)) if owner else (None, "the flow")
        typed = wire_fields(flow.outputs, flow.node, "outputs", contract, pin, names)
        gives = {name: each.schema for name, each in typed.items()}
        return Plan(flow, {each.step.id: each for each in planned if each}, _optional(typed), gives=gives)

    def _bind_use(self, use: Use, owner: Skill | None) -> Bound | None:
        node = use.pin
        skill = self.resolve(node.text, node.fault, owner.pack if owner else None) if node else None
        if not node or not skill:
            return None
        if skill in self._nesting:
            ring = " -> ".join(str(each.pin) for each in (*self._nesting[self._nesting.index(skill) :], skill))
            self.faults.append(
                node.fault("cycle", f"flows form a cycle: {ring}", "A flow cannot use itself. Remove one use.")
            )
            return None
        if skill.deprecated:
            self.faults.append(node.fault("deprecated", f"{skill.pin} is deprecated", skill.deprecated, "warning"))
        return self.bind(skill)

    def _plan_step(
        self, step: Step, bound: Bound | None, after: tuple[str, ...], owner: Skill | None, names: Names
    ) -> PlannedStep | None:
        for expression in expressions_of(step.approve):
            names.check(expression)
        if step.for_each:
            names = names.plus(item=Known(wire_loop(step.for_each, names)), index=Known(Schema({"type": "integer"})))
        if step.condition:
            wire_condition(step.condition, "if", names)
        results = outputs_of(bound.skill, "the step") if bound else Known(ANY)
        if step.repeat:  # In the first round there is no `previous`, so all of it is optional.
            names = names.plus(
                previous=results._replace(
                    schema=results.schema.at({**results.schema.node, "required": [], "type": ["object", "null"]})
                )
            )
            wire_condition(step.repeat.until, "until", names.plus(outputs=results))
        call = _wire_call(step.use, bound, names)
        checks = self._plan_checks(step.checks, owner, _names_of_attempt(bound, names)) if step.checks else ()
        fallback = self._plan_fallback(step, bound, owner, names)
        if not call:
            return None
        roots = {read.path[0] for expression in expressions_of(step.condition) for read in expression.reads}
        policy, reads = step.policy.over(call.bound.policy), steps_read(step.expressions())
        return PlannedStep(step, call, policy, after, reads, bool(roots & {"item", "index"}), checks, fallback)

    def _plan_checks(self, checks: Iterable[Check], owner: Skill | None, names: Names) -> tuple[PlannedCheck, ...]:
        planned = []
        for check in checks:
            if check.that:
                wire_condition(check.that, "that", names)
            for expression in expressions_of(check.message):
                names.check(expression)
            call = _wire_call(check.use, self._bind_use(check.use, owner), names) if check.use else None
            if call and call.use.pin:
                wire_results(call.bound.skill, _VERDICT, "a check", call.use.pin, self.faults)
            planned.append((check, call))
        return tuple(planned)

    def _plan_fallback(self, step: Step, bound: Bound | None, owner: Skill | None, names: Names) -> Call | None:
        fallback = step.fallback
        if fallback and fallback.outputs is not None:
            contract, pin = (bound.skill.outputs, bound.pin) if bound else (None, "")
            wire_fields(fallback.outputs, fallback.node, "outputs", contract, pin, names)
        call = (
            _wire_call(fallback.use, self._bind_use(fallback.use, owner), names) if fallback and fallback.use else None
        )
        if call and call.use.pin and bound:
            wire_results(call.bound.skill, bound.skill.outputs.schema, "the fallback", call.use.pin, self.faults)
        return call


def _wire_call(use: Use, bound: Bound | None, names: Names) -> Call | None:
    contract, pin = (bound.skill.inputs, bound.pin) if bound else (None, "")
    typed = wire_fields(use.inputs, use.node, "with", contract, pin, names)
    given = {name: each.schema for name, each in typed.items()}
    return Call(bound, use, _optional(typed), given) if bound else None


def _optional(typed: dict[str, Typed]) -> frozenset[str]:
    return frozenset(name for name, each in typed.items() if each.optional)


def _inputs_of(skill: Skill) -> Known:
    return Known(skill.inputs.filled, "the skill", "input", f"{skill.pin} takes")


def _results_of(step: Step, bound: Bound | None) -> Known:
    known = outputs_of(bound.skill, f'step "{step.id}"') if bound else Known(ANY)
    return (
        known._replace(schema=known.schema.at({"type": "array", "items": known.schema.node}))
        if step.for_each
        else known
    )


def _names_of_attempt(bound: Bound | None, names: Names) -> Names:
    """In a step's checks, `inputs` holds the attempt's inputs and, under any other name, the flow's."""
    if not bound:
        return names.plus(inputs=Known(ANY), outputs=Known(ANY))
    own = bound.skill.inputs.filled
    properties = {**{name: {} for name in names.values["inputs"].schema.properties}, **own.properties}
    inputs = Known(own.at({**own.node, "properties": properties}), "the step", "input", "The step and the flow take")
    return names.plus(inputs=inputs, outputs=outputs_of(bound.skill, "the step"))
