"""The kind `http`. The HTTP library is imported at the first call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import skillpin
from skillpin_plugins.http.spec import HTTP_OPTIONS, HTTP_SCHEMA
from skillpin_plugins.sdk import tracing
from skillpin_plugins.sdk.remote.background import Background
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.kind import Remote, RemoteKind
from skillpin_plugins.sdk.remote.settings import Json

if TYPE_CHECKING:
    from skillpin_plugins.http.client import Client
    from skillpin_plugins.http.endpoint import Endpoint

_DEFAULT_TIMEOUT = 60
_DEFAULT_TIMEOUT_WITH_FILES = 3600


class HttpKind(RemoteKind):
    """Skills that make one request to an HTTP service. All runs share one pool of connections."""

    key = "http"
    options: ClassVar[dict[str, Json]] = HTTP_OPTIONS
    schema = HTTP_SCHEMA

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._client: Client | None = None  # Used only on the background thread.
        self._background = Background(self._disconnect)

    def effects(self, skill: skillpin.Skill) -> skillpin.Effects:
        """Return `reads` for GET and HEAD, and `writes` for any other method."""
        return "reads" if skill.spec.get("method", "GET").upper() in ("GET", "HEAD") else "writes"

    def implement(self, skill: skillpin.Skill, remote: Remote) -> skillpin.Implementation:
        """Return how to make the skill's request."""
        from skillpin_plugins.http.endpoint import Endpoint

        endpoint = Endpoint(Exchange(skill, remote))

        async def call(inputs: Json, attempt: skillpin.Attempt) -> Json:
            return await self._background.run(self._call(endpoint, inputs, attempt))

        # A connection that is lost during a call is raised as `crashed`, since `at_most_once` must know that the call
        # may have taken effect. The skill's author sees it under the same code as one that could not be made.
        connection_code = endpoint.errors.get("connection", "connection")
        codes = {
            "timeout": endpoint.errors.get("timeout", "timeout"),
            "connection": connection_code,
            "crashed": connection_code,
        }
        has_files = skill.inputs.has_files or skill.outputs.has_files
        timeout = remote.timeout or (_DEFAULT_TIMEOUT_WITH_FILES if has_files else _DEFAULT_TIMEOUT)
        return remote.implementation(call, timeout=timeout, codes=codes)

    def close(self) -> None:
        """Close the connections."""
        self._background.close()

    async def _call(self, endpoint: Endpoint, inputs: Json, attempt: skillpin.Attempt) -> Json:
        from skillpin_plugins.http.client import Client

        self._client = self._client or Client()
        return await self._client.call(endpoint, inputs, attempt.idempotency_key, tracing.carrier_of(attempt))

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()
