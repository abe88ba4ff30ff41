"""Checks every request before it reaches a route: its Host, its Origin, its bearer token and the size of its body."""

import hmac
import ipaddress
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 4 * 1024 * 1024
_MAX_ANONYMOUS_BODY_BYTES = 16 * 1024  # Enough to sign in with any token that fits in a header.
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Access(Enum):
    """As whom a request is let in. The value is the size of the largest body that it may have."""

    AUTHENTICATED = MAX_BODY_BYTES
    ANONYMOUS = _MAX_ANONYMOUS_BODY_BYTES


# Given a request that lacks the token, and the refusal that it would get: its access, or the reply to send.
Authenticate = Callable[[HTTPConnection, Response], Response | Access]


class Exemption(NamedTuple):
    """A way in without the bearer token, such as a cookie. A request that `authenticate` accepts reaches only `app`."""

    authenticate: Authenticate
    app: ASGIApp


class _Grant(NamedTuple):
    """What a request that was let in may send, and where it goes."""

    access: Access
    app: ASGIApp


class _Site(NamedTuple):
    """The host and the port in a URL. The name is empty if the URL is not valid."""

    name: str
    port: int | None


class Guard:
    """ASGI middleware that refuses a request by its headers, and reads the body only of those that pass.

    Args:
        app: The routes.
        host: The address that the server listens on.
        names: Other names by which the server is reached.
        token: The bearer token that requests must have, if any.
        exemptions: Asked in turn about a request that lacks the token.
        upload_path: The route that reads its body as a stream, and has a limit of its own. No exemption reaches it.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        host: str,
        names: Iterable[str],
        token: str | None,
        exemptions: Sequence[Exemption] = (),
        upload_path: str | None = None,
    ) -> None:
        self._app = app
        self._names = {_host_name(name) for name in (*_LOOPBACK, host, *names)}
        self._is_public = not is_loopback(host)
        self._token = token
        self._exemptions = exemptions
        self._upload_path = upload_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse the request, or pass it on with its body."""
        if scope["type"] != "http":
            return
        request = HTTPConnection(scope)
        grant = self._check_site(request) or self._authenticate(request)
        if isinstance(grant, Response):
            await grant(scope, receive, send)
            return

        if grant.app is self._app and (scope["method"], scope["path"]) == ("POST", self._upload_path):
            await grant.app(scope, receive, send)
            return

        max_bytes = grant.access.value
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length) > max_bytes:
            await _too_large(grant.access)(scope, receive, send)
            return
        body = bytearray()
        while True:
            message = await receive()
            if message["type"] != "http.request":  # The client has gone.
                return
            body += message.get("body", b"")
            if len(body) > max_bytes:
                await _too_large(grant.access)(scope, receive, send)
                return
            if not message.get("more_body"):
                break
        unread: list[Message] = [{"type": "http.request", "body": bytes(body), "more_body": False}]
        del body  # A request may last for hours, and should not hold a second copy for so long.

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await grant.app(scope, replay, send)

    def _check_site(self, request: HTTPConnection) -> Response | None:
        """Return the refusal for a request that names another host, or that comes from a page of another site."""
        headers = request.headers
        host = _site_of(f"//{headers.get('host', '')}")
        # Another site can make its own name resolve to this server (DNS rebinding). It cannot do that with an address.
        is_allowed_address = self._is_public and _ip_address(host.name) is not None
        if not host.name or not (host.name in self._names or is_allowed_address):
            message = "this server does not go by that name. Its owner can add --allow-host"
            return error_response(421, "bad-host", message)
        if "origin" in headers:
            origin = _site_of(headers["origin"])
            is_own_name = origin.name == host.name or origin.name in self._names
            if origin.port != host.port or not is_own_name:
                return error_response(403, "bad-origin", "pages of other sites may not call this server")
        return None

    def _authenticate(self, request: HTTPConnection) -> Response | _Grant:
        """Return what the request may reach, or its refusal."""
        if not self._token or _has_token(request, self._token):
            return _Grant(Access.AUTHENTICATED, self._app)
        refusal = error_response(401, "bad-token", "send the server's SKILLPIN_TOKEN as `Authorization: Bearer ...`")
        refusal.headers["WWW-Authenticate"] = "Bearer"
        for exemption in self._exemptions:
            outcome = exemption.authenticate(request, refusal)
            if isinstance(outcome, Access):
                return _Grant(outcome, exemption.app)
            refusal = outcome
        return refusal


def is_loopback(host: str) -> bool:
    """Return whether only this machine can reach that name or address."""
    address = _ip_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def error_response(status: int, code: str, message: str) -> Response:
    """Return the JSON reply to a request that is refused."""
    return JSONResponse({"error": {"code": code, "message": message}}, status)


def _has_token(request: HTTPConnection, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), token.encode())


def _host_name(text: str) -> str:
    """Return the host that a flag names. People also give a name with its port, or a whole URL."""
    if _ip_address(text):
        return text.lower()
    url = text if "//" in text else f"//{text}"
    return _site_of(url).name or text


def _site_of(url: str) -> _Site:
    try:
        parts = urlsplit(url)
        has_user = "@" in parts.netloc
        return _Site("" if has_user else parts.hostname or "", parts.port)
    except ValueError:
        return _Site("", None)


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _too_large(access: Access) -> Response:
    if access is Access.ANONYMOUS:
        return error_response(413, "limit", f"without the token, a body may have {access.value >> 10} kB")
    return error_response(
        413, "limit", f"the body is over {MAX_BODY_BYTES >> 20} MB. POST a large file to /files first"
    )
