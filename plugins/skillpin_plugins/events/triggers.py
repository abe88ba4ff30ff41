"""Finds the flows that wait for events, and starts the one run that an event gives each."""

import re
from dataclasses import dataclass

import skillpin
from skillpin_plugins.events.envelope import InvalidEventError, digest, read_event

_ALREADY_RUN = ("id-taken", "run-busy")
_INPUT_FAULTS = ("bad-input", "missing-input", "unknown-input")


@dataclass(frozen=True)
class Subscription:
    """A flow that waits for a type of event. Each has its own position among the events, so none holds up another."""

    flow: str
    event_type: str

    @property
    def group(self) -> str:
        """Return the name under which the broker keeps that position."""
        return self.unique_name()

    def unique_name(self, *parts: str) -> str:
        """Return a name that is valid for a consumer group or a run. Only its digest tells two apart."""
        label = re.sub("[^A-Za-z0-9_]+", "-", self.flow).strip("-")[:60] or "flow"
        return f"{label}-{digest(self.flow, self.event_type, *parts)}"

    def run_id(self, body: bytes, place: str) -> str:
        """Return the id of the run for a message, or raise `InvalidEventError`."""
        return self.unique_name(read_event(body, place, self.event_type)["id"])


def subscribed_flows(project: skillpin.Project) -> tuple[dict[Subscription, skillpin.Flow], list[skillpin.Fault]]:
    """Return the flows with `on` that can run, and the faults that keep the others from running."""
    flows: dict[Subscription, skillpin.Flow] = {}
    faults: list[skillpin.Fault] = []
    for path in project.flows():
        try:
            flow = project.flow(path, check=False)
            if not flow.on:  # It may be the `on` that is broken, so its errors count.
                faults += [fault for fault in flow.faults if fault.severity == "error"]
                continue
            if not flow.on.event:
                continue
            subscription = Subscription(flow.name, flow.on.event)
            if subscription in flows:
                message = f'{flows[subscription].path} is also named "{flow.name}", and waits for the same event'
                faults.append(skillpin.Fault("duplicate-flow", message, "Give this one another `name`.", str(path)))
            else:
                flows[subscription] = project.flow(path)
        except skillpin.CheckError as error:
            faults += error.faults
    return flows, faults


async def run_event(project: skillpin.Project, flow: skillpin.Flow, body: bytes, place: str) -> skillpin.Run | None:
    """Run a flow for an event. Return the run, however it ended, or None if the event already has one.

    `InvalidEventError` says that the event is at fault. After any other error, it is worth another try.
    """
    assert flow.on
    event = read_event(body, place, flow.on.event)
    if flow.name in event["chain"]:
        ring = " -> ".join([*event["chain"], flow.name])
        raise InvalidEventError("ring", f"flows start each other in a ring: {ring}")
    run_id = Subscription(flow.name, flow.on.event).unique_name(event["id"])
    caller = {"via": "event", "event": {key: value for key, value in event.items() if key != "payload"}}
    try:
        return await project.run(flow, flow.on.inputs(dict(event)), id=run_id, caller=caller, only_new=True)
    except skillpin.RunError as error:
        return error.run
    except skillpin.CheckError as error:
        if error.faults[0].code in _ALREADY_RUN:
            return None
        if all(fault.code in _INPUT_FAULTS for fault in error.faults):
            raise InvalidEventError("bad-input", "; ".join(fault.message for fault in error.faults)) from None
        raise
