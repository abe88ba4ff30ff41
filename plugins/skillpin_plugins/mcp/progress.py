"""Reports a run's events to an MCP client as progress, which must only ever rise."""

import asyncio
import math
import re
from collections import Counter, deque
from contextlib import suppress
from typing import Any, NamedTuple

from mcp.server.context import ServerRequestContext

import skillpin
from skillpin_plugins.server.exposed import ExposedTool

_MAX_UNSENT = 64  # A slow client misses the oldest reports.
_ENDED = ("succeeded", "degraded", "skipped", "failed")
_OWN_STEP = re.compile(r"(?P<name>\w+)(?P<item>\[\d+\])?")  # A flow's own step or an item of it, and nothing below.


class _Report(NamedTuple):
    """One progress notification."""

    done: float
    total: float | None
    message: str


class Progress:
    """The progress of one call.

    A skill's own figures are passed on. For a flow, each step counts as 1, and a step under way as its share of that.
    """

    def __init__(self, request: ServerRequestContext[Any], tool: ExposedTool) -> None:
        self._request = request
        self._tool = tool
        self._token = (request.meta or {}).get("progress_token")
        self._loop = asyncio.get_running_loop()
        self._wake_up = asyncio.Event()
        self._unsent: deque[_Report] = deque(maxlen=_MAX_UNSENT)
        self._shares: dict[str, float] = {}  # How much of each step is done, from 0 to 1.
        self._ended_items: Counter[str] = Counter()
        self._total_items: dict[str, float] = {}
        self._step_count = 0
        self._done = float("-inf")

    def observe(self, event: skillpin.Event) -> None:
        """Receive an event of the run, on any thread."""
        if self._token is not None and event.step:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._on_event, event.step, event)

    async def report_until(self, task: asyncio.Task[skillpin.Run]) -> None:
        """Send the reports until the task is done. Cancelling this leaves the task running."""
        if self._token is None:
            await asyncio.wait([task])
            return
        task.add_done_callback(lambda _: self._wake_up.set())
        while True:
            await self._wake_up.wait()
            self._wake_up.clear()
            while self._unsent:
                await self._send(self._unsent.popleft())
            if task.done() and not self._wake_up.is_set():
                return

    async def _send(self, report: _Report) -> None:
        """Send a report: over HTTP on the request's own stream, and on stdio on the connection."""
        session = self._request.session
        if self._request.request:
            await session.report_progress(report.done, report.total, report.message or None)
        elif self._token is not None:
            await session.send_progress_notification(self._token, report.done, report.total, report.message or None)

    def _on_event(self, path: str, event: skillpin.Event) -> None:
        skill = self._tool.skill
        if not skill:
            self._on_flow_event(path, event)
        elif skill.kind == "flow":  # Its steps are below the one step of the run.
            self._on_flow_event(path.partition(".")[2], event)
        elif event.type == "progress":
            self._report(event.data["done"], event.data["total"], event.data["message"])

    def _on_flow_event(self, path: str, event: skillpin.Event) -> None:
        step = _OWN_STEP.fullmatch(path)
        if not step or not self._tool.loaded:
            return
        name = step["name"]
        data = event.data
        has_ended = data.get("status") in _ENDED
        if event.type == "step" and data["total"]:
            self._total_items[name] = data["total"]
        if step["item"]:
            self._ended_items[name] += has_ended
            share = self._ended_items[name] / self._total_items.get(name, 1)
        elif event.type == "progress" and data["total"]:
            share = data["done"] / data["total"]
        else:
            share = int(has_ended)
        share = min(share, 1)
        gain = share - self._shares.get(name, 0)
        if gain > 0:
            self._shares[name] = share
            self._step_count = self._step_count or len(self._tool.loaded.graph())
            self._report(max(self._done, 0) + gain, self._step_count, data.get("message") or name)

    def _report(self, done: float, total: float | None, message: str) -> None:
        """Queue a report if it is a rise. What JSON cannot hold is left out or replaced."""
        if not math.isfinite(done) or done <= self._done:
            return
        self._done = done
        if total is not None and not math.isfinite(total):
            total = None
        self._unsent.append(_Report(done, total, str(message or "").encode(errors="replace").decode()))
        self._wake_up.set()
