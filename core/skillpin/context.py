"""What a skill can know and do beyond its inputs.

Isolated workers import this module too, so it may need nothing but the standard library.
"""

import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, Literal, Protocol

from skillpin.errors import SkillError

__tracebackhide__ = True


class Paused(BaseException):
    """Unwinds a skill that must wait for an answer or a time. It is no `Exception`, so `except Exception` misses it."""


class Backend(Protocol):
    """Carries out what a `Context` is asked to do, in this process or in an isolated worker."""

    def progress(self, done: float, total: float | None, message: str) -> None:
        """Send a progress event."""

    def secret(self, name: str) -> None:
        """Mask the value of this environment variable from now on."""

    def call(self, pin: str, inputs: Mapping[str, Any]) -> Awaitable[dict[str, Any]]:
        """Call another skill."""

    def ask(self, question: str, schema: Any, expires: str | float | None = None) -> Awaitable[Any]:
        """Ask a person."""

    def sleep(self, duration: str | float) -> Awaitable[None]:
        """Wait for a length of time."""

    def use(self, key: str, inputs: Mapping[str, Any]) -> Awaitable[dict[str, Any]]:
        """Call the skill of the `use` that has this key."""

    def step(
        self, name: str, effects: Any, work: Callable[[], Awaitable[Any]], captured: Mapping[str, Any]
    ) -> Awaitable[Any]:
        """Do `work` as a step, or recall its result. `captured` are the variables that it uses."""

    def add_file(self, file: Any) -> bool:
        """Keep a `File` until the attempt is over. Return False if it already is."""

    def drafts(self) -> os.PathLike[str] | str | None:
        """Return the folder in which a new `File` has its bytes."""


current_context: ContextVar["Context | None"] = ContextVar("skillpin_context", default=None)
"""The context of the skill that is running, through which a `use` makes its calls."""
_in_step_of: ContextVar["Context | None"] = ContextVar("skillpin_in_step", default=None)


class Context:
    """A skill's link to its run. A function gets one through a parameter that is annotated with this class.

    Attributes:
        pin: The skill's own pin.
        attempt: The number of this attempt, from 1.
        idempotency_key: A key that is the same for every attempt of a step, across resumes too.
        feedback: Why the last attempt failed, or None in the first.
    """

    __slots__ = ("_backend", "attempt", "feedback", "idempotency_key", "pin")

    def __init__(self, backend: Backend, pin: str, attempt: int, idempotency_key: str, feedback: str | None) -> None:
        self._backend = backend
        self.pin = pin
        self.attempt = attempt
        self.idempotency_key = idempotency_key
        self.feedback = feedback

    @property
    def log(self) -> logging.Logger:
        """A logger named for the skill."""
        return logging.getLogger(f"skillpin.skills.{self.pin.partition('@')[0].replace('/', '.')}")

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Report how far the work is to whoever is watching."""
        self._backend.progress(done, total, message)

    def secret(self, name: str) -> str:
        """Return an environment variable, and from now on mask it wherever skillpin records or prints."""
        if name not in os.environ:
            raise SkillError(f"the environment variable {name} is not set", "missing-secret", retry=False)
        self._backend.secret(name)
        return os.environ[name]

    async def call(self, pin: str, inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Call a skill that is listed under `requires`. Return its outputs, or raise its `SkillError`.

        The call is journaled, so it is not made again when this function is.
        """
        self._refuse_in_step()
        return await self._backend.call(pin, inputs or {})

    async def ask(self, question: str, schema: Any = "string", *, expires: str | float | None = None) -> Any:
        """Ask a person, and return an answer that fits `schema`: a JSON Schema, or a type's name.

        Until there is an answer the run pauses. The function is then run again from its start.
        With `expires`, such as "2d", a `SkillError` with the code `expired` is raised if there is none by then.
        """
        self._refuse_in_step()
        if expires is None:
            return await self._backend.ask(question, schema)
        return await self._backend.ask(question, schema, expires)

    async def sleep(self, duration: str | float) -> None:
        """Wait for a length of time, such as "3d" or a number of seconds. A crash or a resume does not start it anew.

        Over a minute, the run pauses. As after a question, the function may then be run again from its start.
        """
        self._refuse_in_step()
        await self._backend.sleep(duration)

    async def step(
        self, name: str, function: Callable[[], Any], *, effects: Literal["none", "reads", "writes"] | None = None
    ) -> Any:
        """Call a function once. When this code runs again, the result comes from the journal.

        The function takes no arguments, and may be plain or async. Its result is returned as JSON data, and its
        exception is raised as a `SkillError`. Without `effects` it counts as one that writes.
        """
        from skillpin.step_bodies import captured_by, run_body

        self._refuse_in_step()
        if not isinstance(name, str) or not name or not callable(function):
            raise TypeError('a step has a name and a function, as in `ctx.step("number", lambda: uuid4().hex)`')
        if effects not in (None, "none", "reads", "writes"):
            raise ValueError(f'the effects of a step are "none", "reads" or "writes", not {effects!r}')

        async def work() -> Any:
            token = _in_step_of.set(self)
            try:
                return await run_body(function)
            finally:
                _in_step_of.reset(token)

        return await self._backend.step(name, effects, work, captured_by(function))

    def make_current(self) -> None:
        """Have `use` make its calls through this context. It is for a kind that runs skills in another process."""
        current_context.set(self)

    def _use(self, key: str, inputs: Mapping[str, Any]) -> Awaitable[dict[str, Any]]:
        self._refuse_in_step()
        return self._backend.use(key, inputs)

    def _refuse_in_step(self) -> None:
        if _in_step_of.get() is self:
            message = "the function of a `ctx.step` may not call a skill, ask, sleep, or have steps. Do that outside it"
            raise SkillError(message, "nested-step", retry=False)
