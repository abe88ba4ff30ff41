"""What the flags of `serve` ask for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import skillpin
from skillpin_plugins.server.guard import is_loopback


@dataclass(frozen=True)
class Address:
    """Where an HTTP server listens, the other `names` by which it is reached, and the token that it asks for."""

    host: str
    port: int
    names: Sequence[str]
    token: str | None = field(repr=False)

    @classmethod
    def validate(cls, host: str, port: int, names: Sequence[str]) -> Self:
        """Return the address with `SKILLPIN_TOKEN`. Raise `CheckError` if it is not loopback and there is no token."""
        token = os.environ.get("SKILLPIN_TOKEN", "").strip() or None
        is_local = all(is_loopback(name) for name in (host, *names))
        if not token and not is_local:
            hint = "Set SKILLPIN_TOKEN to a long random text. Callers send it as a bearer token."
            raise skillpin.CheckError(skillpin.Fault("missing-token", "other machines could reach this server", hint))
        return cls(host, port, names, token)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `serve`, under their own names. Without an `address`, it serves on stdio."""

    address: Address | None
    expose: Sequence[str]
    catalog: bool
    wait: float | None
    caller_approves: bool
    no_web: bool
    locked: bool
