"""The routes by which a browser signs in, with a token or at the identity provider, and signs out."""

import base64
import hashlib
import hmac
import logging
import secrets
from urllib.parse import urldefrag, urljoin, urlsplit

from pydantic import BaseModel, Field, ValidationError
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from skillpin_plugins.server.access import ROLES, User, acting_for, current_user, describe_refusal
from skillpin_plugins.server.accounts import Accounts
from skillpin_plugins.server.oidc import CredentialError, Provider, ProviderError
from skillpin_plugins.web.replies import HEADERS, Json, refuse, reply
from skillpin_plugins.web.sessions import Sessions, seal, unseal

_LOGIN_COOKIE = "skillpin_login"
_LOGIN_SECONDS = 600
_PURPOSE = "login"
_LOG = logging.getLogger("skillpin.serve")


class _TokenRequest(BaseModel):
    """The body of a request to sign in with a token."""

    token: str


class _LoginRequest(BaseModel):
    """The body of a request to sign in at the provider. Only the browser knows its `page`'s address, past a proxy."""

    page: str = Field(max_length=1500)


class SigningIn:
    """The handlers of those routes. What a sign-in must remember is in a cookie, so any replica can finish it."""

    def __init__(self, accounts: Accounts, sessions: Sessions) -> None:
        self._accounts = accounts
        self._sessions = sessions

    async def session(self, request: Request) -> Response:
        """Say who is signed in on a GET, sign in with a token on a POST, and sign out on a DELETE."""
        if request.method == "POST":
            return await self._sign_in_with_token(request)
        if request.method == "DELETE":
            response = reply({})
            self._sessions.end(request, response)
            return response
        provider = self._provider()
        ways = {
            "has_tokens": bool(self._accounts.policy.tokens),
            "provider": urlsplit(provider.settings["issuer"]).hostname if provider else None,
        }
        return reply({**ways, "user": _describe(current_user())})

    async def login(self, request: Request) -> Response:
        """Reply with the `url` at which the browser signs in."""
        provider = self._provider()
        if not provider:
            return refuse(404, "bad-request", "This server has no identity provider.")
        try:
            page = _LoginRequest.model_validate_json(await request.body()).page
        except ValidationError:
            page = ""
        origin = request.headers.get("origin")  # The guard has seen to it that this is the server's own.
        if not origin or not page.startswith(f"{origin}/"):
            return refuse(400, "bad-request", "Sign in from this server's own page.")

        state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        try:
            url = await provider.authorization_url(
                redirect_uri=_callback_of(page), state=state, nonce=nonce, challenge=challenge
            )
        except ProviderError:
            return refuse(503, "provider", "The server cannot reach the identity provider. Its log says why.")
        response = reply({"url": url})
        login = {"state": state, "nonce": nonce, "verifier": verifier, "page": page}
        cookie = seal(login, provider, _PURPOSE, _LOGIN_SECONDS)
        # A strict cookie would not come back with the provider's redirect.
        response.set_cookie(_LOGIN_COOKIE, cookie, _LOGIN_SECONDS, secure=_has_tls(page), httponly=True, samesite="lax")
        return response

    async def callback(self, request: Request) -> Response:
        """Take the browser back from the provider, and send it to its page: signed in, or with why it is not."""
        provider = self._provider()
        if not provider:
            return _refused("stale")
        try:
            login = unseal(request.cookies.get(_LOGIN_COOKIE, ""), provider, _PURPOSE)
        except CredentialError:
            return _refused("stale")
        if not hmac.compare_digest(request.query_params.get("state", "").encode(), login["state"].encode()):
            return _refused("stale")
        response = await self._finish_login(request, provider, login)
        response.delete_cookie(_LOGIN_COOKIE, httponly=True, samesite="lax")
        return response

    async def _finish_login(self, request: Request, provider: Provider, login: Json) -> Response:
        code = request.query_params.get("code")
        if not code:
            _LOG.warning("The identity provider has refused a sign-in: %.200r", request.query_params.get("error"))
            return _refused("declined")
        page = login["page"]
        try:
            user = await provider.redeem(
                code, redirect_uri=_callback_of(page), nonce=login["nonce"], verifier=login["verifier"]
            )
        except (CredentialError, ProviderError) as error:
            _LOG.warning("A sign-in has failed: %s.", error)
            return _refused("failed")
        if not user.has("viewer"):
            _LOG.warning("%s", _no_role(user))
            return _refused("role")
        response = RedirectResponse(page, 303, HEADERS)
        self._sessions.begin(request, response, user, provider, is_secure=_has_tls(page))
        return response

    async def _sign_in_with_token(self, request: Request) -> Response:
        try:
            given = _TokenRequest.model_validate_json(await request.body()).token.strip()
        except ValidationError:
            given = ""
        token = self._accounts.policy.find_token(given.encode())
        if not token:
            return refuse(401, "bad-token", "That is not this server's token.")
        if not token.user.has("viewer"):
            return refuse(403, "not-allowed", _no_role(token.user))
        response = reply({})
        is_secure = _has_tls(request.headers.get("origin", ""))  # A proxy may have ended the TLS.
        self._sessions.begin(request, response, token.user, token, is_secure=is_secure)
        return response

    def _provider(self) -> Provider | None:
        """Return the provider, if people can sign in there."""
        provider = self._accounts.policy.provider
        return provider if provider and "client_id" in provider.settings else None


def _describe(user: User) -> Json | None:
    """Return who is signed in, and what they may do to any run. Their name is None on a server without `access`."""
    if not user.roles:
        return None
    may = {
        "read": user.has("viewer"),
        "start": user.has("caller"),
        **dict.fromkeys(("answer", "feedback"), user.has("reviewer")),
        **dict.fromkeys(("resume", "cancel", "replay"), user.has("admin")),
    }
    return {"name": user.name, "roles": [role for role in ROLES if role in user.roles], "may": may}


def _no_role(user: User) -> str:
    with acting_for(user):
        return describe_refusal("open the web view", "viewer")


def _refused(cause: str) -> Response:
    """Send the browser to the page, which has the words for each cause."""
    return RedirectResponse(f"../#/?refused={cause}", 303, HEADERS)


def _callback_of(page: str) -> str:
    return urljoin(urldefrag(page).url, "ui/callback")


def _has_tls(url: str) -> bool:
    return url.startswith("https:")
