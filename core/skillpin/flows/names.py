"""What the names in an expression stand for before a run, and the faults of those that stand for nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from skillpin.expressions.reads import Read
from skillpin.expressions.templates import Expression
from skillpin.faults import Fault, Severity, choices
from skillpin.packs.pack import Skill
from skillpin.schemas.schema import Schema
from skillpin.schemas.validation import compile_schema
from skillpin.values import brief, dotted

ANY = Schema({})


def _record(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_STRING = {"type": "string"}
_ERROR = _record(code=_STRING, message=_STRING, data={})
_STEP_FIELDS = {
    "status": {"enum": ["succeeded", "degraded", "skipped", "failed", "cancelled", "pending"]},
    "error": {**_ERROR, "type": ["object", "null"]},
    "warnings": {"type": "array", "items": _record(step=_STRING, code=_STRING, message=_STRING)},
    "failures": {"type": "array", "items": _record(index={"type": "integer"}, item={}, error=_ERROR)},
}
_ELSEWHERE = {
    "item": "`item` exists only in a step with `for_each`.",
    "index": "`index` exists only in a step with `for_each`.",
    "outputs": "`outputs` exists only in checks and in `until`. Elsewhere write steps.<id>.outputs.",
    "previous": "`previous` exists only in a step with `repeat`.",
    "event": "`event` exists only under `on`. Pass what the steps need as inputs, with its `with`.",
    "env": "`env` exists only in skillpin.yaml. Pass the value as an input.",
}


class Known(NamedTuple):
    """A value in scope. The words are for faults: `step "read"` has no `output` ...; `std/glob@1.0.0 gives`: ..."""

    schema: Schema
    owner: str = ""
    noun: str = "field"
    offer: str = ""


RUN = Known(Schema(_record(id=_STRING, started_at={"type": "string", "format": "date-time"})))
EVENT = Known(
    Schema(
        _record(
            id=_STRING,
            event_type=_STRING,
            payload={},
            source_workflow={"type": ["string", "null"]},
            version={},
            chain={"type": "array", "items": _STRING},
        )
    )
)


class Typed(NamedTuple):
    """What an expression gives. `optional` says that a contract allows it to be omitted."""

    schema: Schema
    optional: bool = False


def outputs_of(skill: Skill, owner: str) -> Known:
    return Known(skill.outputs.filled, owner, "output", f"{skill.pin} gives")


@dataclass(frozen=True)
class Names:
    """`steps` gives each step's outputs, `values` every other name in scope."""

    values: Mapping[str, Known]
    steps: Mapping[str, Known] | None
    faults: list[Fault] = field(repr=False)

    def plus(self, **values: Known) -> Names:
        return replace(self, values={**self.values, **values})

    def check(self, expression: Expression) -> Typed:
        """Add the faults of every name in the expression, and say what it gives."""
        found = {read: self._follow(read, expression) for read in expression.reads}
        for read, (schema, _) in found.items():
            if read.equals is not None and schema.node and not compile_schema(schema.document).is_valid(read.equals):
                message = f"{dotted(read.path)} is {schema}, so it never equals {brief(read.equals)}"
                self._refuse(expression, "never-equal", message, "Correct the value, or its quotes.", "warning")
        gives = expression.gives
        if not isinstance(gives, Read):
            return Typed(Schema({"type": gives}) if gives else ANY)
        typed = found.get(gives) or self._follow(gives, expression)
        return Typed(typed.schema.at({"type": "array", "items": typed.schema.node})) if gives.lists else typed

    def _follow(self, read: Read, expression: Expression) -> Typed:
        root = str(read.path[0])
        if root == "steps" and self.steps is not None:
            known, start = self._step(read, expression, self.steps), 3
        elif root in self.values:
            known, start = self.values[root], 1
        else:
            in_scope = [*self.values, *(["steps"] if self.steps is not None else [])]
            hint = _ELSEWHERE.get(root) or choices("Names here", root, in_scope)
            if root in (self.steps or ()) or root in self.values.get("inputs", Known(ANY)).schema.properties:
                hint = f"Write steps.{root}.outputs." if root in (self.steps or ()) else f"Write inputs.{root}."
            return self._refuse(expression, "unknown-name", f'unknown name "{root}"', hint)
        typed = Typed(known.schema)
        for position in range(start, len(read.path)):
            typed = self._part(typed, read.path[: position + 1], known, expression)
            if isinstance(read.path[position], str):
                known = Known(typed.schema)
        return typed

    def _step(self, read: Read, expression: Expression, steps: Mapping[str, Known]) -> Known:
        name, part = (*read.path[1:], None, None)[:2]
        if isinstance(name, str) and name not in steps:
            self._refuse(
                expression, "unknown-step", f'there is no step "{name}"', choices("The steps are", name, steps)
            )
        elif not isinstance(name, str) or not isinstance(part, str):
            hint = "Write steps.<id>.outputs, with the id spelt out, so that the order of the steps is known."
            self._refuse(expression, "unknown-name", "an expression must name one step and one part of it", hint)
        elif part == "outputs":
            return steps[name]
        elif part in _STEP_FIELDS:
            return Known(Schema(_STEP_FIELDS[part]))
        else:
            hint = choices("A step has", part, ["outputs", *_STEP_FIELDS])
            if part in steps[name].schema.properties:
                hint = f"Write steps.{name}.outputs.{part}."
            self._refuse(expression, "unknown-name", f'a step has no "{part}"', hint)
        return Known(ANY)

    def _part(self, typed: Typed, path: tuple[str | int | None, ...], known: Known, expression: Expression) -> Typed:
        key, branches = path[-1], typed.schema.branches()
        if not branches or any(branch.type is None for branch in branches):
            return Typed(ANY, typed.optional)
        fitting = [branch for branch in branches if branch.type == ("object" if isinstance(key, str) else "array")]
        if not isinstance(key, str):
            is_sure = len(fitting) == len([branch for branch in branches if branch.type != "null"])
            return Typed(_either([branch.part(key) for branch in fitting]) if is_sure else ANY, typed.optional)
        whole = dotted(0 if part is None else part for part in path[:-1])
        if not fitting:
            is_list = any(branch.type == "array" for branch in branches)
            hint = (
                f"For that field of every element write `{whole} | map(attribute='{key}')`." if is_list else "Drop it."
            )
            return self._refuse(expression, "unknown-field", f'{whole} is {typed.schema}, which has no "{key}"', hint)
        declared = [name for branch in fitting for name in branch.properties]
        is_closed = all(branch.is_closed for branch in fitting)
        is_listed = declared and not any({"additionalProperties", "patternProperties"} & set(b.node) for b in fitting)
        if key not in declared and (is_closed or is_listed):
            message = f'{known.owner or whole} has no {known.noun} "{key}"'
            hint = choices(known.offer or "It has", key, declared)
            # An object that is not closed may hold more than it declares, so there it is only a doubt.
            return self._refuse(expression, f"unknown-{known.noun}", message, hint, "error" if is_closed else "warning")
        optional = key in declared and any(key not in branch.node.get("required", ()) for branch in fitting)
        return Typed(_either([branch.part(key) for branch in fitting]), typed.optional or optional)

    def _refuse(
        self, expression: Expression, code: str, message: str, hint: str, severity: Severity = "error"
    ) -> Typed:
        self.faults.append(expression.node.fault(code, message, hint, severity, near=expression.source))
        return Typed(ANY)


def _either(schemas: list[Schema]) -> Schema:
    if len(schemas) < 2:
        return schemas[0] if schemas else ANY
    return schemas[0].at({"anyOf": [schema.node for schema in schemas]})
