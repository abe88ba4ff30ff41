"""Stands before every route: Host, Origin, the bearer token and the size of a body."""

import hmac
import ipaddress
from collections.abc import Callable, Iterable
from enum import Enum
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 4 * 1024 * 1024
_MOST_BYTES_OF_A_STRANGER = 16 * 1024  # Enough to sign in with any token that fits in a header.
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Admitted(Enum):
    """Who is let in. The value is the size of the largest body that they may send."""

    MEMBER = MOST_BYTES
    STRANGER = _MOST_BYTES_OF_A_STRANGER


# Given a request without the token, and its refusal: as whom to let it in, or else the reply.
Doorkeeper = Callable[[HTTPConnection, Response], Response | Admitted]


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or bool((address := _address(host)) and address.is_loopback)


class Guard:
    """`host` is the one that is listened on, and `names` are others by which the server is reached."""

    def __init__(
        self, app: ASGIApp, host: str, names: Iterable[str], token: str | None, doorkeeper: Doorkeeper | None = None
    ) -> None:
        self._app = app
        self._names = {_name_in(name) for name in (*_LOOPBACK, host, *names)}
        self._is_public = not is_loopback(host)
        self._token = token
        self._doorkeeper = doorkeeper

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = HTTPConnection(scope)
        verdict = self._wrong_site(request) or self._admit(request)
        if isinstance(verdict, Response):
            await verdict(scope, receive, send)
            return
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length) > verdict.value:
            await _too_large(verdict)(scope, receive, send)
            return
        body = bytearray()
        while True:
            message = await receive()
            if message["type"] != "http.request":
                return
            body += message.get("body", b"")
            if len(body) > verdict.value:
                await _too_large(verdict)(scope, receive, send)
                return
            if not message.get("more_body"):
                break
        pending: list[Message] = [{"type": "http.request", "body": bytes(body), "more_body": False}]
        del body  # A request may last for hours.

        async def replay() -> Message:
            return pending.pop() if pending else await receive()

        await self._app(scope, replay, send)

    def _wrong_site(self, request: HTTPConnection) -> Response | None:
        headers = request.headers
        name, port = _place(f"//{headers.get('host', '')}")
        # A page on another site can have its own name lead here, but not an address.
        if not name or (name not in self._names and not (self._is_public and _address(name))):
            return _refuse(421, "bad-host", "this server does not go by that name. Its owner can add --allow-host")
        if "origin" in headers:
            origin, origin_port = _place(headers["origin"])
            if origin_port != port or (origin != name and origin not in self._names):
                return _refuse(403, "bad-origin", "pages of other sites may not call this server")
        return None

    def _admit(self, request: HTTPConnection) -> Response | Admitted:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
        ):
            response = _refuse(401, "bad-token", "send the server's SKILLPIN_TOKEN as `Authorization: Bearer ...`")
            response.headers["WWW-Authenticate"] = "Bearer"
            return self._doorkeeper(request, response) if self._doorkeeper else response
        return Admitted.MEMBER


def _name_in(text: str) -> str:
    """People also give a name with its port, or a whole URL."""
    return text.lower() if _address(text) else _place(text if "//" in text else f"//{text}")[0] or text


def _place(url: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(url)
        return "" if "@" in parts.netloc else parts.hostname or "", parts.port
    except ValueError:
        return "", None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _too_large(sender: Admitted) -> Response:
    if sender is Admitted.STRANGER:
        return _refuse(413, "limit", f"without the token, a body may have {sender.value >> 10} kB")
    return _refuse(413, "limit", f"the body is over {MOST_BYTES >> 20} MB")


def _refuse(status: int, code: str, message: str) -> Response:
    return JSONResponse({"error": {"code": code, "message": message}}, status)
