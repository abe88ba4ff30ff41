"""Connects to a remote agent: fetches its card, and keeps its credentials to its own origin."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Literal

import httpx
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.types import AgentCard, AgentSkill
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from google.protobuf.json_format import ParseError

import skillpin
from skillpin_plugins.a2a.extension import OLD_CARD_PATH, URI, Contract
from skillpin_plugins.sdk.proxies import PROXY_STATUSES, SOCKSError, check_proxies, proxy_note
from skillpin_plugins.sdk.remote.exchange import excerpt
from skillpin_plugins.sdk.remote.kind import Remote
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.remote.statuses import parse_retry_after, status_error

Side = Literal["input", "output"]

_CHUNK_BYTES = 1024 * 1024
_CONNECT_TIMEOUT = 10  # Also for a card. A task may take as long as its step allows.
_MAX_CARD_BYTES = 16 * 1024 * 1024
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
_LIBRARY_ERRORS = (errors.A2AError, httpx.HTTPError, httpx.InvalidURL, SOCKSError, ParseError, ValueError, TimeoutError)
_FINAL_ERRORS = (errors.InvalidParamsError, errors.ContentTypeNotSupportedError, errors.VersionNotSupportedError)


@dataclass(frozen=True)
class Card:
    """An agent's card.

    Attributes:
        standard: The card as A2A defines it.
        contracts: What skillpin's extension says of each skill, or None if the card does not have the extension.
        project: A skillpin's name in a chain, if its card gives that.
        calling_skills: The skills that the card declares to call other agents.
    """

    standard: AgentCard
    contracts: dict[str, Contract] | None
    project: str | None = None
    calling_skills: frozenset[str] = frozenset()

    def skill(self, name: str) -> AgentSkill | None:
        """Return the skill with that id, if the card lists it."""
        return next((skill for skill in self.standard.skills if skill.id == name), None)

    def contract(self, name: str) -> Contract | None:
        """Return the contract of a skill, if the card has it."""
        return (self.contracts or {}).get(name)

    def allows(self, name: str, side: Side, word: str) -> bool:
        """Return whether a skill's media types for that side have `word` in them, or leave it open."""
        modes = self._modes(name, side)
        return not modes or any(word in mode or mode == "*/*" for mode in modes)

    def allows_files(self, name: str, side: Side) -> bool:
        """Return whether a skill's media types for that side have one that is neither text nor JSON."""
        modes = [mode for mode in self._modes(name, side) if "/" in mode or mode == "file"]
        return any(not mode.startswith("text/") and "json" not in mode for mode in modes)

    def _modes(self, name: str, side: Side) -> list[str]:
        modes = getattr(self.skill(name), f"{side}_modes", ()) or getattr(self.standard, f"default_{side}_modes")
        return [mode.lower() for mode in modes]


class Agent:
    """A remote agent, for any thread and event loop. Whatever goes wrong is raised as `SkillError`."""

    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self._card: Card | None = None
        self._fetches: dict[asyncio.AbstractEventLoop, asyncio.Task[Card]] = {}  # Callers on one loop share a fetch.

    async def card(self, *, refresh: bool = False) -> Card:
        """Return the agent's card, from the cache unless `refresh`."""
        if self._card and not refresh:
            return self._card
        loop = asyncio.get_running_loop()
        if loop not in self._fetches:
            self._fetches[loop] = loop.create_task(self._fetch_card())
            self._fetches[loop].add_done_callback(lambda _: self._fetches.pop(loop))
        self._card = await asyncio.shield(self._fetches[loop])
        return self._card

    def other_origin(self, card: Card) -> str | None:
        """Return the origin at which the card says to call, if that is not the agent's own."""
        origins = [_origin(interface.url) for interface in card.standard.supported_interfaces]
        return origins[0] if origins and _origin(self.remote.url) not in origins else None

    @asynccontextmanager
    async def connect(self, *, streaming: bool = True) -> AsyncIterator[Client]:
        """Give a client of the SDK. Its errors in the block become `SkillError`."""
        card = await self.card()
        with self._as_skill_errors():
            async with self._http_client() as http:
                config = ClientConfig(streaming=streaming, httpx_client=http, supported_protocol_bindings=_BINDINGS)
                yield ClientFactory(config).create(card.standard)

    async def upload(self, file: skillpin.File, key: str) -> str:
        """Stream a file to another skillpin, and return the link by which a message can name it."""
        url = httpx.URL((await self.card()).standard.supported_interfaces[0].url).join("files")
        headers = {"Content-Type": file.media_type, "Content-Length": str(file.size), "Idempotency-Key": key}
        with self._as_skill_errors():
            async with self._http_client() as http:
                response = await http.post(url, params={"name": file.name}, headers=headers, content=_chunks(file))
            match response.raise_for_status().json():
                case {"uri": str(link)}:
                    return link
            raise ValueError("its reply to an upload has no link")

    async def ask_for_ring(self, search: Json) -> bytearray:
        """Send another skillpin a search for a ring, and return the body of its reply."""
        address = (await self.card()).standard.supported_interfaces[0].url
        with self._as_skill_errors():
            url = httpx.URL(address).join("a2a/ring")
            async with self._http_client() as http, http.stream("POST", url, json=search) as response:
                return await _read_body(response, "reply")

    async def download(self, url: str, name: str, media_type: str | None) -> skillpin.File:
        """Stream the file at an address that the agent has given. That and each redirect must be at a known origin."""
        interfaces = (await self.card()).standard.supported_interfaces
        known = [self.remote.url, *(each.url for each in interfaces), *self.remote.settings.get("file_origins", ())]

        async def refuse_other_origins(request: httpx.Request) -> None:
            if _origin(request.url) not in map(_origin, known):
                message = f"{self.remote} gave a file at {_origin(request.url)}, which is not fetched"
                remedy = "If you trust that address, add it to the agent's `file_origins` in skillpin.yaml"
                raise skillpin.SkillError(f"{message}. {remedy}", "other-origin", retry=False)

        with self._as_skill_errors():
            async with self._http_client() as http:
                http.event_hooks["request"].append(refuse_other_origins)
                async with http.stream("GET", url) as response:
                    size = int(response.raise_for_status().headers.get("content-length", 0))
                    with skillpin.File.writer(name=name, media_type=media_type, size=size) as writer:
                        async for chunk in response.aiter_bytes(_CHUNK_BYTES):
                            await asyncio.to_thread(writer.write, chunk)
        return writer.file

    def _http_client(self) -> httpx.AsyncClient:
        check_proxies()
        url = httpx.URL(self.remote.url)

        async def drop_foreign_credentials(request: httpx.Request) -> None:
            if _origin(request.url) != _origin(url):
                for name in ("authorization", *self.remote.headers):
                    request.headers.pop(name, None)

        return httpx.AsyncClient(
            auth=(url.username, url.password) if url.userinfo else None,
            headers=self.remote.headers,
            timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT),
            follow_redirects=True,
            event_hooks={"request": [drop_foreign_credentials]},
            verify=_ssl_context(),
        )

    async def _fetch_card(self) -> Card:
        """Fetch the card. Of its addresses keep those that we can call: the agent's own, if there are any."""
        with self._as_skill_errors():
            async with asyncio.timeout(_CONNECT_TIMEOUT), self._http_client() as http:
                document = json.loads(await self._download_card(http))
            project, calling_skills = _read_calls(document)
            contracts = _pop_contracts(document)
            card = parse_agent_card(document)
            usable = [interface for interface in card.supported_interfaces if interface.protocol_binding in _BINDINGS]
            own = [interface for interface in usable if _origin(interface.url) == _origin(self.remote.url)]
            if not usable:
                raise ValueError("its card names no address for JSON-RPC or HTTP+JSON")
            chosen = AgentCard(supported_interfaces=own or usable)
            card.ClearField("supported_interfaces")
            card.MergeFrom(chosen)
            return Card(card, contracts, project, calling_skills)

    async def _download_card(self, http: httpx.AsyncClient) -> bytearray:
        url = httpx.URL(self.remote.url)
        for path in _card_paths(url):
            async with http.stream("GET", url.copy_with(path=path)) as response:
                if response.status_code == httpx.codes.NOT_FOUND:
                    continue
                return await _read_body(response, "card")
        raise ValueError("there is no agent card at that address")

    @contextmanager
    def _as_skill_errors(self) -> Iterator[None]:
        """Replace the libraries' errors, whose messages hold whole addresses, which may have keys in them."""
        try:
            yield
        except _LIBRARY_ERRORS as error:
            raise self._skill_error(error) from None

    def _skill_error(self, error: Exception) -> skillpin.SkillError:
        who = f"{self.remote} at {self.remote.origin}"
        cause = error
        if isinstance(error.__cause__, httpx.HTTPError) and not isinstance(error, httpx.HTTPError):
            cause = error.__cause__  # The SDK has wrapped it.
        if isinstance(cause, httpx.HTTPStatusError):
            return self._status_error(who, cause)
        if isinstance(cause, httpx.RequestError | SOCKSError | TimeoutError):
            self._card = None  # The agent may have moved.
            message = f"cannot reach {who}: {str(cause) or 'it did not answer'}"
            return skillpin.SkillError(message + proxy_note(self.remote.url), "connection")
        if isinstance(error, errors.A2AError):
            code = "remote-error"
            is_skillpin = self._card is not None and self._card.contracts is not None
            if is_skillpin and isinstance(error.data, dict):
                code = str(error.data.get("code", code))
            message = f"{self.remote} refused: {excerpt(str(error), 4000)}"
            return skillpin.SkillError(message, code, retry=not isinstance(error, _FINAL_ERRORS))
        return skillpin.SkillError(f"{who} does not speak A2A: {excerpt(str(error))}", "remote-error")

    def _status_error(self, who: str, error: httpx.HTTPStatusError) -> skillpin.SkillError:
        status = error.response.status_code
        message = f"{who} answered HTTP {status}"
        if status in (401, 403):
            origin = _origin(error.request.url)
            if origin == _origin(self.remote.url):
                message += ". Check its `headers` in skillpin.yaml"
            else:
                message += f". That came from {origin}, which gets no `headers` unless it is the agent's `url`"
        if status in PROXY_STATUSES:
            message += proxy_note(str(error.request.url))
        return status_error(message, status, error.response.headers.get("Retry-After", ""))


def asked_wait(error: errors.A2AError) -> float:
    """Return the seconds of `Retry-After` in the HTTP reply that caused an error of the SDK, or 0."""
    if not isinstance(error.__cause__, httpx.HTTPStatusError):
        return 0
    return parse_retry_after(error.__cause__.response.headers.get("Retry-After", ""))


async def _read_body(response: httpx.Response, what: str) -> bytearray:
    content = bytearray()
    async for chunk in response.raise_for_status().aiter_bytes():
        content += chunk
        if len(content) > _MAX_CARD_BYTES:
            raise ValueError(f"its {what} is over {_MAX_CARD_BYTES >> 20} MB")
    return content


async def _chunks(file: skillpin.File) -> AsyncIterator[bytes]:
    with await asyncio.to_thread(file.open) as stream:
        while chunk := await asyncio.to_thread(stream.read, _CHUNK_BYTES):
            yield chunk


def _card_paths(url: httpx.URL) -> list[str]:
    """Return where the card may be. `url` may be that of the card, of the agent, or of its endpoint."""
    if url.path.endswith(".json"):
        return [url.path]
    folders = dict.fromkeys([url.path.rstrip("/"), ""])
    return [folder + file for folder in folders for file in (AGENT_CARD_WELL_KNOWN_PATH, OLD_CARD_PATH)]


def _origin(address: httpx.URL | str) -> str:
    url = httpx.URL(address)
    return f"{url.scheme}://{url.netloc.decode()}"


def _our_extension(document: Json) -> Json:
    extensions: list[Json] = document["capabilities"]["extensions"]
    return next(extension for extension in extensions if extension["uri"] == URI)


def _read_calls(document: Json) -> tuple[str | None, frozenset[str]]:
    """Return a skillpin's name in a chain, and its skills that call other agents. Other cards have neither."""
    try:
        params = _our_extension(document)["params"]
        return str(params["project"]), frozenset(params["calls"])
    except (StopIteration, LookupError, TypeError):
        return None, frozenset()


def _pop_contracts(document: Json) -> dict[str, Contract] | None:
    """Take skillpin's contracts out of a card, before protobuf shuffles their keys and makes floats of integers."""
    try:
        contracts: dict[str, Contract] = _our_extension(document).pop("params")["skills"]
        for contract in contracts.values():  # This raises if a contract lacks a schema.
            contract["inputs"] = dict(contract["inputs"])
            contract["outputs"] = dict(contract["outputs"])
        return contracts
    except (StopIteration, LookupError, TypeError, AttributeError):
        return None


@cache
def _ssl_context() -> ssl.SSLContext:
    """Return the one SSL context. Reading the certificates would cost each call more than the call does."""
    return httpx.create_ssl_context()
