"""The sign-in to an MCP server with OAuth. The SDK's client does the protocol, and the refreshing between processes.

Each server's address has a store of its own, in the user's folder. Nothing here asks a person but `sign_in`.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path

from mcp.client import oauth

import skillpin
from skillpin_plugins.sdk.remote.exchange import excerpt
from skillpin_plugins.sdk.remote.kind import Remote

AddSecret = Callable[[str], object]

_USER = "local"  # The folder is one user's already.


def logins_folder() -> Path:
    """Return the folder that holds this user's sign-ins."""
    import typer  # A program that calls only servers on stdio has no use for it.

    return Path(typer.get_app_dir("skillpin")) / "logins"


def has_own_credentials(remote: Remote) -> bool:
    """Return whether skillpin.yaml fills the header in which a token would go."""
    has_password = re.match(r"\w+://[^/?#]*@", remote.url) is not None
    return has_password or "authorization" in map(str.lower, remote.headers)


def user_auth(remote: Remote, add_secret: AddSecret = lambda token: None) -> oauth.UserAuth:
    """Return what adds the stored token to requests, and refreshes it. `add_secret` is given each token that it meets.

    Raises:
        CheckError: The server's `oauth` cannot be used.
    """
    folder = logins_folder() / hashlib.sha256(remote.url.encode(errors="replace")).hexdigest()[:32]
    try:
        settings = {remote.url: _settings(remote)}
        app = oauth.OAuthApp("skillpin", store=_Store(folder, add_secret), server_settings=settings)
        return app.auth(remote.url, user_id=_USER)
    except (ValueError, oauth.OAuthError) as error:
        hint = f"Look at `{remote.name}` under `mcp` in skillpin.yaml."
        raise skillpin.CheckError(skillpin.Fault("bad-value", f"cannot sign in to {remote}: {error}", hint)) from None


async def sign_in(remote: Remote) -> list[str]:
    """Have a person sign in, in a browser, and return the scopes that were granted. Raises `CheckError`."""
    auth = user_auth(remote)
    try:
        await oauth.authorize_in_browser(auth)
        return list((await auth.status()).scopes)
    except oauth.PreRegistrationRequiredError as error:
        message = f"{error.issuer} does not let programs register themselves"
        hint = (
            f'Register one there, with a redirect URI such as http://127.0.0.1:8765/callback. Then give "{remote.name}"'
            f' in skillpin.yaml: oauth: {{issuer: "{error.issuer}", client_id: ID, redirect_uri: URI}}'
        )
    except oauth.OAuthError as error:
        message = _cause(error)
        hint = "Try again. If the server takes a key in place of OAuth, give it that under `headers` in skillpin.yaml."
    raise skillpin.CheckError(skillpin.Fault("login-failed", f"cannot sign in to {remote}: {message}", hint))


async def sign_out(remote: Remote) -> tuple[bool, bool]:
    """Delete the tokens. Return whether there were any, and whether their issuer revoked them. Raises `CheckError`."""
    auth = user_auth(remote)
    try:
        had_tokens = await auth.get_tokens() is not None
        return had_tokens, await auth.delete_tokens()
    except oauth.OAuthError as error:
        hint = f"Deleting {logins_folder()} signs you out of every server."
        fault = skillpin.Fault("login-failed", f"cannot sign out of {remote}: {_cause(error)}", hint)
        raise skillpin.CheckError(fault) from None


def as_skill_error(error: oauth.OAuthError, remote: Remote, code: str) -> skillpin.SkillError:
    """Return the error of a request that did not get past authorisation, and so was not run.

    It has that `code` if nothing shows that the server uses OAuth.
    """
    if isinstance(error, oauth.OAuthUnavailableError):
        message = f"cannot renew the sign-in to {remote} just now: {_cause(error)}"
        return skillpin.SkillError(message, "connection", wait=error.retry_after or 0)
    login = f"`skillpin login {remote.name}`"
    remedy = f"Run {login}"
    challenge = error.challenge if isinstance(error, oauth.AuthorizationRequiredError) else None
    if challenge and challenge.insufficient_scope:
        scopes = excerpt(" ".join(challenge.scopes)) or "more scopes"
        remedy = f"Add {scopes} to its `oauth: {{scopes: [...]}}` in skillpin.yaml, and run {login}"
    elif challenge and not challenge.resource_metadata_url:
        message = f"{remote} wants a key under `headers` in skillpin.yaml, or {login} (HTTP 401 Unauthorized)"
        return skillpin.SkillError(message, code, retry=False)
    return skillpin.SkillError(f"{remote} needs a sign-in: {_cause(error)}. {remedy}", "login-required", retry=False)


def _cause(error: oauth.OAuthError) -> str:
    if error.reason == "store_failed":
        return f"the tokens in {logins_folder()} cannot be read or written ({error.__cause__}). Mend or delete them"
    return excerpt(f"{error}: {error.description}" if error.description else str(error))


def _settings(remote: Remote) -> oauth.ServerSettings:
    given = remote.settings.get("oauth") or {}
    client = None
    if "client_id" in given:
        client = oauth.RegisteredClient(
            issuer=given["issuer"], client_id=str(given["client_id"]), client_secret=given.get("client_secret")
        )
    return oauth.ServerSettings(
        client=client,
        issuer=given.get("issuer"),
        scopes=given.get("scopes"),
        redirect_uri=given.get("redirect_uri"),
        allow_fixed_redirect_uri="issuer" in given,  # Then no other issuer can be taken for it.
    )


class _Store:
    """The SDK's store in a file of mode 0600, which is made only by a sign-in. It passes tokens to `add_secret`."""

    def __init__(self, folder: Path, add_secret: AddSecret) -> None:
        self._folder = folder
        self._file = oauth.FileOAuthStore(folder, encryption_key=None)
        self._add_secret = add_secret

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        """Return a stored value, or None."""
        value = await self._file.get(key) if os.path.isdir(self._folder) else None
        self._report_tokens(key, value)
        return value

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        """Store a value if the present one is as expected, and return whether it was."""
        self._report_tokens(key, value)
        return await self._file.compare_and_set(key, expected, value, ttl)

    def _report_tokens(self, key: oauth.StoreKey, value: str | None) -> None:
        if key.kind == "tokens" and value:
            tokens = json.loads(value).get("tokens") or {}
            for name in ("access_token", "refresh_token"):
                if tokens.get(name):
                    self._add_secret(tokens[name])
