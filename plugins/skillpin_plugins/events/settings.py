"""The section `events` of skillpin.yaml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Self
from urllib.parse import unquote

import skillpin
from skillpin_plugins.sdk.remote.settings import mapping, text

DEFAULT_CONCURRENCY = 16
SECTION = {
    **mapping(
        "How events travel, as {url: nats://host:4222}. Without a `url` they pass through the journal.",
        # It has no pattern, since a fault of that would show the value, and so the password.
        url={"type": ["string", "null"], "description": "nats://host:4222 or kafka://host:9092."},
        prefix=text("What comes before the type in a subject or topic, such as shop.", pattern="^[A-Za-z0-9_-]{1,40}$"),
        tls={"type": "boolean", "description": "true: reach the broker over TLS."},
        sasl={"enum": ["plain", "scram-sha-256", "scram-sha-512"], "description": "How Kafka takes the password."},
        concurrency={"type": "integer", "minimum": 1, "description": "Runs of one flow at once, in each worker."},
    ),
    "type": ["object", "null"],
}
_SERVER = r"(?:\[[0-9a-f:.]+\]|[\w.-]+)(?::[0-9]{1,5})?"
_URL = rf"(nats|kafka)://(?:([^:]*)(?::(.*))?@)?({_SERVER}(?:,{_SERVER})*)/?"
_CLIENT_LIBRARIES = {"nats": "nats", "kafka": "aiokafka"}


@dataclass(frozen=True)
class Broker:
    """How to reach a broker.

    The credentials are kept apart from the `servers`, so that no library has a URL with them to log.
    """

    scheme: str
    servers: list[str]
    user: str = field(repr=False)
    password: str = field(repr=False)
    prefix: str
    tls: bool
    sasl: str
    retention: float | None

    def __str__(self) -> str:
        return f"{self.scheme}://{','.join(self.servers)}"

    def topic(self, event_type: str) -> str:
        """Return the subject or the topic of a type of event."""
        return f"{self.prefix}.{event_type}"

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self | None:
        """Return the broker that skillpin.yaml names, or None. Raise `CheckError` if it cannot be used."""
        section = settings.get("events") or {}
        if not section.get("url"):
            return None
        found = re.fullmatch(_URL, section["url"].strip(), re.IGNORECASE)
        if not found:
            hint = "Write nats://host:4222 or kafka://host:9092, with user:password@ before the host if need be."
            message = "`events.url` in skillpin.yaml is not the address of a broker"
            raise skillpin.CheckError(skillpin.Fault("bad-value", message, hint))
        scheme, user, password, servers = found.groups("")
        if not all(map(find_spec, ("faststream", _CLIENT_LIBRARIES[scheme.lower()]))):
            hint = "pip install 'skillpin[events]'"
            raise skillpin.CheckError(skillpin.Fault("missing-extra", "a broker for events needs an extra", hint))
        return cls(
            scheme=scheme.lower(),
            servers=servers.split(","),
            user=unquote(user),
            password=unquote(password),
            prefix=section.get("prefix", "skillpin"),
            tls=section.get("tls", False),
            sasl=section.get("sasl", "plain"),
            retention=skillpin.parse_duration(settings.get("retention", "")),
        )
