"""Validates a run's inputs against its flow."""

from collections.abc import Mapping
from typing import Any

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices
from skillpin.flows.flow import Flow
from skillpin.records import Json
from skillpin.schemas.fields import in_words
from skillpin.schemas.validation import Problem, problems
from skillpin.values import NotJsonError, freeze

_MAX_FAULTS = 50


def validate_run_inputs(flow: Flow, given: Mapping[str, Any]) -> tuple[Json, bytes]:
    """Return a run's inputs with their defaults, as data and as JSON text.

    Raises:
        CheckError: With all that is wrong with them.
    """
    try:
        inputs, text = freeze({**flow.inputs.defaults, **given})
    except NotJsonError as error:
        raise CheckError(Fault("bad-input", f"the inputs are not JSON: {error}", "Pass plain data.")) from None
    if flow.inputs.validator.is_valid(inputs):
        return inputs, text
    raise CheckError(_fault(flow, inputs, problem) for problem in problems(flow.inputs.validator, inputs, _MAX_FAULTS))


def _fault(flow: Flow, inputs: Json, problem: Problem) -> Fault:
    name = str(problem.path[0])
    if name not in flow.inputs.names:
        hint = choices("It takes", name, flow.inputs.names)
        return Fault("unknown-input", f'{flow.name} has no input "{name}"', hint)
    code = "bad-input" if name in inputs else "missing-input"
    place = flow.plan.definition.node.descend(("inputs",)).key(name)
    return place.fault(code, in_words("input", problem), f"Give {flow.inputs.describe(name)}, as in -i {name}=VALUE.")
