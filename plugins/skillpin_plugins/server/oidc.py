"""An OpenID Connect provider: its addresses, its keys, and the users that its tokens stand for."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus

import httpx2
import jwt

from skillpin_plugins.server.access import ROLES, Role, User
from skillpin_plugins.server.addresses import is_protected

Json = dict[str, Any]

# No HS256 and no "none": the keys are public, so anybody could sign with those.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_CLOCK_SKEW_SECONDS = 30
_TIMEOUT_SECONDS = 5
_MIN_REFRESH_SECONDS = 1  # Between two fetches, however many tokens name an unknown key.
_REFRESH_SECONDS = 300  # Older keys are fetched again, and used meanwhile.
_MAX_KEY_SECONDS = 3600  # Older keys are not used.
_MAX_NAME_LENGTH = 255
_LOG = logging.getLogger("skillpin.serve")


class CredentialError(Exception):
    """A token or a sign-in proves nothing. The text may be shown to whoever sent it."""


class ProviderError(Exception):
    """The provider cannot be asked. The log has the cause."""

    def __init__(self) -> None:
        super().__init__("the server cannot reach its identity provider. Try again shortly")


@dataclass(frozen=True)
class _Published:
    """The provider's discovery document and its keys, with the monotonic time at which they were fetched."""

    document: Json
    keys: list[Json]
    fetched: float

    @property
    def age(self) -> float:
        return time.monotonic() - self.fetched

    def keys_for(self, key_id: object) -> list[Json]:
        return [key for key in self.keys if key_id in (None, key.get("kid"))]


class Provider:
    """The provider that `settings`, the section `oidc`, names. None of its users may have one of the `taken_names`."""

    def __init__(self, settings: Mapping[str, Any], taken_names: Iterable[str]) -> None:
        self.settings = settings
        self._taken_names = {name.casefold() for name in taken_names}
        self._published: _Published | None = None
        self._refresh: asyncio.Task[_Published | None] | None = None
        self._last_fetch = -math.inf

    @property
    def scopes(self) -> list[str]:
        """The scopes that the web view and MCP clients ask for. A provider may refuse a client that asks for none."""
        return list(dict.fromkeys(["openid", *self.settings.get("scopes", ("profile", "email"))]))

    async def verify_bearer_token(self, token: bytes) -> User:
        """Return the user of an access token. Raises `CredentialError` and `ProviderError`."""
        if "audience" not in self.settings:
            raise CredentialError("this server takes no bearer tokens of its identity provider")
        return self._user_of(await self._verify(token, self.settings["audience"]))

    async def authorization_url(self, *, redirect_uri: str, state: str, nonce: str, challenge: str) -> str:
        """Return the address at which a browser signs in. Raises `ProviderError`."""
        query = {
            "response_type": "code",
            "client_id": self.settings["client_id"],
            "redirect_uri": redirect_uri,
            "scope": " ".join(self.scopes),
            "state": state,
            "nonce": nonce,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
        }
        return str(httpx2.URL(await self._endpoint("authorization_endpoint")).copy_merge_params(query))

    async def redeem(self, code: str, *, redirect_uri: str, nonce: str, verifier: str) -> User:
        """Return the user who has signed in and come back with a code. Raises `CredentialError` and `ProviderError`."""
        client_id = self.settings["client_id"]
        secret = self.settings["client_secret"].strip()
        url = await self._endpoint("token_endpoint")
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": redirect_uri,
            "code_verifier": verifier,
        }
        methods = (await self._current()).document.get("token_endpoint_auth_methods_supported", ())
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            reply = await _fetch("POST", url, data={**form, "client_id": client_id, "client_secret": secret})
        else:
            reply = await _fetch("POST", url, data=form, auth=(quote_plus(client_id), quote_plus(secret)))
        claims = await self._verify(str(reply.get("id_token")).encode(), client_id)
        if claims.get("nonce") != nonce or claims.get("azp", client_id) != client_id:
            raise CredentialError("the ID token is that of another sign-in")
        return self._user_of(claims)

    def user(self, name: str, roles: Iterable[str]) -> User:
        """Return one of the provider's users. Raises `CredentialError` if their name is also that of a token."""
        if name.casefold() in self._taken_names:
            raise CredentialError(f'the name "{name}" is that of one of this server\'s tokens')
        known: tuple[Role, ...] = tuple(role for role in ROLES if role in roles)
        is_narrowed = "caller" in known and "admin" not in known
        return User(name, known, patterns_of(self.settings) if is_narrowed else None)

    def _user_of(self, claims: Json) -> User:
        name_claim = self.settings.get("name_claim", "sub")
        name = _claim(claims, name_claim)
        if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > _MAX_NAME_LENGTH:
            raise CredentialError(f'the token has no name in its claim "{name_claim}"')
        if name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise CredentialError("the provider has not verified the token's email address")
        values = _claim(claims, self.settings.get("roles_claim", "roles"))
        if not isinstance(values, list):
            values = values.split() if isinstance(values, str) else []
        meanings = self.settings.get("roles", {role: role for role in ROLES})
        return self.user(name, [role for value, role in meanings.items() if value in values])

    async def _verify(self, token: bytes, audience: str) -> Json:
        """Return the claims of a token that the provider has signed for this audience, and that has not expired."""
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in _ALGORITHMS:
                raise CredentialError("the token is not signed with a public key")
            published = await self._current()
            if not published.keys_for(header.get("kid")):  # The provider may have a new key.
                published = await self._fetched_anew()
            for key in published.keys_for(header.get("kid")):
                if claims := _decode(token, key, header["alg"], audience, published.document["issuer"]):
                    return claims
        except jwt.PyJWTError as error:
            raise CredentialError(f"the token is not valid: {error}") from None
        raise CredentialError("the token is signed with none of the provider's keys")

    async def _endpoint(self, name: str) -> str:
        return _address_in((await self._current()).document, name)

    async def _current(self) -> _Published:
        if not self._published or self._published.age > _MAX_KEY_SECONDS:
            return await self._fetched_anew()
        if self._published.age > _REFRESH_SECONDS:
            self._start_refresh()
        return self._published

    async def _fetched_anew(self) -> _Published:
        published = await asyncio.shield(self._start_refresh())
        if not published:
            raise ProviderError
        return published

    def _start_refresh(self) -> asyncio.Task[_Published | None]:
        """Return the fetch that is under way, or else start one."""
        if not self._refresh or self._refresh.done():
            self._refresh = asyncio.create_task(self._fetch_published())
        return self._refresh

    async def _fetch_published(self) -> _Published | None:
        await asyncio.sleep(max(0, self._last_fetch + _MIN_REFRESH_SECONDS - time.monotonic()))
        issuer = self.settings["issuer"].rstrip("/")
        try:
            document = await _fetch("GET", f"{issuer}/.well-known/openid-configuration")
            if str(document.get("issuer")).rstrip("/") != issuer:
                raise _failure(issuer, f"it calls itself {document.get('issuer')!r:.200}. Correct `issuer`")
            keys = (await _fetch("GET", _address_in(document, "jwks_uri"))).get("keys")
            if not isinstance(keys, list):
                raise _failure(issuer, "it publishes no keys")
        except ProviderError:
            return None
        finally:
            self._last_fetch = time.monotonic()
        signing_keys = [key for key in keys if isinstance(key, dict) and key.get("use", "sig") == "sig"]
        self._published = _Published(document, signing_keys, self._last_fetch)
        return self._published


def patterns_of(settings: Mapping[str, Any]) -> tuple[str, ...] | None:
    """Return the `expose` of a token or of the provider, or None if it has none."""
    patterns = settings.get("expose")
    if patterns is None:
        return None
    return (patterns,) if isinstance(patterns, str) else tuple(patterns)


def _address_in(document: Json, name: str) -> str:
    """Return an address that the discovery document names. Raises `ProviderError` if it is missing or has no TLS."""
    url = document.get(name)
    if not isinstance(url, str) or not is_protected(url):
        raise _failure(document["issuer"], f"its {name} is {url!r:.200}, which is no https:// address")
    return url


def _decode(token: bytes, key: Json, algorithm: str, audience: str, issuer: str) -> Json | None:
    """Return a token's claims, or None if it is not signed with this key. Raises `PyJWTError` if they do not hold."""
    if key.get("alg", algorithm) != algorithm:
        return None
    try:
        return jwt.decode(
            token,
            jwt.PyJWK(key, algorithm),
            [algorithm],
            {"require": ["exp", "iss", "aud"]},
            audience=audience,
            issuer=issuer,
            leeway=_CLOCK_SKEW_SECONDS,
        )
    except (jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
        return None


def _claim(claims: Json, name: str) -> Any:
    """Return the claim of that name, or else the one at that dotted path, or None."""
    if name in claims:
        return claims[name]
    value: Any = claims
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


async def _fetch(method: str, url: str, **options: Any) -> Json:
    """Return the JSON object with which the provider replies. Raises `ProviderError`."""
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS), await asyncio.to_thread(httpx2.AsyncClient) as client:
            response = await client.request(method, url, **options)
        if not response.is_success:
            raise _failure(url, f"it answered {response.status_code}: {response.text!r:.300}")
        document = response.json()
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise _failure(url, str(error) or "it did not answer") from None
    if not isinstance(document, dict):
        raise _failure(url, "its reply is no JSON object")
    return document


def _failure(url: str, cause: str) -> ProviderError:
    """Log why the provider failed, which is the owner's to know, and return the error for the request."""
    _LOG.error("The identity provider at %s has failed: %s.", url, cause)
    return ProviderError()
