"""Signing in: a browser gives the token once, and gets a cookie that does not hold it."""

import hmac
import time

from pydantic import BaseModel, ValidationError
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from skillpin_plugins.web.replies import refuse, reply

_SECONDS = 30 * 86400


class _SignIn(BaseModel):
    token: str


class Sessions:
    """A cookie is its own end, signed with the token. So it outlasts a restart, and a new token ends them all."""

    def __init__(self, token: str | None) -> None:
        self._token = (token or "").encode()

    def admits(self, request: HTTPConnection) -> bool:
        given = request.cookies.get(_name(request), "")
        end = given.partition(".")[0]
        return hmac.compare_digest(given.encode(), self._signed(end).encode()) and time.time() < int(end)

    async def respond(self, request: Request) -> Response:
        response = reply({})
        if request.method == "DELETE":
            response.delete_cookie(_name(request), httponly=True, samesite="strict")
            return response
        try:
            given = _SignIn.model_validate_json(await request.body()).token.strip()
        except ValidationError:
            given = ""
        if not self._token or not hmac.compare_digest(given.encode(), self._token):
            return refuse(401, "bad-token", "That is not this server's token.")
        cookie = self._signed(str(int(time.time()) + _SECONDS))
        is_secure = request.headers.get("origin", "").startswith("https:")  # A proxy may have ended the TLS.
        response.set_cookie(_name(request), cookie, _SECONDS, secure=is_secure, httponly=True, samesite="strict")
        return response

    def _signed(self, end: str) -> str:
        return f"{end}.{hmac.digest(self._token, f'web view until {end}'.encode(), 'sha256').hex()}"


def _name(request: HTTPConnection) -> str:
    """Browsers share a host's cookies among its ports."""
    return f"skillpin-{request.url.port or 0}"
