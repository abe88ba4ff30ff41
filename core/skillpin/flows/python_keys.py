"""Reads the arguments of `use` and of `@flow`, which are keys of a step and of a flow file."""

import copy
from collections.abc import Iterator, Mapping

from skillpin.faults import Fault, choices
from skillpin.flows.definition import Definition, Step, read_step
from skillpin.flows.trigger import read_trigger
from skillpin.packs.controls import read_budget
from skillpin.packs.pack import FLOW_KEY, Site, Skill
from skillpin.yaml.durations import read_duration
from skillpin.yaml.nodes import Node
from skillpin.yaml.validation import FileSchema

CANARY_REMEDY = "Put the step with its `canary` in a `flow:` skill, and `use` that."
# The keys whose work Python does itself, each with the way to do it.
_NOT_FOR_USE = {
    **dict.fromkeys(("with", "with_", "inputs"), "Give the inputs to each call, as in `await price(sku=sku)`."),
    **dict.fromkeys(("if", "if_"), "Use Python's own `if`."),
    **dict.fromkeys(("for_each", "min_success"), "Use a loop, or `asyncio.gather`."),
    "needs": "Await the other call first.",
    "concurrency": "Hold an `asyncio.Semaphore` around the calls, or give the skill a `concurrency`.",
    "repeat": "Use a loop.",
    "always": "Make the call in a `finally` block.",
    "on_failure": "Catch `skillpin.SkillError`.",
    "canary": CANARY_REMEDY,
}
_NOT_FOR_FLOW = {
    "steps": "Call skills through `use`.",
    "inputs": "The function's parameters are the inputs.",
    "outputs": "The function's return annotation gives the outputs.",
    "concurrency": "Hold an `asyncio.Semaphore` around the calls.",
}


def read_site(site: Site, flow_schema: FileSchema, faults: list[Fault]) -> Step:
    """Return the step that a `use` stands for. It has no inputs."""
    node = _without(site.node, _NOT_FOR_USE, "`use`", faults)
    flow_schema.validate(_mapping(node, {"steps": _mapping(node, {site.name: node})}), faults)
    return read_step(site.name, node, faults)


def read_function(skill: Skill, step: Step, flow_schema: FileSchema, faults: list[Fault]) -> Definition:
    """Return the definition of the flow whose function is `skill`, and which runs that as its one `step`."""
    node = _without(skill.node.descend((FLOW_KEY,)), _NOT_FOR_FLOW, "a Python flow", faults)
    pin = Node(node.document, node.line, node.column, 0, str(skill.pin))
    node.value["steps"] = _mapping(node, {step.id: _mapping(node, {"uses": pin})})
    flow_schema.validate(node, faults)
    return Definition(
        node,
        name=node.plain("name", skill.file.rpartition("/")[2].removesuffix(".py")),
        description=skill.description,
        inputs=skill.inputs,
        steps={step.id: step},
        outputs={},
        concurrency=1,
        examples=skill.examples,
        timeout=read_duration(node, "timeout", faults),
        budget=read_budget(node),
        on=read_trigger(node, skill.inputs, faults),
    )


def input_faults(site: Site, skill: Skill) -> Iterator[Fault]:
    """Yield a fault for each call of a `use` that gives an unknown input, or leaves out one that is required."""
    fields = skill.inputs
    for call in site.calls:
        given = call.keys or {}
        for name in given.keys() - {"*", "**", *fields.names}:
            hint = choices(f"{skill.pin} takes", name, fields.names)
            yield call.key(name).fault("unknown-input", f'{skill.pin} has no input "{name}"', hint)
        if "*" in given:
            hint = f"Write `{site.name}({next(iter(fields.names), 'name')}=...)`."
            yield call.key("*").fault("unknown-input", f"{skill.pin} takes its inputs by name", hint)
        elif given.keys() <= set(fields.names):  # A misspelt input is one fault, and `**` may hold any.
            for name in (name for name in fields.required if name not in given):
                hint = f"Give `{name}=`. It is {fields.describe(name)}."
                yield call.fault("missing-input", f'{skill.pin} needs the input "{name}"', hint)


def _without(written: Node, refused: Mapping[str, str], owner: str, faults: list[Fault]) -> Node:
    """Return a copy of a mapping without these keys, each of which is a fault."""
    node = _copy(written)
    for key in [key for key in node.value if key in refused]:
        faults.append(node.key(key).fault("unknown-key", f"{owner} has no `{key}`", refused[key]))
        del node.value[key]
    return node


def _copy(original: Node) -> Node:
    """Return a deep copy. Validation removes what is wrong, and the original is read again by the next compiler."""
    node = copy.copy(original)
    if isinstance(node.value, dict):
        node.value = {key: _copy(value) for key, value in node.value.items()}
        node.keys = {key: original.key(key) for key in node.value}
    elif isinstance(node.value, list):
        node.value = [_copy(value) for value in node.value]
    return node


def _mapping(place: Node, values: dict[str, Node]) -> Node:
    return Node(place.document, place.line, place.column, 0, values)
