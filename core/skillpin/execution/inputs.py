"""Holds a run's inputs to its flow."""

from collections.abc import Mapping
from typing import Any

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices
from skillpin.flows.flow import Flow
from skillpin.records import Json
from skillpin.schemas.fields import in_words
from skillpin.schemas.validation import problems
from skillpin.values import NotJsonError, freeze


def admit(flow: Flow, given: Mapping[str, Any]) -> tuple[Json, bytes]:
    """A run's inputs with their defaults, and as JSON text. Raises `CheckError` with all that is wrong with them."""
    try:
        inputs, text = freeze({**flow.inputs.defaults, **given})
    except NotJsonError as error:
        raise CheckError(Fault("bad-input", f"the inputs are not JSON: {error}", "Pass plain data.")) from None
    if flow.inputs.validator.is_valid(inputs):
        return inputs, text
    faults = []
    for problem in problems(flow.inputs.validator, inputs, 50):
        name = str(problem.path[0])
        if name not in flow.inputs.names:
            faults.append(
                Fault(
                    "unknown-input", f'{flow.name} has no input "{name}"', choices("It takes", name, flow.inputs.names)
                )
            )
        else:
            code = "bad-input" if name in inputs else "missing-input"
            place = flow.plan.definition.node.descend(("inputs",)).key(name)
            faults.append(
                place.fault(
                    code, in_words("input", problem), f"Give {flow.inputs.describe(name)}, as in -i {name}=VALUE."
                )
            )
    raise CheckError(faults)
