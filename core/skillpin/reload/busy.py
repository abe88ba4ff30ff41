"""Tells a file that some program writes all the time, such as a log, from one that a person edits."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skillpin.faults import Fault

# A file is busy once it has changed `_BUSY_CHANGES` times in a row, over `_BUSY_SECONDS` seconds or more.
_BUSY_CHANGES = 5
_BUSY_SECONDS = 1.0
_SAME_SAVE_SECONDS = 0.05  # Changes that are closer than this count once.
_SETTLE_SECONDS = 3.0  # A longer pause ends the row. A busy file's content then goes live.
_FORGET_SECONDS = 60.0
_AUTHORED = (".yaml", ".yml", ".md")  # These count only while they grow, as a log does.


@dataclass
class _Writes:
    """A row of changes to one file. `stamp` is its size and its time of change."""

    stamp: tuple[int, int]
    first: float
    last: float
    count: int = 1
    is_busy: bool = False
    is_live: bool = False


class BusyFiles:
    """Tracks the busy files, in `paths`. A change to one starts no reload, and no call waits for it."""

    def __init__(self) -> None:
        self.paths: frozenset[Path] = frozenset()
        self._writes: dict[Path, _Writes] = {}
        self._lock = threading.Lock()

    def note(self, path: Path) -> None:
        """Count a change to a file, if there has been one. May be called from any thread."""
        if path.suffix == ".py":
            return
        with self._lock, suppress(OSError):
            stamp = _stamp(path)
            now = time.monotonic()
            writes = self._writes.setdefault(path, _Writes(stamp, now, now))
            if writes.stamp == stamp:
                return
            is_edit = path.suffix in _AUTHORED and stamp[0] <= writes.stamp[0]
            if not writes.is_busy and (is_edit or now > writes.last + _SETTLE_SECONDS):
                self._writes[path] = _Writes(stamp, now, now)
                return
            writes.stamp = stamp
            writes.is_live = False
            if now > writes.last + _SAME_SAVE_SECONDS:
                writes.last = now
                writes.count += 1
            if writes.count >= _BUSY_CHANGES and now > writes.first + _BUSY_SECONDS:
                writes.is_busy = True
                self.paths |= {path}

    def settled_files(self) -> list[Path]:
        """Return the busy files that have stopped changing or are gone, and need a reload. Called on each poll."""
        for path in self.paths:
            self.note(path)
        now = time.monotonic()
        settled = []
        with self._lock:
            for path, writes in list(self._writes.items()):
                is_gone = writes.is_busy and not os.path.exists(path)
                has_stopped = writes.is_busy and not writes.is_live and now > writes.last + _SETTLE_SECONDS
                if is_gone or has_stopped:
                    settled.append(path)
                if is_gone or now > writes.last + _FORGET_SECONDS:
                    del self._writes[path]
                    self.paths -= {path}
        return settled

    def went_live(self, path: Path) -> None:
        """Note that a file was reloaded. What the reload itself has written to it must not lead to another."""
        with self._lock, suppress(OSError, KeyError):
            writes = self._writes[path]
            writes.stamp = _stamp(path)
            writes.is_live = True

    def faults(self) -> list[Fault]:
        """Return a warning for each busy file."""
        message = "this file is written all the time, so a change to it is not reloaded until it stops"
        hint = "Move it out of this folder. Or exclude it: start its name, or its folder's, with a dot, as in .logs/."
        return [Fault("busy-file", message, hint, str(path), severity="warning") for path in sorted(self.paths)]


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
