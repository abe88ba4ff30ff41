"""Tells a file that some program writes all the time, such as a log, from one that a person edits."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skillpin.faults import Fault

# A file is busy once it has changed `_CHANGES` times in a row, over `_SPAN` seconds or more.
_CHANGES = 5
_SPAN = 1.0
_SAME_SAVE = 0.05  # Changes that are closer than this count once.
_STILL = 3.0  # A longer pause ends the row. A busy file's content then goes live.
_FORGIVEN = 60.0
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
    """`paths` are the busy files. A change to one starts no reload, and no call waits for it."""

    def __init__(self) -> None:
        self.paths: frozenset[Path] = frozenset()
        self._writes: dict[Path, _Writes] = {}
        self._lock = threading.Lock()

    def note(self, path: Path) -> None:
        """Count a change to a file, if there has been one. From any thread."""
        if path.suffix == ".py":
            return
        with self._lock, suppress(OSError):
            stamp, now = _stamp(path), time.monotonic()
            writes = self._writes.setdefault(path, _Writes(stamp, now, now))
            if writes.stamp == stamp:
                return
            is_edit = path.suffix in _AUTHORED and stamp[0] <= writes.stamp[0]
            if not writes.is_busy and (is_edit or now > writes.last + _STILL):
                self._writes[path] = _Writes(stamp, now, now)
                return
            writes.stamp, writes.is_live = stamp, False
            if now > writes.last + _SAME_SAVE:
                writes.last = now
                writes.count += 1
            if writes.count >= _CHANGES and now > writes.first + _SPAN:
                writes.is_busy = True
                self.paths |= {path}

    def come_to_rest(self) -> list[Path]:
        """The busy files whose last change is not live, and which are now still or gone. For each poll."""
        for path in self.paths:
            self.note(path)
        now, rested = time.monotonic(), []
        with self._lock:
            for path, writes in list(self._writes.items()):
                is_gone = writes.is_busy and not os.path.exists(path)
                if writes.is_busy and (is_gone or (not writes.is_live and now > writes.last + _STILL)):
                    rested.append(path)
                if is_gone or now > writes.last + _FORGIVEN:
                    del self._writes[path]
                    self.paths -= {path}
        return rested

    def went_live(self, path: Path) -> None:
        """What the reload itself has written to the file must not lead to another."""
        with self._lock, suppress(OSError, KeyError):
            writes = self._writes[path]
            writes.stamp, writes.is_live = _stamp(path), True

    def faults(self) -> list[Fault]:
        message = "this file is written all the time, so a change to it is not reloaded until it stops"
        hint = "Move it out of this folder. Or exclude it: start its name, or its folder's, with a dot, as in .logs/."
        return [Fault("busy-file", message, hint, str(path), severity="warning") for path in sorted(self.paths)]


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
