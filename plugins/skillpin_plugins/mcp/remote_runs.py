"""Follows the run of another skillpin that serves with `--wait`, when a call returns without its result.

The run's id is journaled. So a resume or the next attempt goes on with that run, and does not start a second.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

import skillpin
from skillpin_plugins.sdk.remote.settings import Json

if TYPE_CHECKING:
    from mcp.types import CallToolResult

    from skillpin_plugins.mcp.connection import Connection

_CANCEL_TIMEOUT = 5


def is_pending(result: CallToolResult) -> bool:
    """Return whether a result says that its run goes on, and can be followed."""
    return {"skillpin/run_id", "skillpin/questions"} <= (result.meta or {}).keys()


class RemoteRun:
    """The remote run of one attempt, if it comes to have one.

    Attributes:
        id: The id of the run that is being followed.
    """

    def __init__(self, attempt: skillpin.Attempt, inputs: Json) -> None:
        self.id: str | None = None
        self._attempt = attempt
        self._inputs = inputs

    async def result(self, call: Callable[[str | None], Awaitable[CallToolResult]]) -> CallToolResult:
        """Return the result of `call(None)` or, if that is pending, of `call` with its run's id."""
        attempt = self._attempt
        for number in count():  # Of the remote runs that this step has had to follow.
            key = {"number": number, "inputs": self._inputs}
            begun = await attempt.recall("remote-run", key)
            if not begun:
                result = await call(None)
                if not is_pending(result):
                    return result
                self.id = (result.meta or {})["skillpin/run_id"]
                begun = await self._note("remote-run", key, run_id=self.id)
            ended = await attempt.recall("remote-end", key)
            if ended and ended["attempt"] != attempt.attempt:  # An earlier attempt has had its result.
                continue
            self.id = begun["run_id"]
            result = await call(self.id)
            meta = result.meta or {}
            if meta.get("skillpin/status") == "cancelled" and begun["attempt"] != attempt.attempt:  # It timed out.
                continue
            if "skillpin/status" in meta or "skillpin/run_id" not in meta:  # Otherwise only the request was refused.
                await self._note("remote-end", key)
            break
        return result

    async def cancel(self, connection: Connection) -> None:
        """Cancel the run, if the server can be reached."""
        with suppress(skillpin.SkillError, TimeoutError):
            async with asyncio.timeout(_CANCEL_TIMEOUT):
                await connection.send(lambda session: session.call_tool("run_cancel", {"run_id": self.id}))

    async def _note(self, role: str, key: Json, **facts: object) -> Json:
        """Journal facts with the number of the attempt that has learned them."""

        async def stamp() -> Json:
            return {**facts, "attempt": self._attempt.attempt}

        return await self._attempt.record(role, key, stamp)
