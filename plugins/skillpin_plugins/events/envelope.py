"""An event as it travels: `{id, event_type, payload, source_workflow, version, chain}`."""

import hashlib
import json
from typing import Any

import skillpin

Json = dict[str, Any]

_VERSION = "1.0"


class UnfitError(Exception):
    """Another delivery would not start a run either. The text says why."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def new_event(event_type: str, payload: Any, attempt: skillpin.Attempt) -> Json:
    """Every attempt of a step gives the same id."""
    flow, cause = attempt.run["flow"], attempt.caller["event"] if attempt.caller.get("via") == "event" else {}
    return {
        "id": digest(flow, attempt.idempotency_key),
        "event_type": event_type,
        "payload": payload,
        "source_workflow": flow,
        "version": _VERSION,
        "chain": [*cause.get("chain", ()), flow],
    }


def read_event(body: bytes, place: str, event_type: str) -> Json:
    """With all six fields, or `UnfitError`. `place` is where the broker has it, and serves if it has no id."""
    from pydantic_core import from_json

    try:
        given = from_json(body.decode("utf-8-sig"), allow_inf_nan=False)
    except ValueError as error:
        raise UnfitError("malformed", f"it is not JSON in UTF-8: {error}") from None
    if not isinstance(given, dict) or not given.keys() >= {"event_type", "payload"}:
        raise UnfitError("malformed", "it is not an object with `event_type` and `payload`")
    if given["event_type"] != event_type:
        raise UnfitError("malformed", f"it was published as {event_type}, but its `event_type` is another")
    name, source, chain = given.get("id"), given.get("source_workflow"), given.get("chain")
    if type(name) not in (str, int, type(None)):
        raise UnfitError("malformed", "its `id` is neither text nor an integer")
    if not isinstance(source, str | None):
        raise UnfitError("malformed", "its `source_workflow` is not text")
    if chain is not None and not (isinstance(chain, list) and all(isinstance(each, str) for each in chain)):
        raise UnfitError("malformed", "its `chain` is not a list of names")
    return {
        "id": place if name in (None, "") else str(name),
        "event_type": event_type,
        "payload": given["payload"],
        "source_workflow": source,
        "version": given.get("version"),
        "chain": chain or ([source] if source else []),
    }
