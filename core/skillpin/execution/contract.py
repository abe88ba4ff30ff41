"""Validates the data that enters and leaves a skill against its contract."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from skillpin import limits
from skillpin.errors import SkillError
from skillpin.expressions.outcomes import MissingError
from skillpin.expressions.templates import Scope
from skillpin.faults import listed
from skillpin.flows.plan import BoundSkill, Call
from skillpin.masking.secrets import Secrets
from skillpin.records import Json, StepError, StepRecord
from skillpin.schemas.fields import Fields, in_words
from skillpin.state import RunWarning
from skillpin.values import NotJsonError, freeze, from_json

# Valid outputs: as data, and as JSON text. A plain tuple, since each step makes one.
Outputs = tuple[Json, bytes]


def render_inputs(call: Call, scope: Scope) -> Json:
    """Evaluate the expressions of a call's inputs. Raise `AbsentError` or `ExpressionError` if one has no value."""
    inputs = {}
    for name, template in call.use.inputs.items():
        try:
            inputs[name] = template.render(scope)
        except MissingError:
            if name not in call.omissible:
                raise
    return inputs


def freeze_inputs(bound: BoundSkill, inputs: Mapping[str, Any], depth: int) -> Json:
    """Return the inputs of a call at this depth as JSON data. Raise `SkillError` if the call cannot be made."""
    if depth > limits.NESTING:
        message = f"calls are nested more than {limits.NESTING} levels deep. Use a loop, or end the recursion."
        raise SkillError(message, "limit", retry=False)
    try:
        given: Json = freeze(inputs)[0]
    except NotJsonError as error:
        raise SkillError(f"the inputs of {bound.pin} are not JSON: {error}", "bad-input", retry=False) from None
    return given


def outputs_of_call(record: StepRecord, warnings: list[RunWarning]) -> Json:
    """Return a copy of the outputs of a call that has ended, or raise its error. Its warnings are added to these."""
    warnings.extend(record.warnings)
    if record.error:
        raise StepError(record.error)
    outputs: Json = from_json(record.outputs) if record.outputs else freeze(record.value)[0]
    return outputs


def validate_inputs(bound: BoundSkill, inputs: Json) -> tuple[Json, bytes]:
    """Return the inputs with their defaults, as data and as JSON text. Raise `SkillError` if they are not valid."""
    fields = bound.skill.inputs
    if fields.defaults:
        inputs = {**fields.defaults, **inputs}
    try:
        text = to_json(inputs)
    except ValueError as error:
        raise SkillError(f"the inputs of {bound.pin} are not JSON: {error}", "bad-input", retry=False) from None
    if not fields.validator.is_valid(inputs):
        raise SkillError(_describe_problems(bound, "input", fields, inputs), "bad-input", retry=False)
    return inputs, text


def validate_outputs(bound: BoundSkill, result: Any, secrets: Secrets) -> Outputs:
    """Return the declared outputs as the next step will see them. Raise `SkillError` if they are not valid."""
    fields = bound.skill.outputs
    if result is None:
        result = {}
    if not isinstance(result, dict):
        raise SkillError(f"{bound.pin} must give its outputs by name, but gave a {type(result).__name__}", "bad-output")

    declared = {name: result[name] for name in fields.names if name in result}
    if bound.plan:  # A flow gives null for what is absent.
        declared = {name: value for name, value in declared.items() if value is not None or _keeps_null(fields, name)}
    if fields.defaults:
        declared = {**fields.defaults, **declared}
    outputs, text = freeze_result(declared, bound.pin)
    if secrets.barred:
        refuse_secrets(bound, text, secrets)
    if not fields.validator.is_valid(outputs):
        raise SkillError(_describe_bad_outputs(bound, result, outputs), "bad-output")
    return outputs, text


def freeze_result(result: Json, source: str) -> Outputs:
    """Return a result as data and as JSON text. Raise `SkillError`, naming its `source`, if it cannot be recorded."""
    try:
        outputs, text = freeze(result)
    except NotJsonError as error:
        raise SkillError(f"the result of {source} is not JSON: {error}", "bad-output", retry=False) from None
    if len(text) > limits.RESULT_BYTES:
        message = f"the result of {source} is over {limits.RESULT_BYTES // limits.MB} MB. Return it as a `file`."
        raise SkillError(message, "limit", retry=False)
    return outputs, text


def refuse_secrets(bound: BoundSkill, result: bytes, secrets: Secrets) -> None:
    """Raise `SkillError` if a result, given as JSON text, holds a secret."""
    if secrets.are_in(result):
        message = f"the result of {bound.pin} holds a secret, which may not be recorded"
        raise SkillError(message, "secret-in-result", retry=False)


def _keeps_null(fields: Fields, name: str) -> bool:
    return name in fields.required or fields.accepts(name, None)


def _describe_bad_outputs(bound: BoundSkill, result: Json, outputs: Json) -> str:
    """Say what is wrong. If an output is missing, name the undeclared ones too: one may be a slip for it."""
    fields = bound.skill.outputs
    message = _describe_problems(bound, "output", fields, outputs)
    undeclared = [str(name) for name in result if name not in fields.names]
    missing = set(fields.required) - outputs.keys()
    if undeclared and missing:
        message += f" (it gave the undeclared {listed(undeclared, 5)})"
    return message


def _describe_problems(bound: BoundSkill, side: str, fields: Fields, values: Json) -> str:
    return f"{bound.pin}: " + "; ".join(in_words(side, problem) for problem in fields.problems(values))
