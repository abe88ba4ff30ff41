"""Makes and reads the JSON in which an event travels."""

import hashlib
import json
from typing import Any, TypedDict

import skillpin

_VERSION = "1.0"


class Envelope(TypedDict):
    """An event. `source_workflow` is the flow that emitted it, and `chain` all the flows whose events led to it."""

    id: str
    event_type: str
    payload: Any
    source_workflow: str | None
    version: Any
    chain: list[str]


class InvalidEventError(Exception):
    """The event itself is at fault, so another delivery would not start a run either. The text says why."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def digest(*parts: object) -> str:
    """Return a short hash of JSON values. Stored ids are made of it, so it must not change."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def new_event(event_type: str, payload: Any, attempt: skillpin.Attempt) -> Envelope:
    """Return the event that a step emits. Every attempt of the step gives the same id."""
    flow = attempt.run["flow"]
    cause = attempt.caller["event"] if attempt.caller.get("via") == "event" else {}
    return {
        "id": digest(flow, attempt.idempotency_key),
        "event_type": event_type,
        "payload": payload,
        "source_workflow": flow,
        "version": _VERSION,
        "chain": [*cause.get("chain", ()), flow],
    }


def read_event(body: bytes, place: str, event_type: str) -> Envelope:
    """Return the event in a message, with all its fields, or raise `InvalidEventError`.

    `place` is where the broker has the message. It is the id of an event that has none.
    """
    from pydantic_core import from_json

    try:
        given = from_json(body.decode("utf-8-sig"), allow_inf_nan=False)
    except ValueError as error:
        raise InvalidEventError("malformed", f"it is not JSON in UTF-8: {error}") from None
    if not isinstance(given, dict) or not given.keys() >= {"event_type", "payload"}:
        raise InvalidEventError("malformed", "it is not an object with `event_type` and `payload`")
    if given["event_type"] != event_type:
        raise InvalidEventError("malformed", f"it was published as {event_type}, but its `event_type` is another")

    event_id = given.get("id")
    if type(event_id) not in (str, int, type(None)):  # Not isinstance, to which a boolean is an integer.
        raise InvalidEventError("malformed", "its `id` is neither text nor an integer")
    source = given.get("source_workflow")
    if not isinstance(source, str | None):
        raise InvalidEventError("malformed", "its `source_workflow` is not text")
    chain = given.get("chain")
    if chain is not None and not (isinstance(chain, list) and all(isinstance(name, str) for name in chain)):
        raise InvalidEventError("malformed", "its `chain` is not a list of names")
    if not chain:
        chain = [source] if source else []
    return {
        "id": place if event_id in (None, "") else str(event_id),
        "event_type": event_type,
        "payload": given["payload"],
        "source_workflow": source,
        "version": given.get("version"),
        "chain": chain,
    }
