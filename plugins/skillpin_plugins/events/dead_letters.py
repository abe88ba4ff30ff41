"""Dead letters: the events that started no run, kept in the journal with the reason. Users see them as "set aside"."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NotRequired, TypedDict, cast

import skillpin
from skillpin_plugins.events.bus import Delivery
from skillpin_plugins.events.envelope import InvalidEventError
from skillpin_plugins.events.triggers import Subscription, run_event

_TOPIC = "set-aside"


class DeadLetter(TypedDict):
    """An event that a flow could not take. The journal adds `at`, the time when it was set aside."""

    at: NotRequired[str]
    flow: str
    event_type: str
    code: str
    reason: str
    place: str
    body: str


def add_dead_letter(
    project: skillpin.Project, subscription: Subscription, delivery: Delivery, error: InvalidEventError
) -> None:
    """Store an event that cannot start a run. A second delivery of it adds nothing."""
    letter: DeadLetter = {
        "flow": subscription.flow,
        "event_type": subscription.event_type,
        "code": error.code,
        "reason": str(error),
        "place": delivery.place,
        # With these escapes, a body that was not UTF-8 is still not JSON when it is retried.
        "body": delivery.body.decode(errors="backslashreplace"),
    }
    project.topics.append(_TOPIC, subscription.unique_name(delivery.place), letter)


def list_dead_letters(project: skillpin.Project) -> list[DeadLetter]:
    """Return the dead letters that have had no run since, the oldest first."""
    letters = [cast(DeadLetter, {"at": entry["at"], **entry["content"]}) for entry in project.topics.read(_TOPIC)]
    return [letter for letter in letters if not _has_run(project, letter)]


async def retry_dead_letters(
    project: skillpin.Project, flows: dict[Subscription, skillpin.Flow]
) -> AsyncIterator[skillpin.Run]:
    """Run the dead letters that fit their flows now, one at a time, and yield each run."""
    for letter in await asyncio.to_thread(list_dead_letters, project):
        flow = flows.get(_subscription(letter))
        if not flow:
            continue
        with suppress(InvalidEventError):
            run = await run_event(project, flow, letter["body"].encode(), letter["place"])
            if run:
                yield run


def _subscription(letter: DeadLetter) -> Subscription:
    return Subscription(letter["flow"], letter["event_type"])


def _has_run(project: skillpin.Project, letter: DeadLetter) -> bool:
    try:
        run_id = _subscription(letter).run_id(letter["body"].encode(), letter["place"])
        project.get_run(run_id, whole=False)
    except (InvalidEventError, skillpin.CheckError):
        return False
    return True
