"""Draws the live progress of a run on a terminal."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import skillpin
from skillpin_plugins.sdk.terminal import escape_controls

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table
    from rich.text import Text

_MAX_ROWS = 15
_FRAMES_PER_SECOND = 10
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
# The mark and the style for each status in which a step has stopped.
_STOPPED = {
    "succeeded": ("✓", "green"),
    "degraded": ("!", "yellow"),
    "skipped": ("-", "dim"),
    "failed": ("✗", "red"),
    "cancelled": ("✗", "dim"),
    "paused": ("?", "yellow"),
}


@dataclass
class _Row:
    """A step on the screen. `done` and `total` count the items of a loop, or whatever the skill reports."""

    pin: str
    started: float
    status: str = "running"
    ended: float | None = None
    done: float = 0
    total: float | None = None
    message: str = ""

    def format_count(self) -> str:
        """Return how much is done, such as "3/10"."""
        if self.total:
            return f"{self.done:,.0f}/{self.total:,.0f}"
        if self.done:
            return f"{self.done:,.0f}"
        return ""


class Progress:
    """A table of a run's steps. It observes as a plugin of the project, and draws inside its `with` block."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled
        self._rows: dict[str, _Row] = {}
        self._lock = threading.Lock()
        self._live: Live | None = None

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        """Update the row of the event's step. The items of a loop share the loop's row."""
        if not event.step or event.type not in ("step", "progress"):
            return
        name, bracket, rest = event.step.partition("[")
        data = event.data
        with self._lock:
            row = self._rows.setdefault(name, _Row(event.pin or "", event.time))
            if bracket:
                is_item = rest.removesuffix("]").isdigit()  # And not a step below an item.
                if is_item and data.get("status") in _STOPPED:
                    row.done += 1
            elif event.type == "progress":
                row.done = data["done"]
                row.total = data["total"]
                row.message = data["message"]
            else:
                row.status = data["status"]
                row.total = data["total"] or row.total
                row.ended = event.time if row.status in _STOPPED else None

    def __enter__(self) -> None:
        self._start()

    def __exit__(self, *exception: object) -> None:
        self._stop()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the table off the screen for the block. If the block raises, it stays off."""
        self._stop()
        yield
        self._start()

    def hide(self) -> None:
        """Take the table off the screen for good."""
        self._enabled = False
        self._stop()

    def _start(self) -> None:
        if not self._enabled:
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(file=sys.stderr)
        self._live = Live(
            console=console, get_renderable=self._draw, refresh_per_second=_FRAMES_PER_SECOND, transient=True
        )
        self._live.start()

    def _stop(self) -> None:
        if self._live:
            self._live.stop()

    def _draw(self) -> Table:
        from rich.table import Table

        with self._lock:
            rows = dict(self._rows)
        # Steps that are running are the last to lose their place on the screen.
        running_last = sorted(rows, key=lambda name: rows[name].ended is None)
        visible = set(running_last[-_MAX_ROWS:])
        now = time.time()
        grid = Table.grid(padding=(0, 2))
        for name, row in rows.items():
            if name in visible:
                grid.add_row(*_cells(name, row, now))
        return grid


def _cells(name: str, row: _Row, now: float) -> list[Text]:
    from rich.text import Text

    spinner = _SPINNER[int(now * _FRAMES_PER_SECOND) % len(_SPINNER)]
    mark, status_style = _STOPPED.get(row.status, (spinner, "cyan"))
    seconds = (row.ended or now) - row.started
    cells = [
        (f"{mark} {name}", status_style),
        (row.pin, "dim"),
        (row.status, status_style),
        (f"{seconds:.1f}s", "dim"),
        (f"{row.format_count()} {row.message}", ""),
    ]
    return [Text(escape_controls(text), style, no_wrap=True) for text, style in cells]
