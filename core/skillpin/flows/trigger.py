"""A flow's `on:`: the events that start it, and how one becomes its inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skillpin.errors import CheckError
from skillpin.expressions.outcomes import ExpressionError, MissingError
from skillpin.expressions.templates import Template, read_template
from skillpin.faults import Fault
from skillpin.schemas.fields import Fields
from skillpin.yaml.nodes import Node


@dataclass(frozen=True)
class Trigger:
    """`event` is the type that it waits for. `given` is its `with`, if it has one."""

    node: Node
    event: str
    fields: Fields
    given: dict[str, Template] | None

    def inputs(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """Raises `CheckError` if an expression has no value. An input that may be omitted is, if its field is."""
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
    node = flow.get("on")
    if not node or not node.get("event"):
        return None
    given = {key.text: read_template(value, faults) for key, value in node.entries("with")}
    return Trigger(node, node.plain("event"), fields, given if node.get("with") else None)
