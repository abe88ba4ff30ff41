"""Live progress of a run, on a terminal only."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import skillpin
from skillpin_plugins.sdk.terminal import escape_controls

_MOST_ROWS = 15
_MARKS = {
    "succeeded": ("✓", "green"),
    "degraded": ("!", "yellow"),
    "skipped": ("-", "dim"),
    "failed": ("✗", "red"),
    "cancelled": ("✗", "dim"),
    "paused": ("?", "yellow"),
}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


@dataclass
class _Row:
    pin: str
    started: float
    status: str = "running"
    ended: float | None = None
    done: float = 0
    total: float | None = None
    message: str = ""


class Progress:
    """Observes while it is among a project's plugins, and draws while it is entered."""

    def __init__(self, is_wanted: bool) -> None:
        self.plugins = [self] if is_wanted else []
        self._rows: dict[str, _Row] = {}
        self._lock = threading.Lock()
        self._live: Any = None

    @skillpin.hookimpl
    def skillpin_observe(self, event: skillpin.Event) -> None:
        if not event.step or event.type not in ("step", "progress"):
            return
        loop, bracket, rest = event.step.partition("[")
        with self._lock:
            row = self._rows.setdefault(loop, _Row(event.pin or "", event.time))
            if bracket:
                row.done += rest.removesuffix("]").isdigit() and event.data.get("status") in _MARKS
            elif event.type == "progress":
                row.done, row.total, row.message = event.data["done"], event.data["total"], event.data["message"]
            else:
                row.status, row.total = event.data["status"], event.data["total"] or row.total
                row.ended = event.time if row.status in _MARKS else None

    def __enter__(self) -> None:
        if self.plugins:
            from rich.console import Console
            from rich.live import Live

            self._live = Live(
                console=Console(file=sys.stderr), get_renderable=self._draw, refresh_per_second=10, transient=True
            )
            self._live.start()

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        self.__exit__()
        yield
        self.__enter__()

    def _draw(self) -> Any:
        from rich.table import Table
        from rich.text import Text

        with self._lock:
            rows = list(self._rows.items())
        # Steps under way are the last to lose their place on the screen.
        kept = {name for name, _ in sorted(rows, key=lambda entry: entry[1].ended is None)[-_MOST_ROWS:]}
        grid, now = Table.grid(padding=(0, 2)), time.time()
        for name, row in (entry for entry in rows if entry[0] in kept):
            mark, style = _MARKS.get(row.status, (_SPINNER[int(now * 10) % len(_SPINNER)], "cyan"))
            count = f"{row.done:,.0f}/{row.total:,.0f}" if row.total else f"{row.done:,.0f}" if row.done else ""
            cells = (
                f"{mark} {name}",
                row.pin,
                row.status,
                f"{(row.ended or now) - row.started:.1f}s",
                f"{count} {row.message}",
            )
            styles = (style, "dim", style, "dim", "")
            grid.add_row(
                *(Text(escape_controls(cell), look, no_wrap=True) for cell, look in zip(cells, styles, strict=True))
            )
        return grid
