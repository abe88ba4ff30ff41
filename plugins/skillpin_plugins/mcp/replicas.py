"""Serves a client from before MCP 2026-07-28 whose session is on another replica."""

import json
import logging
import secrets
from functools import cache

from mcp import types
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_NOT_HERE = (
    "a reply to a form, or the cancel of a request, has come to another replica than the one with its MCP session. "
    "Have the proxy keep each Mcp-Session-Id on one replica"
)


class AnyReplica:
    """Begins each session's id with a mark of this server, and serves the requests of other servers' sessions too.

    Args:
        with_sessions: Serves new sessions, and this server's own.
        stateless: Serves one request by itself. It knows nothing of the client, and so shows it no form.
    """

    def __init__(self, with_sessions: ASGIApp, stateless: ASGIApp) -> None:
        self._with_sessions = with_sessions
        self._stateless = stateless
        self._mark = f"{secrets.token_hex(4)}-"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve a request."""
        headers = MutableHeaders(scope=scope)
        session_id = headers.get(MCP_SESSION_ID_HEADER)
        if session_id and not session_id.startswith(self._mark):
            await self._serve_foreign(scope, receive, send)
            return
        if session_id:
            headers[MCP_SESSION_ID_HEADER] = session_id.removeprefix(self._mark)

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                sent = MutableHeaders(scope=message)
                if MCP_SESSION_ID_HEADER in sent:
                    sent[MCP_SESSION_ID_HEADER] = self._mark + sent[MCP_SESSION_ID_HEADER]
            await send(message)

        await self._with_sessions(scope, receive, send_marked)

    async def _serve_foreign(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = await Request(scope, receive).body()
        if _needs_its_session(body):  # The SDK would accept it, and drop it.
            _warn_once()
            error = {"code": types.INVALID_REQUEST, "message": _NOT_HERE}
            await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 404)(scope, receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._stateless(scope, replay, send)


def _needs_its_session(body: bytes) -> bool:
    """Return whether a message refers to a request that is under way in its session."""
    try:
        message = json.loads(body)
    except (ValueError, RecursionError):
        return False
    return isinstance(message, dict) and message.get("method") in (None, "notifications/cancelled")


@cache
def _warn_once() -> None:
    logging.getLogger("skillpin.serve").warning("A message was refused: %s.", _NOT_HERE)
