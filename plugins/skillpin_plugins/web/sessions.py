"""The cookies of browsers that have signed in. A cookie is signed, and holds no token."""

import hmac
import json
import secrets
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jwt
from starlette.requests import HTTPConnection
from starlette.responses import Response

from skillpin_plugins.server.access import User
from skillpin_plugins.server.accounts import Accounts, Token
from skillpin_plugins.server.oidc import CredentialError, Provider

_LIFETIME_SECONDS = 3600  # So long, at most, a copied cookie outlasts its signing out on another replica.
_LIFETIME_WITHOUT_ACCESS_SECONDS = 30 * 86400
_PREFIX = "skillpin-"
_PURPOSE = "session"


class _Session(NamedTuple):
    """A valid cookie of a request."""

    cookie_name: str
    id: str
    expires: int
    user: User


class Sessions:
    """Makes and checks session cookies, and remembers only those that were signed out here.

    A cookie is signed with the token or the client secret by which its holder came. So it opens every replica and
    outlasts a restart, and it ends when that secret changes.
    """

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._signed_out: dict[str, int] = {}  # By their ids, when those sessions would have ended.

    def user_of(self, request: HTTPConnection) -> User | None:
        """Return who has signed in on the browser that sent a request."""
        return next((session.user for session in self._sessions_of(request)), None)

    def begin(
        self, request: HTTPConnection, response: Response, user: User, way: Token | Provider, *, is_secure: bool
    ) -> None:
        """Give a browser its cookie, in place of any that it had."""
        self.end(request, response)
        seconds = _LIFETIME_SECONDS if user.name else _LIFETIME_WITHOUT_ACCESS_SECONDS
        claims = {"token": way.name} if isinstance(way, Token) else {"name": user.name, "roles": user.roles}
        cookie = seal({**claims, "jti": secrets.token_hex(16)}, way, _PURPOSE, seconds)
        name = f"{_PREFIX}{request.url.port or 0}"  # Browsers share a host's cookies among its ports.
        response.set_cookie(name, cookie, seconds, secure=is_secure, httponly=True, samesite="strict")

    def end(self, request: HTTPConnection, response: Response) -> None:
        """Take a browser's cookie away, and refuse any copy of it from now on."""
        for session in list(self._sessions_of(request)):
            self._signed_out = {id: expires for id, expires in self._signed_out.items() if expires > time.time()}
            self._signed_out[session.id] = session.expires
            response.delete_cookie(session.cookie_name, httponly=True, samesite="strict")

    def _sessions_of(self, request: HTTPConnection) -> Iterator[_Session]:
        """Yield the request's valid sessions. One that a replica on another port began counts too."""
        for name, cookie in request.cookies.items():
            session = self._open(name, cookie) if name.startswith(_PREFIX) else None
            if session and session.id not in self._signed_out:
                yield session

    def _open(self, name: str, cookie: str) -> _Session | None:
        policy = self._accounts.policy
        try:
            unverified = jwt.decode(cookie, options={"verify_signature": False})
            way = policy.tokens.get(str(unverified["token"])) if "token" in unverified else policy.provider
            if not way:
                return None
            claims = unseal(cookie, way, _PURPOSE)
            user = way.user if isinstance(way, Token) else way.user(claims["name"], claims["roles"])
            return _Session(name, str(claims["jti"]), claims["exp"], user)
        except (jwt.PyJWTError, CredentialError, KeyError):
            return None


def seal(claims: dict[str, Any], way: Token | Provider, purpose: str, seconds: int) -> str:
    """Return a signed text that `unseal` opens for so many seconds."""
    return jwt.encode({**claims, "exp": int(time.time()) + seconds}, _key(way, purpose), "HS256")


def unseal(text: str, way: Token | Provider, purpose: str) -> dict[str, Any]:
    """Return what was sealed for this purpose. Raises `CredentialError` if it is forged or has expired."""
    try:
        return jwt.decode(text, _key(way, purpose), ["HS256"], {"require": ["exp"]})
    except jwt.PyJWTError:
        raise CredentialError("the cookie is missing, forged or too old") from None


def _key(way: Token | Provider, purpose: str) -> bytes:
    """Return a key that each replica has.

    That of a provider changes with any of its settings, such as `roles`. That of `SKILLPIN_TOKEN` changes when
    `access` gives it a name, which ends the long sessions from before.
    """
    if isinstance(way, Token):
        return hmac.digest(way.secret.encode(), f"web view {purpose} {way.user.name}".encode(), "sha256")
    if "client_secret" not in way.settings:
        raise CredentialError("nobody signs in with this provider")
    settings = json.dumps(way.settings, sort_keys=True)
    return hmac.digest(way.settings["client_secret"].encode(), f"web view {purpose} {settings}".encode(), "sha256")
