"""Holds the data that enters and leaves a skill to its contract."""

from typing import Any

from pydantic_core import to_json

from skillpin import limits
from skillpin.errors import SkillError
from skillpin.expressions.outcomes import MissingError
from skillpin.expressions.templates import Scope
from skillpin.faults import listed
from skillpin.flows.plan import Bound, Call
from skillpin.masking.secrets import Secrets
from skillpin.records import Json
from skillpin.schemas.fields import Fields, in_words
from skillpin.values import NotJsonError, freeze


def render_inputs(call: Call, scope: Scope) -> Json:
    """Raises `AbsentError` or `ExpressionError`."""
    inputs = {}
    for name, template in call.use.inputs.items():
        try:
            inputs[name] = template.render(scope)
        except MissingError:
            if name not in call.omissible:
                raise
    return inputs


def admit_inputs(bound: Bound, inputs: Json) -> tuple[Json, bytes]:
    """The inputs with their defaults, and as JSON text."""
    fields = bound.skill.inputs
    if fields.defaults:
        inputs = {**fields.defaults, **inputs}
    try:
        text = to_json(inputs)
    except ValueError as error:
        raise SkillError(f"the inputs of {bound.pin} are not JSON: {error}", "bad-input", retry=False) from None
    if not fields.validator.is_valid(inputs):
        raise SkillError(_complaint(bound, "input", fields, inputs), "bad-input", retry=False)
    return inputs, text


def admit_outputs(bound: Bound, result: Any, secrets: Secrets) -> tuple[Json, bytes]:
    """The declared outputs as the next step will see them, and as JSON text."""
    fields = bound.skill.outputs
    if result is None:
        result = {}
    if not isinstance(result, dict):
        raise SkillError(f"{bound.pin} must give its outputs by name, but gave a {type(result).__name__}", "bad-output")
    declared = {name: result[name] for name in fields.names if name in result}
    if bound.plan:  # A flow gives null for what is absent.
        declared = {name: value for name, value in declared.items() if value is not None or _keeps_null(fields, name)}
    try:
        outputs, text = freeze({**fields.defaults, **declared} if fields.defaults else declared)
    except NotJsonError as error:
        raise SkillError(f"the result of {bound.pin} is not JSON: {error}", "bad-output", retry=False) from None
    if len(text) > limits.RESULT_BYTES:
        message = f"the result of {bound.pin} is over {limits.RESULT_BYTES // limits.MB} MB. Return a file's path."
        raise SkillError(message, "limit", retry=False)
    if secrets.barred:
        refuse_secrets(bound, text, secrets)
    if not fields.validator.is_valid(outputs):
        others = [str(name) for name in result if name not in fields.names]
        came = (
            f" (it gave the undeclared {listed(others, 5)})" if others and set(fields.required) - outputs.keys() else ""
        )
        raise SkillError(_complaint(bound, "output", fields, outputs) + came, "bad-output")
    return outputs, text


def refuse_secrets(bound: Bound, result: bytes, secrets: Secrets) -> None:
    if secrets.are_in(result):
        message = f"the result of {bound.pin} holds a secret, which may not be recorded"
        raise SkillError(message, "secret-in-result", retry=False)


def _keeps_null(fields: Fields, name: str) -> bool:
    return name in fields.required or fields.accepts(name, None)


def _complaint(bound: Bound, side: str, fields: Fields, values: Json) -> str:
    return f"{bound.pin}: " + "; ".join(in_words(side, problem) for problem in fields.problems(values))
