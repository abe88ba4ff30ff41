"""The lasting connection to a server: a new session whenever the last has ended, and a cache of its tools."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from pathlib import Path
from typing import TypeVar

from mcp import types
from mcp.client.session import ClientSession
from mcp.shared.exceptions import SessionNotFoundError

import skillpin
from skillpin_plugins.mcp.oauth import AddSecret
from skillpin_plugins.mcp.session import QuestionHandler, Session, start_timeout
from skillpin_plugins.sdk.remote.exchange import excerpt
from skillpin_plugins.sdk.remote.kind import Remote

T = TypeVar("T")
Listing = dict[str, types.Tool] | skillpin.SkillError

_CACHE_SECONDS = 5.0  # For a listing, or the failure to get one.
_MAX_PAGES = 1000


class Connection:
    """The connection to one server, which is opened on first use. Use it on one event loop."""

    def __init__(self, remote: Remote, root: Path, add_secret: AddSecret) -> None:
        self._remote = remote
        self._root = root
        self._add_secret = add_secret
        self._sessions: list[Session] = []  # The last is in use. The others are closing.
        self._listing: asyncio.Task[Listing] | None = None
        self._listed_at = 0.0

    async def send(
        self, request: Callable[[ClientSession], Awaitable[T]], on_question: QuestionHandler | None = None
    ) -> T:
        """Make a request and return its result, or raise `SkillError`.

        It is sent a second time only to a server that had forgotten our session, and so ignored it.
        """
        for _ in range(2):
            try:
                return await self._session().send(request, on_question)
            except SessionNotFoundError as error:
                words = excerpt(error.message)
        raise skillpin.SkillError(f"{self._remote} forgets its sessions at once: {words}", "connection")

    async def tools(self) -> dict[str, types.Tool]:
        """Return the server's tools by name, or raise `SkillError`."""
        if not self._listing or (self._listing.done() and not self._is_fresh(self._listing.result())):
            self._listing = asyncio.create_task(self._list(), context=Context())
        listing = await asyncio.shield(self._listing)
        if isinstance(listing, skillpin.SkillError):
            raise skillpin.SkillError(listing.message, listing.code)
        return listing

    async def prepare(self) -> None:
        """List the tools before a call over HTTP. Some arguments also go in headers, and the SDK learns which so."""
        if self._remote.url and not self._session().is_listed:
            with suppress(skillpin.SkillError):
                await self.tools()

    async def close(self) -> None:
        """End the sessions, and wait for that."""
        for session in self._sessions:
            session.close()
        await asyncio.gather(*(session.task for session in self._sessions), return_exceptions=True)

    def _session(self) -> Session:
        """Return the session in use, or start a new one if it has ended."""
        if not self._sessions or not self._sessions[-1].is_usable:
            self._sessions = [session for session in self._sessions if not session.task.done()]
            self._sessions.append(Session(self._remote, self._root, self._add_secret))
        return self._sessions[-1]

    def _is_fresh(self, listing: Listing) -> bool:
        if time.monotonic() >= self._listed_at + _CACHE_SECONDS:
            return False
        session = self._sessions[-1]
        return isinstance(listing, skillpin.SkillError) or (session.is_listed and session.is_usable)

    async def _list(self) -> Listing:
        try:
            return await self.send(self._read_pages)
        except skillpin.SkillError as error:
            return error
        finally:
            self._listed_at = time.monotonic()

    async def _read_pages(self, session: ClientSession) -> dict[str, types.Tool]:
        self._sessions[-1].is_listed = True  # Before asking, so that a change meanwhile is not missed.
        tools: dict[str, types.Tool] = {}
        cursors: list[str | None] = [None]
        seconds = start_timeout(self._remote)
        try:
            async with asyncio.timeout(seconds):
                while True:
                    page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursors[-1]))
                    tools |= {tool.name: tool for tool in page.tools}
                    if not page.next_cursor:
                        return tools
                    if page.next_cursor in cursors:
                        cause = "it repeats a cursor"
                        break
                    if len(cursors) == _MAX_PAGES:
                        cause = f"it has over {_MAX_PAGES:,} pages"
                        break
                    cursors.append(page.next_cursor)
        except TimeoutError:
            cause = f"it took over {seconds:g} s"
        raise skillpin.SkillError(f"{self._remote} does not finish listing its tools: {cause}", "remote-error")
