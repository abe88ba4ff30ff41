"""The way to a remote agent: its card, and connections that keep its credentials to its own origin."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import cache

import httpx
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.types import AgentCard, AgentSkill
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from google.protobuf.json_format import ParseError

import skillpin
from skillpin_plugins.a2a.extension import OLD_CARD_PATH, URI
from skillpin_plugins.sdk.remote.exchange import excerpt
from skillpin_plugins.sdk.remote.kind import Remote
from skillpin_plugins.sdk.remote.settings import Json

_PATIENCE = 10  # For a connection, and for a card. A task may take as long as its step allows.
_LARGEST_CARD = 16 * 1024 * 1024
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
_REFUSALS = (errors.InvalidParamsError, errors.ContentTypeNotSupportedError, errors.VersionNotSupportedError)


@dataclass(frozen=True)
class Card:
    """`contracts` are those of skillpin's extension, by skill; None if the card does not have it."""

    plain: AgentCard
    contracts: dict[str, Json] | None

    def skill(self, name: str) -> AgentSkill | None:
        return next((skill for skill in self.plain.skills if skill.id == name), None)

    def allows(self, name: str, side: str, word: str) -> bool:
        """Whether a skill's media types for that side, "input" or "output", have `word` in them or leave it open."""
        modes = getattr(self.skill(name), f"{side}_modes", ()) or getattr(self.plain, f"default_{side}_modes")
        return not modes or any(word in mode.lower() or mode == "*/*" for mode in modes)


class Agent:
    """For any thread and event loop. Whatever goes wrong is raised as `SkillError`."""

    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self._card: Card | None = None
        self._fetching: dict[asyncio.AbstractEventLoop, asyncio.Task[Card]] = {}

    async def card(self, is_fresh: bool = False) -> Card:
        if self._card and not is_fresh:
            return self._card
        if (loop := asyncio.get_running_loop()) not in self._fetching:
            self._fetching[loop] = loop.create_task(self._fetch())
            self._fetching[loop].add_done_callback(lambda _: self._fetching.pop(loop))
        self._card = await asyncio.shield(self._fetching[loop])
        return self._card

    def elsewhere(self, card: Card) -> str | None:
        """The origin at which the card says to call, if that is not the agent's own."""
        origins = [_origin(each.url) for each in card.plain.supported_interfaces]
        return origins[0] if origins and _origin(self.remote.url) not in origins else None

    @asynccontextmanager
    async def connect(self, streaming: bool = True) -> AsyncIterator[Client]:
        card = await self.card()
        with self._translating():
            async with self._http() as http:
                config = ClientConfig(streaming=streaming, httpx_client=http, supported_protocol_bindings=_BINDINGS)
                yield ClientFactory(config).create(card.plain)

    def _http(self) -> httpx.AsyncClient:
        url = httpx.URL(self.remote.url)

        async def keep_secrets(request: httpx.Request) -> None:
            if _origin(request.url) != _origin(url):
                for name in ("authorization", *self.remote.headers):
                    request.headers.pop(name, None)

        return httpx.AsyncClient(
            auth=(url.username, url.password) if url.userinfo else None,
            headers=self.remote.headers,
            timeout=httpx.Timeout(None, connect=_PATIENCE),
            follow_redirects=True,
            event_hooks={"request": [keep_secrets]},
            verify=_trust(),
        )

    async def _fetch(self) -> Card:
        with self._translating():
            async with asyncio.timeout(_PATIENCE), self._http() as http:
                document = json.loads(await self._card_text(http))
            contracts, plain = _take_contracts(document), parse_agent_card(document)
            usable = [each for each in plain.supported_interfaces if each.protocol_binding in _BINDINGS]
            own = [each for each in usable if _origin(each.url) == _origin(self.remote.url)]
            if not usable:
                raise ValueError("its card names no address for JSON-RPC or HTTP+JSON")
            chosen = AgentCard(supported_interfaces=own or usable)
            plain.ClearField("supported_interfaces")
            plain.MergeFrom(chosen)
            return Card(plain, contracts)

    async def _card_text(self, http: httpx.AsyncClient) -> bytearray:
        """`url` may be that of the card, of the agent, or of its endpoint."""
        url = httpx.URL(self.remote.url)
        folders, files = (url.path.rstrip("/"), ""), (AGENT_CARD_WELL_KNOWN_PATH, OLD_CARD_PATH)
        paths = [url.path] if url.path.endswith(".json") else [folder + file for folder in folders for file in files]
        for path in dict.fromkeys(paths):
            async with http.stream("GET", url.copy_with(path=path)) as response:
                if response.status_code != httpx.codes.NOT_FOUND:
                    text = bytearray()
                    async for chunk in response.raise_for_status().aiter_bytes():
                        text += chunk
                        if len(text) > _LARGEST_CARD:
                            raise ValueError(f"its card is over {_LARGEST_CARD >> 20} MB")
                    return text
        raise ValueError("there is no agent card at that address")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        """The libraries' own messages hold whole addresses, which may have keys in them."""
        try:
            yield
        except (errors.A2AError, httpx.HTTPError, httpx.InvalidURL, ParseError, ValueError, TimeoutError) as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> skillpin.SkillError:
        who, cause = f"{self.remote} at {self.remote.origin}", error.__cause__
        cause = cause if isinstance(cause, httpx.HTTPError) and not isinstance(error, httpx.HTTPError) else error
        if isinstance(cause, httpx.HTTPStatusError):
            status = cause.response.status_code
            is_denied, origin = status in (401, 403), _origin(cause.request.url)
            hint = ". Check its `headers` in skillpin.yaml" if is_denied else ""
            if is_denied and origin != _origin(self.remote.url):
                hint = f". That came from {origin}, which gets no `headers` unless it is the agent's `url`"
            message, is_passing = f"{who} answered HTTP {status}{hint}", status in (408, 429) or status >= 500
            return skillpin.SkillError(message, f"http-{status}", {"status": status}, retry=is_passing)
        if isinstance(cause, httpx.RequestError | TimeoutError):
            self._card = None  # It may have moved.
            return skillpin.SkillError(f"cannot reach {who}: {str(cause) or 'it did not answer'}", "connection")
        if isinstance(error, errors.A2AError):
            is_ours = self._card and self._card.contracts is not None and isinstance(error.data, dict)
            code = str((error.data or {}).get("code", "remote-error")) if is_ours else "remote-error"
            message = f"{self.remote} refused: {excerpt(str(error), 4000)}"
            return skillpin.SkillError(message, code, retry=not isinstance(error, _REFUSALS))
        return skillpin.SkillError(f"{who} does not speak A2A: {excerpt(str(error))}", "remote-error")


def _origin(address: httpx.URL | str) -> str:
    url = httpx.URL(address)
    return f"{url.scheme}://{url.netloc.decode()}"


def _take_contracts(document: Json) -> dict[str, Json] | None:
    """Out of the card, before protobuf can spoil them."""
    try:
        ours = next(each for each in document["capabilities"]["extensions"] if each["uri"] == URI)
        return {
            name: {**each, "inputs": dict(each["inputs"]), "outputs": dict(each["outputs"])}
            for name, each in ours.pop("params")["skills"].items()
        }
    except (StopIteration, LookupError, TypeError, AttributeError):
        return None


@cache
def _trust() -> ssl.SSLContext:
    """Reading the certificates would cost each call more than the call does."""
    return httpx.create_ssl_context()
