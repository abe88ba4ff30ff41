"""Finds out whose a bearer token is, by `SKILLPIN_TOKEN` and the section `access` as that now stands."""

import hmac
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import skillpin
from skillpin_plugins.server.access import OWNER, User
from skillpin_plugins.server.addresses import is_protected
from skillpin_plugins.server.oidc import CredentialError, Provider, patterns_of

_OWNERS_TOKEN = "SKILLPIN_TOKEN"
_MIN_SECRET_LENGTH = 8  # A shorter one could not be masked.
_LOG = logging.getLogger("skillpin.serve")


@dataclass(frozen=True)
class Token:
    """A token that the server knows, under its name in `access`."""

    name: str
    secret: str = field(repr=False)
    user: User


class Policy:
    """Who is let in, under one version of the settings.

    Args:
        section: The section `access`, or None if the project has none.
        owners_token: The value of `SKILLPIN_TOKEN`.

    Attributes:
        has_names: Whether there is such a section, so that all who are let in have a name.
        is_open: Whether a request needs no token.
        tokens: The tokens by name.
        provider: The provider of `oidc`, if there is one.
        faults: What is wrong with the section. A token or a provider with a fault lets nobody in.
    """

    def __init__(self, section: Mapping[str, Any] | None, owners_token: str | None) -> None:
        self.has_names = section is not None
        self.is_open = section is None and not owners_token
        self.tokens: dict[str, Token] = {}
        self.faults: list[skillpin.Fault] = []
        entries = (section or {}).get("tokens") or {}
        if owners_token:
            admin = User(_OWNERS_TOKEN, ("admin",)) if self.has_names else OWNER
            self.tokens[_OWNERS_TOKEN] = Token(_OWNERS_TOKEN, owners_token, admin)
        for name, entry in entries.items():
            if not name.startswith("x-"):
                self._add_token(name, entry)
        self._drop_shared_tokens()
        oidc = (section or {}).get("oidc")
        self.provider = self._make_provider(oidc, [_OWNERS_TOKEN, *entries]) if oidc else None

    def find_token(self, given: bytes) -> Token | None:
        """Return the token that has this value."""
        return next((each for each in self.tokens.values() if hmac.compare_digest(given, each.secret.encode())), None)

    async def identify(self, bearer_token: bytes) -> User:
        """Return whose a bearer token is. Raises `CredentialError` and `ProviderError`."""
        if token := self.find_token(bearer_token):
            return token.user
        if self.provider and bearer_token.count(b".") == 2:
            return await self.provider.verify_bearer_token(bearer_token)
        wanted = "a token of this server" if self.has_names else f"the server's {_OWNERS_TOKEN}"
        raise CredentialError(f"send {wanted} as `Authorization: Bearer ...`")

    def _add_token(self, name: str, entry: Mapping[str, Any]) -> None:
        secret = entry["token"].strip()
        if name.casefold() in map(str.casefold, [_OWNERS_TOKEN, "", *self.tokens]):
            self._refuse(f'the name "{name}" of a token is empty or taken', "Rename it.")
        elif "expose" in entry and entry["role"] in ("viewer", "reviewer"):
            message = f'the token "{name}" has `expose`, but a {entry["role"]} starts nothing and reads every run'
            self._refuse(message, "Remove `expose`.")
        elif 0 < len(secret) < _MIN_SECRET_LENGTH:
            self._refuse(f'the token "{name}" has under {_MIN_SECRET_LENGTH} characters', "Use a long random text.")
        elif secret:
            self.tokens[name] = Token(name, secret, User(name, (entry["role"],), patterns_of(entry)))
        else:
            _LOG.warning('The token "%s" is empty, and lets nobody in.', name)

    def _drop_shared_tokens(self) -> None:
        names_by_secret: dict[str, list[str]] = {}
        for token in self.tokens.values():
            names_by_secret.setdefault(token.secret, []).append(token.name)
        for names in names_by_secret.values():
            if len(names) > 1:
                self._refuse(f"the tokens {' and '.join(names)} have the same value", "Give each its own.")
                for name in names:
                    del self.tokens[name]

    def _make_provider(self, settings: Mapping[str, Any], token_names: list[str]) -> Provider | None:
        if not is_protected(settings["issuer"]):
            self._refuse("the `issuer` has no TLS, so its keys could be forged", "Give its https:// address.")
        elif "audience" not in settings and "client_id" not in settings:
            self._refuse("`oidc` lets nobody in", "Give `audience` for bearer tokens, or `client_id` for the web view.")
        elif "client_id" in settings and len(settings["client_secret"].strip()) < _MIN_SECRET_LENGTH:
            self._refuse(f"the `client_secret` has under {_MIN_SECRET_LENGTH} characters", "Set the provider's.")
        else:
            return Provider(settings, token_names)
        return None

    def _refuse(self, message: str, hint: str) -> None:
        self.faults.append(skillpin.Fault("bad-access", message, hint, "skillpin.yaml"))


class Accounts:
    """Keeps a server's `Policy` in step with its project's settings. Raises `CheckError` if the first has a fault."""

    def __init__(self, project: skillpin.Project, owners_token: str | None) -> None:
        self._project = project
        self._owners_token = owners_token
        self._section = self._read_section()
        self._policy = Policy(self._section, owners_token)
        if self._policy.faults:
            raise skillpin.CheckError(self._policy.faults)

    @property
    def policy(self) -> Policy:
        """Return the policy that holds now. No edit opens a server that has had `access`."""
        section = self._read_section()
        if section != self._section:
            self._section = section
            if section is None:
                _LOG.warning("`access` is gone from skillpin.yaml. Until a restart, only %s lets in.", _OWNERS_TOKEN)
            self._policy = Policy(section or {}, self._owners_token)
            for fault in self._policy.faults:
                _LOG.error("A part of `access` lets nobody in.\n%s", fault)
        return self._policy

    def _read_section(self) -> Mapping[str, Any] | None:
        settings = self._project.settings
        return (settings["access"] or {}) if "access" in settings else None
