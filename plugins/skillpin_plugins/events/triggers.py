"""The flows that wait for events, and the one run that an event gives each."""

import re
from dataclasses import dataclass

import skillpin
from skillpin_plugins.events.envelope import UnfitError, digest, read_event

_KNOWN = ("id-taken", "run-busy")
_MISFITS = ("bad-input", "missing-input", "unknown-input")


@dataclass(frozen=True)
class Reader:
    """A flow as the broker knows it. Each has its own place among the events, so none holds up another."""

    flow: str
    event_type: str

    @property
    def name(self) -> str:
        return self.named()

    def named(self, *more: str) -> str:
        """Fit for a consumer or a run. Only the digest tells two apart."""
        label = re.sub("[^A-Za-z0-9_]+", "-", self.flow).strip("-")[:60] or "flow"
        return f"{label}-{digest(self.flow, self.event_type, *more)}"

    def run_id(self, body: bytes, place: str) -> str:
        return self.named(read_event(body, place, self.event_type)["id"])


def waiting_flows(project: skillpin.Project) -> tuple[dict[Reader, skillpin.Flow], list[skillpin.Fault]]:
    """Those with `on` that can run, and what keeps the others from it."""
    found: dict[Reader, skillpin.Flow] = {}
    faults: list[skillpin.Fault] = []
    for path in project.flows():
        try:
            flow = project.flow(path, check=False)
            if not flow.on:
                faults += [fault for fault in flow.faults if fault.severity == "error"]  # It may be in its `on`.
            elif twin := found.get(reader := Reader(flow.name, flow.on.event)):
                message = f'{twin.path} is also named "{flow.name}", and waits for the same event'
                faults.append(skillpin.Fault("duplicate-flow", message, "Give this one another `name`.", str(path)))
            else:
                found[reader] = project.flow(path)
        except skillpin.CheckError as error:
            faults += error.faults
    return found, faults


async def run_for(project: skillpin.Project, flow: skillpin.Flow, body: bytes, place: str) -> skillpin.Run | None:
    """The run, however it ended, or None if the event already has one.

    `UnfitError` says that the event is at fault. After any other error, it is worth another try.
    """
    assert flow.on
    event = read_event(body, place, flow.on.event)
    if flow.name in event["chain"]:
        raise UnfitError("ring", f"flows start each other in a ring: {' -> '.join([*event['chain'], flow.name])}")
    run_id = Reader(flow.name, flow.on.event).named(event["id"])
    caller = {"via": "event", "event": {key: value for key, value in event.items() if key != "payload"}}
    try:
        return await project.run(flow, flow.on.inputs(event), id=run_id, caller=caller, only_new=True)
    except skillpin.RunError as error:
        return error.run
    except skillpin.CheckError as error:
        if error.faults[0].code in _KNOWN:
            return None
        if all(fault.code in _MISFITS for fault in error.faults):
            raise UnfitError("bad-input", "; ".join(fault.message for fault in error.faults)) from None
        raise
