"""Compiles a flow into a plan: resolves its pins, loads their skills and checks its types.

Compiling goes on after a fault, so that one pass finds them all.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillpin import limits
from skillpin.errors import CheckError, FaultList
from skillpin.expressions.templates import Template, expressions_of, input_reference, names_read, read_template
from skillpin.faults import Fault, has_errors, listed
from skillpin.flows import typecheck
from skillpin.flows.arms import with_canaries
from skillpin.flows.cacheable import cache_faults
from skillpin.flows.definition import Definition, Step, read_flow
from skillpin.flows.names import ANY, EVENT, RUN, TICK, Inferred, Names, Variable, outputs_of
from skillpin.flows.order import read_order
from skillpin.flows.plan import BoundSkill, Call, Plan, PlannedCheck, PlannedStep, steps_read
from skillpin.packs.controls import Check, Use, read_expires, read_use
from skillpin.packs.extensions import ALREADY_CHECKED, Extensions
from skillpin.packs.pack import Pack, Site, Skill
from skillpin.packs.provided import Needs
from skillpin.packs.reader import with_owner
from skillpin.packs.registry import FaultFactory, Registry
from skillpin.pins import Pin
from skillpin.schemas.schema import Schema
from skillpin.using import key_of
from skillpin.yaml.fields import node_of
from skillpin.yaml.loader import parse_yaml
from skillpin.yaml.nodes import Document, Node

# What a skill must give to serve as a check.
_CHECK_RESULT = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


class Compiler:
    """Makes plans from flows and skills. A plan can run only if `faults` then holds no error.

    Args:
        registry: Resolves the pins.
        load: If false, no pack is imported, and the plans can be looked at but not run.
        extensions: The keys and the middleware that plugins add.

    Attributes:
        resolved: The skill of each pin that is used from outside its own pack.
        bound: Every skill that has been bound so far.
    """

    def __init__(self, registry: Registry, *, load: bool = True, extensions: Extensions = ALREADY_CHECKED) -> None:
        self.faults: list[Fault] = FaultList()
        self.registry = registry
        self.resolved: dict[Pin, Skill] = {}
        self.bound: dict[Skill, BoundSkill] = {}
        self._load = load
        self._extensions = extensions
        self._enclosing: list[Skill] = []  # The skills whose flow or checks are being compiled, the outermost first.

    def plan_flow(self, node: Node) -> Plan:
        """Return the plan of a flow file."""
        flow = read_flow(node, self._extensions.flow_schema, self.faults)
        plan = self._plan(flow, owner=None)
        self.faults += cache_faults(self.bound.values(), plan.steps.values())
        typecheck.check_examples(flow.examples, plan, self.faults)
        self._check_trigger(flow)
        return plan

    def _check_trigger(self, flow: Definition) -> None:
        trigger = flow.on
        if trigger and trigger.given is not None:
            names = Names({"event": EVENT if trigger.event else TICK}, steps=None, faults=self.faults)
            typecheck.check_inputs(trigger.given, trigger.node, typecheck.Contract("the flow", trigger.fields), names)

    def plan_skill(self, skill: Skill) -> Plan:
        """Return a plan of one step, which runs the skill on the run's inputs."""
        inputs = {field: input_reference(skill.node, field) for field in skill.inputs.names}
        planned = PlannedStep.alone(self.bind(skill), inputs)
        self.faults += cache_faults(self.bound.values())
        name = planned.step.id
        flow = Definition(
            skill.node,
            name=str(skill.pin),
            description=skill.description,
            inputs=skill.inputs,
            steps={name: planned.step},
            outputs={},
            concurrency=1,
            examples=skill.examples,
        )
        return Plan(flow, {name: planned}, sole=name)

    def plan_function(self, skill: Skill) -> Plan:
        """Return the plan of a Python flow, whose function is this skill."""
        from skillpin.flows.python_keys import read_function

        plan = self.plan_skill(skill)
        (step,) = plan.definition.steps.values()
        flow = read_function(skill, step, self._extensions.flow_schema, self.faults)
        self._check_trigger(flow)
        return replace(plan, definition=flow)

    def plan_use(self, skill: Skill, options: Mapping[str, Any]) -> Plan:
        """Return a plan that runs the skill on the run's inputs, with the options of a `use`."""
        plan = self.plan_skill(skill)
        ((name, alone),) = plan.steps.items()
        place = Node(Document(Path(f"use({skill.pin})"), ""), 1, 1, 0, None)
        site = Site(name, node_of({"uses": str(skill.pin), **options}, place))
        planned = self._plan_site(site, alone.call.bound, owner=None)
        fallback = planned.fallback and replace(alone.call, bound=planned.fallback.bound)
        self.faults += cache_faults((), [planned])
        return replace(plan, steps={name: replace(planned, call=alone.call, fallback=fallback)})

    def resolve(self, text: str, make_fault: FaultFactory, within: Pack | None = None) -> Skill | None:
        """Return the skill that a pin names, or add a fault and return None.

        A pin that is written `within` a pack, and names that same pack, stays in that snapshot.
        """
        pin = Pin.parse(text)
        if not pin:
            hint = "Write pack/skill@1.2.0, in lower case. `skillpin list` shows what is at hand."
            self.faults.append(make_fault("bad-pin", f'"{text}" is not a pin', hint))
            return None
        try:
            if within and within.name == pin.pack:
                return self.registry.resolve(pin, make_fault, self.faults, within)
            if pin not in self.resolved:
                self.resolved[pin] = self.registry.resolve(pin, make_fault, self.faults)
        except CheckError as error:
            self.faults += error.faults
        return self.resolved.get(pin)

    def bind(self, skill: Skill) -> BoundSkill:
        """Check a skill against its implementation, and make it ready to run."""
        if skill in self.bound:
            return self.bound[skill]
        bound = self.bound[skill] = BoundSkill(skill, str(skill.pin), self.registry.effects_of(skill))
        self.faults += skill.faults
        self.faults += [fault for fault in skill.pack.faults if fault.code == "pack-version"]
        bound.drift = self.registry.library_drift(skill)
        if bound.drift and bound.drift not in self.faults:  # What is only looked at is not refused.
            self.faults.append(bound.drift if self._load else bound.drift.as_warning())

        scope = {"inputs": _inputs_of(skill), "outputs": outputs_of(skill, "the skill"), "run": RUN}
        with self._inside([*self._enclosing, skill]):
            bound.checks = self._plan_checks(skill.checks, skill, Names(scope, steps=None, faults=self.faults))
        self._check_approval(skill.approve, skill)
        self._bind_required_skills(bound)
        try:
            if skill.kind == "flow" and skill.spec:
                bound.plan = self._plan_nested_flow(skill)
            elif self._load and not has_errors(skill.faults):
                bound.implementation = skill.pack.implementation(skill)
                self.faults += bound.implementation.warnings
                if bound.implementation.needs:
                    self._check_provided_names(skill.pack, bound.implementation.needs)
                bound.middleware = self._extensions.middleware_for(skill, self.faults)
            typecheck.check_examples(skill.examples, bound, self.faults)
        except CheckError as error:
            self.faults += [with_owner(fault, skill.pack.source) for fault in error.faults]
        return bound

    def _check_provided_names(self, pack: Pack, needs: Needs) -> None:
        from skillpin.packs.unknown_names import unknown_names

        self.faults += [fault for fault in unknown_names(self.registry, pack, needs) if fault not in self.faults]

    @contextmanager
    def _inside(self, enclosing: list[Skill]) -> Iterator[None]:
        before, self._enclosing = self._enclosing, enclosing
        try:
            yield
        finally:
            self._enclosing = before

    def _bind_required_skills(self, bound: BoundSkill) -> None:
        """Bind what a skill `requires`. A cycle is allowed here, since a function decides when to call."""
        with self._inside([]):
            guarded = {entry.descend(("uses",)).text: entry for entry in bound.skill.guarded}
            for node in bound.skill.required:
                if required := self.resolve(node.text, node.fault, bound.skill.pack):
                    pin = str(required.pin)
                    bound.requires[pin] = self.bind(required)
                    if entry := guarded.pop(node.text, None):
                        bound.approvals[pin] = read_template(entry.descend(("approve",)), self.faults)
                        bound.approval_expiries[pin] = read_expires(entry, self.faults)
                        self._check_approval(bound.approvals[pin], required)
                        if entry.plain("approver") == "other":
                            bound.other_approvers.add(pin)
            self._bind_calls(bound)

    def _check_approval(self, question: Template | None, called: Skill) -> None:
        """Check the `approve` of a skill or a tool. In its expressions, `inputs` are those of the call."""
        for expression in expressions_of(question):
            Names({"inputs": _inputs_of(called), "run": RUN}, steps=None, faults=self.faults).check(expression)

    def _bind_calls(self, bound: BoundSkill) -> None:
        """Plan each `use` of a skill's Python as a step, and note its `ctx.step`s."""
        calls = bound.skill.calls
        self.faults += calls.faults
        bound.own_steps = calls.steps
        bound.is_durable = bool(calls.sites or calls.steps) or bound.skill.is_flow
        for site in calls.sites:
            options = site.node.data()
            key = key_of(options.pop("uses"), options)
            if called := self._bind_use(read_use(site.node, []), bound.skill):
                bound.sites.setdefault(key, self._plan_site(site, called, bound.skill))

    def _plan_site(self, site: Site, called: BoundSkill, owner: Skill | None) -> PlannedStep:
        """Check the options of a `use`. In their expressions, `inputs` are those of the call."""
        from skillpin.flows.python_keys import input_faults, read_site

        step = read_site(site, self._extensions.flow_schema, self.faults)
        self.faults += input_faults(site, called.skill)
        names = Names({"inputs": _inputs_of(called.skill), "run": RUN}, steps=None, faults=self.faults)
        for expression in expressions_of(step.approve):
            names.check(expression)
        checks = self._plan_checks(step.checks, owner, names.plus(outputs=outputs_of(called.skill, "the call")))
        fallback = None
        if step.fallback and step.fallback.use:  # It must be able to stand in for a call with the required inputs.
            pin = step.fallback.use.pin
            assert pin
            inputs = {name: input_reference(pin, name) for name in called.skill.inputs.required}
            with_inputs = replace(step.fallback, use=replace(step.fallback.use, inputs=inputs))
            fallback = self._plan_fallback(replace(step, fallback=with_inputs), called, owner, names)
        else:
            self._plan_fallback(step, called, owner, names)
        return PlannedStep(
            step, Call(called, step.use), step.policy.over(called.policy), checks=checks, fallback=fallback
        )

    def _plan_nested_flow(self, skill: Skill) -> Plan:
        _refuse_deep_nesting(skill, len(self._enclosing))
        file = skill.find(skill.spec)
        node = parse_yaml(skill.pack.read(file), skill.pack.source.folder / file, self.faults)
        with self._inside([*self._enclosing, skill]):
            plan = self._plan(read_flow(node, self._extensions.flow_schema, self.faults, skill.inputs), skill)
        _refuse_deep_nesting(skill, plan.levels)  # The flows below it may have been bound before.
        return plan

    def _plan(self, flow: Definition, owner: Skill | None) -> Plan:
        """Return the plan of a flow. `owner` is the skill that it implements, if any."""
        bound = {name: self._bind_use(step.use, owner) for name, step in flow.steps.items()}
        plan = self._plan_with(flow, bound, owner)
        uses = {name: step.canary.use for name, step in flow.steps.items() if step.canary}
        canaries = {name: skill for name, use in uses.items() if (skill := self._bind_use(use, owner))}
        if not canaries:
            return plan

        # The flow is checked once more, as it will be when its canaries have been promoted.
        steps = {name: replace(flow.steps[name], use=uses[name]) for name in canaries}
        known = len(self.faults)
        other = self._plan_with(replace(flow, steps=flow.steps | steps), {**bound, **canaries}, owner)
        self._blame_canaries(known, [canary.pin for canary in canaries.values()])
        return with_canaries(plan, other, canaries)

    def _blame_canaries(self, known: int, pins: list[str]) -> None:
        """Keep only those faults after the first `known` that the stable pins do not have too, and say so in each."""
        of_stable = {(fault.file, fault.line, fault.column, fault.code) for fault in self.faults[:known]}
        lead = f"with the canary {listed(dict.fromkeys(pins), 3)}"
        self.faults[known:] = [
            replace(fault, message=f"{lead}, {fault.message}")
            for fault in self.faults[known:]
            if (fault.file, fault.line, fault.column, fault.code) not in of_stable
        ]

    def _plan_with(self, flow: Definition, bound: dict[str, BoundSkill | None], owner: Skill | None) -> Plan:
        """Return the plan of a flow whose steps use these skills."""
        if owner:
            inputs = _inputs_of(owner)
            contract = typecheck.Contract(str(owner.pin), owner.outputs)
        else:
            inputs = Variable(flow.inputs.filled, owner="the flow", noun="input", hint_lead="The flow takes")
            contract = typecheck.Contract("the flow", None)
        results = {name: _results_of(step, bound[name]) for name, step in flow.steps.items()}
        names = Names({"inputs": inputs, "run": RUN}, results, self.faults)

        order = read_order(flow, self.faults)
        steps = {}
        for name, step in flow.steps.items():
            if planned := self._plan_step(step, bound[name], order[name], owner, names):
                steps[name] = planned
        outputs = typecheck.check_outputs(flow.outputs, flow.node, contract, names)
        return Plan(flow, steps, omissible=_optional(outputs), output_types=_schemas(outputs))

    def _bind_use(self, use: Use, owner: Skill | None) -> BoundSkill | None:
        """Resolve and bind the pin under `uses`. Return None after a fault."""
        node = use.pin
        if not node:
            return None
        skill = self.resolve(node.text, node.fault, owner.pack if owner else None)
        if not skill:
            return None
        if skill in self._enclosing:
            cycle = [*self._enclosing[self._enclosing.index(skill) :], skill]
            message = "flows form a cycle: " + " -> ".join(str(member.pin) for member in cycle)
            self.faults.append(node.fault("cycle", message, "A flow cannot use itself. Remove one use."))
            return None
        if skill.deprecated:
            self.faults.append(node.fault("deprecated", f"{skill.pin} is deprecated", skill.deprecated, "warning"))
        return self.bind(skill)

    def _plan_step(
        self, step: Step, bound: BoundSkill | None, after: tuple[str, ...], owner: Skill | None, names: Names
    ) -> PlannedStep | None:
        """Check each key of a step. Without a `bound` skill all that can be checked still is, and None is returned."""
        for expression in expressions_of(step.approve):
            names.check(expression)
        if step.for_each:
            item = Variable(typecheck.check_for_each(step.for_each, names))
            names = names.plus(item=item, index=Variable(Schema({"type": "integer"})))
        if step.condition:
            typecheck.check_condition(step.condition, "if", names)
        if step.repeat:
            outputs = outputs_of(bound.skill, "the step") if bound else Variable(ANY)
            names = names.plus(previous=_previous_round(outputs))
            typecheck.check_condition(step.repeat.until, "until", names.plus(outputs=outputs))

        call = _plan_call(step.use, bound, names)
        checks = self._plan_checks(step.checks, owner, _names_in_checks(bound, names)) if step.checks else ()
        fallback = self._plan_fallback(step, bound, owner, names)
        if not call:
            return None
        return PlannedStep(
            step,
            call,
            policy=step.policy.over(call.bound.policy),
            after=after,
            reads=steps_read(step.expressions()),
            filters_items=bool(names_read(step.condition) & {"item", "index"}),
            checks=checks,
            fallback=fallback,
        )

    def _plan_checks(self, checks: Iterable[Check], owner: Skill | None, names: Names) -> tuple[PlannedCheck, ...]:
        planned = []
        for check in checks:
            if check.that:
                typecheck.check_condition(check.that, "that", names)
            for expression in expressions_of(check.message):
                names.check(expression)
            call = None
            if check.use:
                call = _plan_call(check.use, self._bind_use(check.use, owner), names)
            if call:
                typecheck.check_can_serve(call, _CHECK_RESULT, "a check", self.faults)
            planned.append(PlannedCheck(check, call))
        return tuple(planned)

    def _plan_fallback(self, step: Step, bound: BoundSkill | None, owner: Skill | None, names: Names) -> Call | None:
        """Check a step's fallback. Return its call, if it uses a skill."""
        fallback = step.fallback
        if not fallback:
            return None
        if fallback.outputs is not None:
            contract = typecheck.Contract(bound.pin, bound.skill.outputs) if bound else typecheck.UNKNOWN
            typecheck.check_outputs(fallback.outputs, fallback.node, contract, names)
        if not fallback.use:
            return None
        call = _plan_call(fallback.use, self._bind_use(fallback.use, owner), names)
        if call and bound:
            typecheck.check_can_serve(call, bound.skill.outputs.schema, "the fallback", self.faults)
        return call


def _refuse_deep_nesting(skill: Skill, levels: int) -> None:
    if levels >= limits.NESTING:
        message = f"flows are nested more than {limits.NESTING} levels deep"
        raise CheckError(skill.fault("limit", message, "Flatten some of them."))


def _plan_call(use: Use, bound: BoundSkill | None, names: Names) -> Call | None:
    """Check the inputs under `with`, and return the call if its skill is known."""
    contract = typecheck.Contract(bound.pin, bound.skill.inputs) if bound else typecheck.UNKNOWN
    inputs = typecheck.check_inputs(use.inputs, use.node, contract, names)
    if not bound:
        return None
    return Call(bound, use, omissible=_optional(inputs), input_types=_schemas(inputs))


def _optional(values: dict[str, Inferred]) -> frozenset[str]:
    return frozenset(name for name, value in values.items() if value.optional)


def _schemas(values: dict[str, Inferred]) -> dict[str, Schema]:
    return {name: value.schema for name, value in values.items()}


def _inputs_of(skill: Skill) -> Variable:
    return Variable(skill.inputs.filled, owner="the skill", noun="input", hint_lead=f"{skill.pin} takes")


def _results_of(step: Step, bound: BoundSkill | None) -> Variable:
    """Return what `steps.NAME.outputs` is: the skill's outputs or, for a loop, a list of them."""
    outputs = outputs_of(bound.skill, f'step "{step.id}"') if bound else Variable(ANY)
    if not step.for_each:
        return outputs
    return outputs._replace(schema=outputs.schema.at({"type": "array", "items": outputs.schema.node}))


def _previous_round(outputs: Variable) -> Variable:
    """Return what `previous` is. The first round has none, so all of it is optional."""
    optional = {**outputs.schema.node, "required": [], "type": ["object", "null"]}
    return outputs._replace(schema=outputs.schema.at(optional))


def _names_in_checks(bound: BoundSkill | None, names: Names) -> Names:
    """Return the names in a step's checks.

    There, `inputs.path` is the step's input `path`. If the step has no input of that name, it is the flow's.
    """
    if not bound:
        return names.plus(inputs=Variable(ANY), outputs=Variable(ANY))
    own = bound.skill.inputs.filled
    of_flow: dict[str, object] = {name: {} for name in names.values["inputs"].schema.properties}
    schema = own.at({**own.node, "properties": {**of_flow, **own.properties}})
    inputs = Variable(schema, owner="the step", noun="input", hint_lead="The step and the flow take")
    return names.plus(inputs=inputs, outputs=outputs_of(bound.skill, "the step"))
