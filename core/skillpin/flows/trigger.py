"""A flow's `on:`: the events that start it, and how one becomes its inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skillpin.errors import CheckError
from skillpin.expressions.outcomes import ExpressionError, MissingError
from skillpin.expressions.templates import Template, read_templates
from skillpin.faults import Fault
from skillpin.schemas.fields import Fields
from skillpin.yaml.nodes import Node


@dataclass(frozen=True)
class Trigger:
    """A flow's `on:`.

    Attributes:
        event: The type of event that starts the flow.
        fields: The flow's inputs.
        given: Its `with`, or None if it has none.
    """

    node: Node
    event: str
    fields: Fields
    given: dict[str, Template] | None

    def inputs(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """Return the flow's inputs for an event. An optional input is left out if the event lacks its field.

        Raises:
            CheckError: An expression has no value.
        """
        if self.given is None:
            payload = event["payload"] if isinstance(event["payload"], dict) else {}
            return {name: payload[name] for name in self.fields.names if name in payload}
        inputs, faults = {}, []
        for name, template in self.given.items():
            try:
                inputs[name] = template.render({"event": event})
            except ExpressionError as error:
                if name in self.fields.required or not isinstance(error, MissingError):
                    faults.append(template.node.fault("bad-input", f'input "{name}": {error}', error.hint))
        if faults:
            raise CheckError(faults)
        return inputs


def read_trigger(flow: Node, fields: Fields, faults: list[Fault]) -> Trigger | None:
    """Read the `on:` of a flow whose inputs are `fields`. Return None if it has none."""
    node = flow.get("on")
    if not node or not node.get("event"):
        return None
    given = read_templates(node, "with", faults) if node.get("with") else None
    return Trigger(node, node.plain("event"), fields, given)
