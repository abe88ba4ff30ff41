"""A run's events as MCP progress, which must only ever rise."""

import asyncio
import math
import re
from collections import Counter, deque
from contextlib import suppress
from typing import Any

from mcp.server.context import ServerRequestContext

import skillpin
from skillpin_plugins.server.exposed import ExposedTool

_BACKLOG = 64
_ENDED = ("succeeded", "degraded", "skipped", "failed")


class Progress:
    """A skill's own figures are passed on. For a flow they are its steps, and shares of those under way."""

    def __init__(self, request: ServerRequestContext[Any], offer: ExposedTool) -> None:
        self.run_id: str | None = None
        self._request = request
        self._offer = offer
        self._is_wanted = (request.meta or {}).get("progress_token") is not None
        self._loop = asyncio.get_running_loop()
        self._stirred = asyncio.Event()
        self._reports: deque[tuple[float, float | None, str]] = deque(maxlen=_BACKLOG)
        self._shares: dict[str, float] = {}
        self._items: Counter[str] = Counter()
        self._totals: dict[str, int] = {}
        self._steps = 0
        self._last = float("-inf")

    def notice(self, event: skillpin.Event) -> None:
        """From any thread."""
        self.run_id = self.run_id or event.run_id
        if self._is_wanted and event.step and event.run_id == self.run_id:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._take, event.step, event)

    async def report_until(self, task: asyncio.Task[skillpin.Run]) -> skillpin.Run:
        if not self._is_wanted:
            return await asyncio.shield(task)
        task.add_done_callback(lambda _: self._stirred.set())
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            while self._reports:
                done, total, message = self._reports.popleft()
                await self._request.session.report_progress(done, total, message or None)
            if task.done() and not self._stirred.is_set():
                return task.result()

    def _take(self, path: str, event: skillpin.Event) -> None:
        skill, data = self._offer.skill, event.data
        if skill and skill.kind != "flow":
            if event.type == "progress":
                self._report(data["done"], data["total"], data["message"])
            return
        found = re.fullmatch(r"(\w+)(\[\d+\])?", path.partition(".")[2] if skill else path)
        if not found or not self._offer.loaded:
            return
        name, has_ended = found[1], data.get("status") in _ENDED
        if event.type == "step" and data["total"]:
            self._totals[name] = data["total"]
        if found[2]:
            self._items[name] += has_ended
            share = self._items[name] / self._totals.get(name, 1)
        else:
            share = data["done"] / data["total"] if event.type == "progress" and data["total"] else has_ended
        gain = min(share, 1) - self._shares.get(name, 0)
        if gain > 0:
            self._shares[name], self._steps = min(share, 1), self._steps or len(self._offer.loaded.graph())
            self._report(max(self._last, 0) + gain, self._steps, data.get("message") or name)

    def _report(self, done: float, total: float | None, message: str) -> None:
        if done > self._last and math.isfinite(done):
            self._last = done
            total = total if total is not None and math.isfinite(total) else None
            self._reports.append((done, total, str(message or "").encode(errors="replace").decode()))
            self._stirred.set()
