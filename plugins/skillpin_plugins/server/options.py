"""What the flags of `serve` ask for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import skillpin
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.server.addresses import is_loopback


@dataclass(frozen=True)
class Address:
    """Where an HTTP server listens, the other `names` by which it is reached, and the token that it asks for."""

    host: str
    port: int
    names: Sequence[str]
    token: str | None = field(repr=False)

    @classmethod
    def with_token(cls, host: str, port: int, names: Sequence[str]) -> Self:
        """Return the address with `SKILLPIN_TOKEN`."""
        return cls(host, port, names, os.environ.get("SKILLPIN_TOKEN", "").strip() or None)

    def require_guard(self, *, needs_token: bool) -> None:
        """Raise `CheckError` if other machines could reach a server that asks for no token."""
        if not needs_token and not all(is_loopback(name) for name in (self.host, *self.names)):
            hint = "Add `access` to skillpin.yaml, or set SKILLPIN_TOKEN to a long random text for callers to send."
            raise skillpin.CheckError(skillpin.Fault("missing-token", "other machines could reach this server", hint))


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `serve`, under their own names. Without an `address`, it serves on stdio."""

    address: Address | None
    expose: Sequence[str]
    catalog: bool
    wait: float | None
    caller_approves: bool
    no_web: bool
    drain: Drain
    worker: bool
