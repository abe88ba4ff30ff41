"""Runs an attempt through the middleware that plugins put around its skill."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from skillpin.errors import SkillError
from skillpin.packs.extensions import Middleware, SkillCall

__tracebackhide__ = True


async def call_through(
    middleware: Sequence[Middleware], call: SkillCall, call_skill: Callable[[SkillCall], Awaitable[Any]]
) -> Any:
    """Pass `call` through each middleware in turn and then to `call_skill`, and return the outputs.

    The skill runs at most once. A second run inside one attempt would repeat its side effects with no trace in the
    journal, so it fails the attempt.
    """
    if not middleware:
        return await call_skill(call)
    was_called = False

    async def call_next(call: SkillCall) -> Any:
        nonlocal was_called
        if was_called:
            message = f"middleware called {call.skill.pin} twice in one attempt. To try again, use `retry`"
            raise SkillError(message, "called-twice", retry=False)
        was_called = True
        return await call_through(middleware[1:], call, call_skill)

    return await middleware[0](call, call_next)
