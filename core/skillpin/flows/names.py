"""Infers the type of an expression from the names in scope, and reports the names and fields that do not exist."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from skillpin.expressions.reads import Read
from skillpin.expressions.templates import Expression
from skillpin.faults import Fault, Severity, choices
from skillpin.packs.pack import Skill
from skillpin.schemas.schema import Schema
from skillpin.schemas.validation import compile_schema
from skillpin.values import brief, dotted
from skillpin.yaml.file_schemas import exact_mapping

ANY = Schema({})

_STRING = {"type": "string"}
_ERROR = exact_mapping(code=_STRING, message=_STRING, data={})
_STEP_FIELDS = {
    "status": {"enum": ["succeeded", "degraded", "skipped", "failed", "cancelled", "pending"]},
    "error": {**_ERROR, "type": ["object", "null"]},
    "warnings": {"type": "array", "items": exact_mapping(step=_STRING, code=_STRING, message=_STRING)},
    "failures": {"type": "array", "items": exact_mapping(index={"type": "integer"}, item={}, error=_ERROR)},
}
_OUT_OF_SCOPE_HINTS = {
    "item": "`item` exists only in a step with `for_each`.",
    "index": "`index` exists only in a step with `for_each`.",
    "outputs": "`outputs` exists only in checks and in `until`. Elsewhere write steps.<id>.outputs.",
    "previous": "`previous` exists only in a step with `repeat`.",
    "event": "`event` exists only under `on`. Pass what the steps need as inputs, with its `with`.",
    "env": "`env` exists only in skillpin.yaml. Pass the value as an input.",
}


class Variable(NamedTuple):
    """A name in scope, with its type and the words for it in faults.

    Attributes:
        owner: Whose value it is, such as `step "read"`.
        noun: What its fields are called: `field`, `input` or `output`.
        hint_lead: What comes before the list of its fields in a hint, such as `std/glob@1.0.0 gives`.
    """

    schema: Schema
    owner: str = ""
    noun: str = "field"
    hint_lead: str = ""


RUN = Variable(Schema(exact_mapping(id=_STRING, started_at={"type": "string", "format": "date-time"})))
TICK = Variable(Schema(exact_mapping(time={"type": "string", "format": "date-time"})))  # `event`, on a schedule.
EVENT = Variable(
    Schema(
        exact_mapping(
            id=_STRING,
            event_type=_STRING,
            payload={},
            source_workflow={"type": ["string", "null"]},
            version={},
            chain={"type": "array", "items": _STRING},
        )
    )
)


class Inferred(NamedTuple):
    """The type of an expression's value. It is `optional` if it passes on a field that may be left out."""

    schema: Schema
    optional: bool = False


def outputs_of(skill: Skill, owner: str) -> Variable:
    """Return a skill's outputs as a variable. `owner` names it in faults."""
    return Variable(skill.outputs.filled, owner, "output", f"{skill.pin} gives")


@dataclass(frozen=True)
class Names:
    """The names that are in scope at one place in a flow.

    Attributes:
        values: Every name but `steps`.
        steps: The outputs of each step, or None where `steps` is not in scope.
        faults: Where faults are added.
    """

    values: Mapping[str, Variable]
    steps: Mapping[str, Variable] | None
    faults: list[Fault] = field(repr=False)

    def plus(self, **values: Variable) -> Names:
        """Return this scope with more names."""
        return replace(self, values={**self.values, **values})

    def check(self, expression: Expression) -> Inferred:
        """Add the faults of every name in the expression, and return the type of its value."""
        found = {read: self._follow(read, expression) for read in expression.reads}
        for read, inferred in found.items():
            if read.equals is not None:
                self._check_comparison(read, inferred.schema, expression)

        gives = expression.gives
        if not gives:
            return Inferred(ANY)
        if not isinstance(gives, Read):
            return Inferred(Schema({"type": gives}))
        inferred = found.get(gives) or self._follow(gives, expression)
        if gives.lists:
            return Inferred(inferred.schema.at({"type": "array", "items": inferred.schema.node}))
        return inferred

    def _check_comparison(self, read: Read, schema: Schema, expression: Expression) -> None:
        """Warn if a value is compared with a constant that its schema rules out."""
        if schema.node and not compile_schema(schema.document).is_valid(read.equals):
            message = f"{dotted(read.path)} is {schema}, so it never equals {brief(read.equals)}"
            self._fault(expression, "never-equal", message, "Correct the value, or its quotes.", "warning")

    def _follow(self, read: Read, expression: Expression) -> Inferred:
        """Return the type at the end of a path."""
        root = str(read.path[0])
        if root == "steps" and self.steps is not None:
            variable = self._step(read, expression, self.steps)
            start = 3  # After steps.NAME.PART
        elif root in self.values:
            variable = self.values[root]
            start = 1
        else:
            return self._fault(expression, "unknown-name", f'unknown name "{root}"', self._hint_for_unknown(root))

        inferred = Inferred(variable.schema)
        for position in range(start, len(read.path)):
            inferred = self._part(inferred, read.path[: position + 1], variable, expression)
            if isinstance(read.path[position], str):
                variable = Variable(inferred.schema)  # Further down, parts are plain fields.
        return inferred

    def _hint_for_unknown(self, name: str) -> str:
        if self.steps and name in self.steps:
            return f"Write steps.{name}.outputs."
        if "inputs" in self.values and name in self.values["inputs"].schema.properties:
            return f"Write inputs.{name}."
        in_scope = list(self.values)
        if self.steps is not None:
            in_scope.append("steps")
        return _OUT_OF_SCOPE_HINTS.get(name) or choices("Names here", name, in_scope)

    def _step(self, read: Read, expression: Expression, steps: Mapping[str, Variable]) -> Variable:
        """Return what `steps.NAME.PART` stands for."""
        name, part = (*read.path[1:], None, None)[:2]
        if isinstance(name, str) and name not in steps:
            hint = choices("The steps are", name, steps)
            self._fault(expression, "unknown-step", f'there is no step "{name}"', hint)
        elif not isinstance(name, str) or not isinstance(part, str):
            hint = "Write steps.<id>.outputs, with the id spelt out, so that the order of the steps is known."
            self._fault(expression, "unknown-name", "an expression must name one step and one part of it", hint)
        elif part == "outputs":
            return steps[name]
        elif part in _STEP_FIELDS:
            return Variable(Schema(_STEP_FIELDS[part]))
        else:
            hint = choices("A step has", part, ["outputs", *_STEP_FIELDS])
            if part in steps[name].schema.properties:
                hint = f"Write steps.{name}.outputs.{part}."
            self._fault(expression, "unknown-name", f'a step has no "{part}"', hint)
        return Variable(ANY)

    def _part(
        self, whole: Inferred, path: tuple[str | int | None, ...], variable: Variable, expression: Expression
    ) -> Inferred:
        """Return the type of the field or the element that the last key of `path` names in `whole`."""
        key, branches = path[-1], whole.schema.branches()
        if not branches or any(branch.type is None for branch in branches):
            return Inferred(ANY, whole.optional)
        if not isinstance(key, str):
            return Inferred(_element_type(branches, key), whole.optional)

        shown = dotted(0 if part is None else part for part in path[:-1])
        objects = [branch for branch in branches if branch.type == "object"]
        if not objects:
            hint = "Drop it."
            if any(branch.type == "array" for branch in branches):
                hint = f"For that field of every element write `{shown} | map(attribute='{key}')`."
            return self._fault(expression, "unknown-field", f'{shown} is {whole.schema}, which has no "{key}"', hint)

        declared = [name for branch in objects for name in branch.properties]
        is_closed = all(branch.is_closed for branch in objects)
        describes_more = any({"additionalProperties", "patternProperties"} & set(branch.node) for branch in objects)
        if key not in declared and (is_closed or (declared and not describes_more)):
            message = f'{variable.owner or shown} has no {variable.noun} "{key}"'
            hint = choices(variable.hint_lead or "It has", key, declared)
            severity: Severity = "error" if is_closed else "warning"  # An open object may hold more than it declares.
            return self._fault(expression, f"unknown-{variable.noun}", message, hint, severity)
        is_optional = key in declared and any(key not in branch.node.get("required", ()) for branch in objects)
        return Inferred(_any_of([branch.part(key) for branch in objects]), whole.optional or is_optional)

    def _fault(
        self, expression: Expression, code: str, message: str, hint: str, severity: Severity = "error"
    ) -> Inferred:
        """Add a fault at the expression. Return an unknown type, so that checking can go on."""
        self.faults.append(expression.node.fault(code, message, hint, severity, near=expression.source))
        return Inferred(ANY)


def _element_type(branches: list[Schema], index: int | None) -> Schema:
    """Return the type of a list's element. It is unknown if the value may be anything but a list or null."""
    if any(branch.type not in ("array", "null") for branch in branches):
        return ANY
    return _any_of([branch.part(index) for branch in branches if branch.type == "array"])


def _any_of(schemas: list[Schema]) -> Schema:
    if not schemas:
        return ANY
    if len(schemas) == 1:
        return schemas[0]
    return schemas[0].at({"anyOf": [schema.node for schema in schemas]})
