"""The kept connection to a server, which is made again when it has ended. All of this runs on one event loop."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import httpx2
from mcp import Client, types
from mcp.client.session import ClientSession
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

import skillpin
from skillpin_plugins.mcp.transports import Process, Web, note_refusals
from skillpin_plugins.sdk.remote.exchange import excerpt
from skillpin_plugins.sdk.remote.kind import Remote

T = TypeVar("T")
Asker = Callable[[types.ElicitRequestParams], Awaitable[types.ElicitResult | types.ErrorData]]

PATIENCE = 30.0  # For a server to start, and to list its tools; or its `timeout`, if that is longer.
_FRESH = 5.0  # How long a listing stands, or the failure to get one.
_MOST_PAGES = 1000


class Link:
    """One life of a connection. The SDK wants it opened and closed by one task, which is `task`."""

    def __init__(self, remote: Remote, root: Path) -> None:
        self.remote = remote
        self.ended = asyncio.Event()
        self.is_listed = False
        self._askers: list[Asker] = []
        self._way = Web(remote, self.ended) if remote.url else Process(remote, root, self.ended)
        self._session: ClientSession | None = None
        self._settled = asyncio.Event()
        self._cause = "it ended"
        self.task = asyncio.create_task(self._keep(), context=Context())

    async def _keep(self) -> None:
        refused = note_refusals()
        try:
            async with asyncio.timeout(patience(self.remote)) as limit, self._client() as client:
                limit.reschedule(None)
                self._session = client.session
                self._settled.set()
                await self.ended.wait()
        except Exception as error:
            self._cause = f"no answer in {patience(self.remote):g} s" if limit.expired() else _cause(error, refused)
        finally:
            self.ended.set()
            self._settled.set()

    def _client(self) -> Client:
        return Client(
            self._way.open(),
            client_info=types.Implementation(name="skillpin", version=version("skillpin")),
            message_handler=self._notice,
            elicitation_callback=self._elicit,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            validate_tool_results=False,  # The skill's own contract is what counts.
            cache=None,
        )

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.is_listed = False

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        """Before 2026-07-28 a question does not say which call it belongs to."""
        if len(self._askers) == 1:
            return await self._askers[0](params)
        message = f"skillpin cannot tell which call this question is for. Give {self.remote} `concurrency: 1`."
        return types.ErrorData(code=types.INVALID_REQUEST, message=message)

    async def send(self, request: Callable[[ClientSession], Awaitable[T]], asker: Asker | None) -> T:
        """Raises `SkillError`, or `SessionNotFoundError` if the server did not look at the request."""
        await self._settled.wait()
        if not self._session or self.ended.is_set():
            raise await self._lost(f"cannot connect to {self.remote}", "connection")
        refused = note_refusals()
        self._askers += [asker] if asker else []
        try:
            return await request(self._session)
        except SessionNotFoundError:
            self.ended.set()
            raise
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                self.ended.set()
                raise await self._lost(
                    f"cannot connect to {self.remote}", "connection", _cause(error, refused)
                ) from None
            raise await self._lost(f"lost {self.remote} during a call", "crashed", _cause(error, refused)) from None
        except MCPError as error:
            is_final = error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND) or any(
                each.is_client_error and each.status_code not in (408, 429) for each in refused
            )
            message = f"{self.remote} answered with an error: {_cause(error, refused)}"
            raise skillpin.SkillError(message, "remote-error", {"code": error.code}, retry=not is_final) from None
        except ValidationError as error:
            first = error.errors()[0]
            message = f"the reply of {self.remote} is not MCP: {'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise skillpin.SkillError(message, "remote-error") from None
        finally:
            if asker:
                self._askers.remove(asker)

    async def _lost(self, what: str, code: str, cause: str = "") -> skillpin.SkillError:
        if not self.remote.url:
            self.ended.set()
            await asyncio.wait([self.task])
        words = self._way.last_words()
        tail = f". Its stderr ends with:\n{words}" if words else ""
        return skillpin.SkillError(f"{what} ({self._way.address}): {cause or self._cause}{tail}", code)

    def close(self) -> None:
        if not self._settled.is_set() and not self.ended.is_set():
            self.task.cancel()
        self.ended.set()


class Connection:
    def __init__(self, remote: Remote, root: Path) -> None:
        self._remote = remote
        self._root = root
        self._links: list[Link] = []  # The last is in use. The others are closing.
        self._listing: asyncio.Task[dict[str, types.Tool] | skillpin.SkillError] | None = None
        self._listed_at = 0.0

    def _link(self) -> Link:
        if not self._links or self._links[-1].ended.is_set():
            self._links = [*(each for each in self._links if not each.task.done()), Link(self._remote, self._root)]
        return self._links[-1]

    async def send(self, request: Callable[[ClientSession], Awaitable[T]], asker: Asker | None = None) -> T:
        """Raises `SkillError`. It is sent again only to a server that had forgotten our session, and so ignored it."""
        for _ in range(2):
            with suppress(SessionNotFoundError):
                return await self._link().send(request, asker)
        raise skillpin.SkillError(f"{self._remote} forgets its sessions at once", "connection")

    async def tools(self) -> dict[str, types.Tool]:
        """By name. Raises `SkillError`."""
        if not self._listing or (self._listing.done() and not self._stands(self._listing.result())):
            self._listing = asyncio.create_task(self._list(), context=Context())
        tools = await asyncio.shield(self._listing)
        if isinstance(tools, skillpin.SkillError):
            raise skillpin.SkillError(tools.message, tools.code)
        return tools

    async def prepare(self) -> None:
        """Over HTTP some arguments also go in headers, and the SDK learns which from a listing."""
        if self._remote.url and not self._link().is_listed:
            with suppress(skillpin.SkillError):
                await self.tools()

    def _stands(self, listing: object) -> bool:
        link = self._links[-1]
        is_current = isinstance(listing, skillpin.SkillError) or (link.is_listed and not link.ended.is_set())
        return is_current and time.monotonic() < self._listed_at + _FRESH

    async def _list(self) -> dict[str, types.Tool] | skillpin.SkillError:
        try:
            return await self.send(self._read_pages)
        except skillpin.SkillError as error:
            return error
        finally:
            self._listed_at = time.monotonic()

    async def _read_pages(self, session: ClientSession) -> dict[str, types.Tool]:
        self._links[-1].is_listed = True  # Before asking, so that a change meanwhile is not missed.
        tools: dict[str, types.Tool] = {}
        cursors: list[str | None] = [None]
        why = f"it took over {patience(self._remote):g} s"
        with suppress(TimeoutError):
            async with asyncio.timeout(patience(self._remote)):
                while True:
                    page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursors[-1]))
                    tools |= {tool.name: tool for tool in page.tools}
                    if not page.next_cursor:
                        return tools
                    if page.next_cursor in cursors or len(cursors) == _MOST_PAGES:
                        why = (
                            "it repeats a cursor"
                            if page.next_cursor in cursors
                            else f"it has over {_MOST_PAGES:,} pages"
                        )
                        break
                    cursors.append(page.next_cursor)
        raise skillpin.SkillError(f"{self._remote} does not finish listing its tools: {why}", "remote-error")

    async def close(self) -> None:
        for link in self._links:
            link.close()
        await asyncio.gather(*(link.task for link in self._links), return_exceptions=True)


def patience(remote: Remote) -> float:
    return max(PATIENCE, remote.timeout or 0)


def _cause(error: BaseException, refused: list[httpx2.Response]) -> str:
    while inner := (error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None):
        error = inner
    if isinstance(error, ConnectionClosedError):
        error = error.__cause__ or error
    status = f"HTTP {refused[-1].status_code} {refused[-1].reason_phrase}" if refused else ""
    if isinstance(error, httpx2.HTTPStatusError):  # Its text holds the whole URL.
        return f"HTTP {error.response.status_code} {error.response.reason_phrase}"
    words = excerpt(str(error)) or type(error).__name__
    return f"{words} ({status})" if status else words
