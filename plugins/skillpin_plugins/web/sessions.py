"""Signing in: a browser gives the token once, and gets a cookie that does not hold it."""

import hmac
import time

from pydantic import BaseModel, ValidationError
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from skillpin_plugins.web.replies import refuse, reply

_LIFETIME_SECONDS = 30 * 86400


class _SignIn(BaseModel):
    """The body of a request to sign in."""

    token: str


class Sessions:
    """Makes and checks session cookies, and stores nothing.

    A cookie is its own time of expiry, signed with the token. So it outlasts a restart, and a new token ends them all.
    """

    def __init__(self, token: str | None) -> None:
        self._token = (token or "").encode()

    def is_signed_in(self, request: HTTPConnection) -> bool:
        """Return whether the request has a valid cookie."""
        cookie = request.cookies.get(_cookie_name(request), "")
        expiry = cookie.partition(".")[0]
        is_genuine = hmac.compare_digest(cookie.encode(), self._sign(expiry).encode())
        return is_genuine and time.time() < int(expiry)

    async def respond(self, request: Request) -> Response:
        """Sign in on a POST with the right token, and sign out on a DELETE."""
        response = reply({})
        name = _cookie_name(request)
        if request.method == "DELETE":
            response.delete_cookie(name, httponly=True, samesite="strict")
            return response
        try:
            given = _SignIn.model_validate_json(await request.body()).token.strip()
        except ValidationError:
            given = ""
        if not self._token or not hmac.compare_digest(given.encode(), self._token):
            return refuse(401, "bad-token", "That is not this server's token.")
        cookie = self._sign(str(int(time.time()) + _LIFETIME_SECONDS))
        is_secure = request.headers.get("origin", "").startswith("https:")  # A proxy may have ended the TLS.
        response.set_cookie(name, cookie, _LIFETIME_SECONDS, secure=is_secure, httponly=True, samesite="strict")
        return response

    def _sign(self, expiry: str) -> str:
        signature = hmac.digest(self._token, f"web view until {expiry}".encode(), "sha256")
        return f"{expiry}.{signature.hex()}"


def _cookie_name(request: HTTPConnection) -> str:
    """Return a name with the port in it, since browsers share a host's cookies among its ports."""
    return f"skillpin-{request.url.port or 0}"
