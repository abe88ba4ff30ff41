"""Checks every request before it reaches a route: its Host, its Origin, its bearer token and the size of its body."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillpin_plugins.server import resource_metadata
from skillpin_plugins.server.access import OWNER, SCOPE_KEY, STRANGER, User, acting_for
from skillpin_plugins.server.accounts import Accounts
from skillpin_plugins.server.addresses import is_loopback, parse_address
from skillpin_plugins.server.oidc import CredentialError, ProviderError

MAX_BODY_BYTES = 4 * 1024 * 1024
_MAX_ANONYMOUS_BODY_BYTES = 16 * 1024  # Enough to sign in with any token that fits in a header.
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


# Given a request that lacks the token, and the refusal that it would get: who has sent it, or the reply to send.
Authenticate = Callable[[HTTPConnection, Response], Response | User]


class Exemption(NamedTuple):
    """A way in without the bearer token, such as a cookie. A request that `authenticate` accepts reaches only `app`."""

    authenticate: Authenticate
    app: ASGIApp


class _Grant(NamedTuple):
    """Who has sent a request that was let in, and where it goes."""

    user: User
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
        accounts: Says whose a bearer token is.
        exemptions: Asked in turn about a request that lacks the token.
        upload_paths: The routes that read a caller's body as a stream, and have a limit of their own.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        host: str,
        names: Iterable[str],
        accounts: Accounts,
        exemptions: Sequence[Exemption] = (),
        upload_paths: Container[str] = (),
    ) -> None:
        self._app = app
        self._names = {_host_name(name) for name in (*_LOOPBACK, host, *names)}
        self._is_public = not is_loopback(host)
        self._accounts = accounts
        self._exemptions = exemptions
        self._upload_paths = upload_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse the request, or pass it on with its body."""
        if scope["type"] != "http":
            return
        request = HTTPConnection(scope)
        if request.headers.get("x-forwarded-proto") == "https":  # It changes only the links that this request is given.
            scope["scheme"] = "https"
        grant = self._check_site(request) or await self._authenticate(request)
        if isinstance(grant, Response):
            await grant(scope, receive, send)
            return
        scope[SCOPE_KEY] = grant.user
        with acting_for(grant.user):
            await self._pass_on(request, grant, receive, send)

    async def _pass_on(self, request: HTTPConnection, grant: _Grant, receive: Receive, send: Send) -> None:
        scope = request.scope
        if scope["method"] == "POST" and scope["path"] in self._upload_paths and grant.user.has("caller"):
            await grant.app(scope, receive, send)
            return

        max_bytes = MAX_BODY_BYTES if grant.user.roles else _MAX_ANONYMOUS_BODY_BYTES
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length) > max_bytes:
            await _too_large(grant.user)(scope, receive, send)
            return
        body = bytearray()
        while True:
            message = await receive()
            if message["type"] != "http.request":  # The client has gone.
                return
            body += message.get("body", b"")
            if len(body) > max_bytes:
                await _too_large(grant.user)(scope, receive, send)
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
        is_allowed_address = self._is_public and parse_address(host.name) is not None
        if not host.name or not (host.name in self._names or is_allowed_address):
            message = "this server does not go by that name. Its owner can add --allow-host"
            return error_response(421, "bad-host", message)
        if "origin" in headers:
            origin = _site_of(headers["origin"])
            is_own_name = origin.name == host.name or origin.name in self._names
            if origin.port != host.port or not is_own_name:
                return error_response(403, "bad-origin", "pages of other sites may not call this server")
        return None

    async def _authenticate(self, request: HTTPConnection) -> Response | _Grant:
        """Return who has sent the request and what it may reach, or its refusal."""
        policy = self._accounts.policy
        if policy.is_open:
            return _Grant(OWNER, self._app)
        if request.scope["path"] in resource_metadata.PATHS and resource_metadata.is_published(policy):
            return _Grant(STRANGER, self._app)
        try:
            return _Grant(await policy.identify(_bearer_token(request)), self._app)
        except CredentialError as error:
            refusal = error_response(401, "bad-token", str(error))
            refusal.headers["WWW-Authenticate"] = resource_metadata.challenge(request, policy)
        except ProviderError as error:
            refusal = error_response(503, "provider", str(error))
        for exemption in self._exemptions:
            outcome = exemption.authenticate(request, refusal)
            if isinstance(outcome, User):
                return _Grant(outcome, exemption.app)
            refusal = outcome
        return refusal


def error_response(status: int, code: str, message: str) -> Response:
    """Return the JSON reply to a request that is refused."""
    return JSONResponse({"error": {"code": code, "message": message}}, status)


def _bearer_token(request: HTTPConnection) -> bytes:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _host_name(text: str) -> str:
    """Return the host that a flag names. People also give a name with its port, or a whole URL."""
    if parse_address(text):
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


def _too_large(user: User) -> Response:
    if not user.roles:
        return error_response(413, "limit", f"without the token, a body may have {_MAX_ANONYMOUS_BODY_BYTES >> 10} kB")
    return error_response(
        413, "limit", f"the body is over {MAX_BODY_BYTES >> 20} MB. POST a large file to /files first"
    )
