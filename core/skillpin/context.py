"""What a skill can know and do beyond its inputs."""

import logging
import os
from collections.abc import Awaitable, Mapping
from typing import Any, Protocol

from skillpin.errors import SkillError

__tracebackhide__ = True


class Paused(BaseException):
    """Unwinds a skill whose question has no answer yet. It is no `Exception`, so that `except Exception` lets it by."""


class Host(Protocol):
    """The attempt that a `Context` speaks for."""

    def progress(self, done: float, total: float | None, message: str) -> None: ...

    def secret(self, name: str) -> None: ...

    def call(self, pin: str, inputs: Mapping[str, Any]) -> Awaitable[dict[str, Any]]: ...

    def ask(self, question: str, schema: Any) -> Awaitable[Any]: ...


class Context:
    """Given to a parameter that is annotated with this class. skillpin makes it; a skill only uses it.

    `attempt` counts from 1. `feedback` says why the last attempt was rejected. `idempotency_key` is the same for
    every attempt of a step, across resumes too.
    """

    __slots__ = ("_host", "attempt", "feedback", "idempotency_key", "pin")

    def __init__(self, host: Host, pin: str, attempt: int, idempotency_key: str, feedback: str | None) -> None:
        self._host = host
        self.pin = pin
        self.attempt = attempt
        self.idempotency_key = idempotency_key
        self.feedback = feedback

    @property
    def log(self) -> logging.Logger:
        """A logger named for the skill."""
        return logging.getLogger(f"skillpin.skills.{self.pin.partition('@')[0].replace('/', '.')}")

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Tell whoever is watching how far the work is."""
        self._host.progress(done, total, message)

    def secret(self, name: str) -> str:
        """An environment variable, which is from now on masked wherever skillpin records or prints."""
        if name not in os.environ:
            raise SkillError(f"the environment variable {name} is not set", "missing-secret", retry=False)
        self._host.secret(name)
        return os.environ[name]

    async def call(self, pin: str, inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The outputs of a skill listed under `requires`, or its `SkillError`. The call is journaled."""
        return await self._host.call(pin, inputs or {})

    async def ask(self, question: str, schema: Any = "string") -> Any:
        """A person's answer, which fits `schema`: a JSON Schema, or a type's name.

        Until there is one the run pauses. The function is then run again from its start.
        """
        return await self._host.ask(question, schema)
