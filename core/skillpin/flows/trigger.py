"""A flow's `on:`: the events or the schedule that start it, and how one becomes its inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skillpin.errors import CheckError
from skillpin.expressions.outcomes import ExpressionError, MissingError
from skillpin.expressions.templates import Template, read_templates
from skillpin.faults import Fault
from skillpin.flows.schedule import Schedule, read_schedule
from skillpin.schemas.fields import Fields
from skillpin.yaml.nodes import Node


@dataclass(frozen=True)
class Trigger:
    """A flow's `on:`.

    Attributes:
        event: The type of event that starts the flow. It is empty if a schedule does.
        fields: The flow's inputs.
        given: Its `with`, or None if it has none.
        schedule: Its `schedule` with its `timezone`, or None.
    """

    node: Node
    event: str
    fields: Fields
    given: dict[str, Template] | None
    schedule: Schedule | None = None

    def inputs(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """Return the flow's inputs for an event. An optional input is left out if the event lacks its field.

        The event of a schedule has only `time`.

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
    if not node:
        return None
    keys = set(node.keys or ())  # With those that validation has already refused.
    if keys <= {"with", "timezone"}:
        faults.append(node.fault("missing-key", 'on has no "event" and no "schedule"', "Add one of the two."))
        return None
    if {"event", "schedule"} <= keys:
        faults.append(node.fault("bad-value", "`on` has either `event` or `schedule`", "Remove one of the two."))
        return None
    schedule = read_schedule(node, faults)
    given = read_templates(node, "with", faults) if node.get("with") else None
    if schedule:
        return Trigger(node, "", fields, given or {}, schedule)
    return Trigger(node, node.plain("event"), fields, given) if node.get("event") else None
