"""The events that started no run, kept in the journal with the reason."""

from collections.abc import AsyncIterator
from contextlib import suppress

import skillpin
from skillpin_plugins.events.bus import Delivery
from skillpin_plugins.events.envelope import Json, UnfitError
from skillpin_plugins.events.triggers import Reader, run_for

_TOPIC = "set-aside"


def set_aside(project: skillpin.Project, reader: Reader, delivery: Delivery, error: UnfitError) -> None:
    entry = {
        "flow": reader.flow,
        "event_type": reader.event_type,
        "code": error.code,
        "reason": str(error),
        "place": delivery.place,
        # Escaped so, what was not UTF-8 is still no JSON.
        "body": delivery.body.decode(errors="backslashreplace"),
    }
    project.topics.append(_TOPIC, reader.named(delivery.place), entry)


def events_aside(project: skillpin.Project) -> list[Json]:
    """The oldest first, without those that have had their run since."""
    entries = ({"at": each["at"], **each["content"]} for each in project.topics.read(_TOPIC))
    return [entry for entry in entries if not _has_run(project, entry)]


async def try_again(project: skillpin.Project, flows: dict[Reader, skillpin.Flow]) -> AsyncIterator[skillpin.Run]:
    """The runs of those that fit their flows now, one at a time."""
    for entry in events_aside(project):
        if flow := flows.get(_reader(entry)):
            with suppress(UnfitError):
                if run := await run_for(project, flow, entry["body"].encode(), entry["place"]):
                    yield run


def _reader(entry: Json) -> Reader:
    return Reader(entry["flow"], entry["event_type"])


def _has_run(project: skillpin.Project, entry: Json) -> bool:
    try:
        project.get_run(_reader(entry).run_id(entry["body"].encode(), entry["place"]), whole=False)
    except (UnfitError, skillpin.CheckError):
        return False
    return True
