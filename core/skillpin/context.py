"""What a skill can know and do beyond its inputs."""

import logging
from typing import Any, Protocol


class Host(Protocol):
    """The attempt that a `Context` speaks for."""

    def report(self, event: str, data: dict[str, Any]) -> None: ...


class Context:
    """Given to a parameter that is annotated with this class. skillpin makes it; a skill only uses it."""

    __slots__ = ("_host", "attempt", "idempotency_key", "pin")

    def __init__(self, host: Host, pin: str, attempt: int, idempotency_key: str) -> None:
        self._host = host
        self.pin = pin
        self.attempt = attempt
        self.idempotency_key = idempotency_key

    @property
    def log(self) -> logging.Logger:
        """A logger named for the skill."""
        return logging.getLogger(f"skillpin.skills.{self.pin.partition('@')[0].replace('/', '.')}")

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Tell whoever is watching how far the work is."""
        self._host.report("progress", {"done": done, "total": total, "message": message})
