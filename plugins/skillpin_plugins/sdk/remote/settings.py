"""The keys that every remote has in skillpin.yaml, as JSON Schemas."""

from typing import Any

from skillpin_plugins.sdk.durations import DURATION, UNIT

Json = dict[str, Any]

_PORT = "([0-5]?[0-9]{1,4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
_URL = rf"^[Hh][Tt][Tt][Pp][Ss]?://([^\s/?#]*@)?(\[[0-9a-fA-F:.]+\]|[^\s/?#:@\[\]]+)(:{_PORT})?([/?#]\S*)?$"
_NOT_ZERO = {"pattern": "[1-9]"}
_COUNT = {"type": "integer", "minimum": 1, "description": "A whole number from 1."}


def mapping(description: str, required: tuple[str, ...] = (), /, **properties: Json) -> Json:
    """Return the schema of an object with these keys. It may also have `x-` keys, which are ignored."""
    return {
        "type": "object",
        "description": description,
        "properties": properties,
        "required": list(required),
        "patternProperties": {"^x-": {}},
        "additionalProperties": False,
    }


def text(description: str, **more: Any) -> Json:
    """Return the schema of a text that is not empty."""
    return {"type": "string", "minLength": 1, "description": description, **more}


def texts(description: str) -> Json:
    """Return the schema of texts by name. Here an `x-` key counts, since many headers are named so."""
    value = {"type": ["string", "number", "boolean"], "description": "Text."}
    return {"type": ["object", "null"], "description": description, "additionalProperties": value}


_ABOUT_TIMEOUT = "The most time for one attempt, above zero, such as 30s or 1m30s."
_ABOUT_RATE = "The most calls that start in a length of time, such as 10/s, 100/m or 5/10s."
_RETRY = mapping(
    "Attempts in all, as a number or as {attempts: 3, backoff: 2s, max_backoff: 60s, on: [codes]}.",
    attempts=_COUNT,
    backoff=DURATION,
    max_backoff=DURATION,
    on={"type": ["array", "string"], "items": text("An error code."), "description": "The error codes to retry."},
)
SHARED = {
    "url": text("An address such as https://example.org:8443/api.", pattern=_URL),
    "headers": texts("Headers by name. Take a secret from the environment, as ${{ env.NAME }}."),
    "timeout": {
        **DURATION,
        "description": _ABOUT_TIMEOUT,
        "exclusiveMinimum": 0,
        "allOf": [{**_NOT_ZERO, "description": _ABOUT_TIMEOUT}],
    },
    "retry": {**_RETRY, "type": ["integer", "object"], "minimum": 1},
    "concurrency": {**_COUNT, "description": "How many calls at once, over all its skills."},
    "rate": text(_ABOUT_RATE, pattern=f"^[1-9][0-9]{{0,8}} ?/ ?([1-9][0-9]{{0,8}} ?)?{UNIT}$"),
}


def section(description: str, required: tuple[str, ...] = ("url",), /, **more: Json) -> Json:
    """Return the schema of a section of skillpin.yaml: remotes by name, each with the shared keys and `more`."""
    return {
        "type": ["object", "null"],
        "description": description,
        "patternProperties": {"^x-": {}},
        "additionalProperties": mapping(
            "How to reach it, such as {url: https://example.org}.", required, **SHARED, **more
        ),
    }
