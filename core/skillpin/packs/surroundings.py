"""Keeps what a skill does to the current folder, and to stdout and stderr, from reaching other skills.

`os.chdir` and `os.fchdir` are wrapped, since only the moment of the change tells whose it is: a skill's or the host
program's. The wrappers do what the originals do.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

__tracebackhide__ = True

FOLDER_REMEDY = "Use whole paths, or `cwd=` for a subprocess, or set `isolation: process`"
_CLONE_FS = 0x200
_chdir = os.chdir


class Guest:
    """A skill's code at work: an import or a call.

    `folder` is where it has moved to, if it has. While it is there, `home` is the folder to go back to.
    """

    folder: str | None = None
    home: str | None = None

    def moved(self, folder: str) -> None:
        self.folder = folder

    def go_home(self) -> None:
        home, self.home = self.home, None
        _away.discard(self)
        if home:
            with suppress(OSError):
                _chdir(home)

    def go_back(self) -> None:
        """Return to its own folder, after other code has had a turn."""
        if self.folder:
            self.note_home()
            with suppress(OSError):
                _chdir(self.folder)

    def note_home(self) -> None:
        """Call this before it moves."""
        if self.home:
            return
        with suppress(OSError):  # The current folder has been deleted.
            self.home = next((each.home for each in list(_away) if each.home), None) or os.getcwd()
        if this_thread.is_disposable and not this_thread.has_own_folder:
            this_thread.has_own_folder = _unshare_folder()
        if not this_thread.has_own_folder:
            _away.add(self)


class _Thread(threading.local):
    """A thread that `is_disposable` may be given a current folder of its own, and must then not be used again."""

    is_disposable = False
    has_own_folder = False


this_thread = _Thread()
current_guest: ContextVar[Guest | None] = ContextVar("skillpin_guest", default=None)
guests: set[Guest] = set()
_away: set[Guest] = set()  # Those that have moved the whole process.


@contextmanager
def importing() -> Iterator[Guest]:
    """Around code that imports a pack."""
    watch_folder()
    guest = Guest()
    before = current_guest.set(guest)
    guests.add(guest)
    try:
        yield guest
    finally:
        guests.discard(guest)
        current_guest.reset(before)
        guest.go_home()
        reopen_streams()


@cache
def watch_folder() -> None:
    for name in ("chdir", "fchdir"):
        if original := getattr(os, name, None):
            setattr(os, name, _watched(original))


def _watched(original: Callable[..., None]) -> Callable[..., None]:
    @wraps(original)
    def change(*arguments: Any, **options: Any) -> None:
        guest = current_guest.get() or _starter_of_thread()
        if guest:
            guest.note_home()
        original(*arguments, **options)
        if guest:
            guest.moved(os.getcwd())

    change.__module__ = "os"  # So that it can be pickled, as a pool's initializer.
    if original in os.supports_fd:
        os.supports_fd.add(change)
    return change


def _starter_of_thread() -> Guest | None:
    """A thread that a skill starts has no context. If only one skill is at work, the thread is taken for its own."""
    at_work = list(guests)
    is_main = threading.current_thread() is threading.main_thread()
    return at_work[0] if len(at_work) == 1 and not is_main else None


def _unshare_folder() -> bool:
    """Give this thread a current folder of its own. Only Linux can, and a sandbox may forbid it."""
    if sys.platform != "linux":
        return False
    try:
        import ctypes

        return bool(ctypes.CDLL(None).unshare(_CLONE_FS) == 0)
    except (ImportError, OSError, AttributeError):
        return False


def reopen_streams() -> None:
    """If a skill has closed stdout or stderr, every later `print` would raise."""
    try:
        if not (sys.stdout.closed or sys.stderr.closed):
            return
    except (AttributeError, ValueError):  # No stream at all, or one whose buffer was taken.
        return
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        with suppress(OSError):
            if getattr(sys, name).closed:
                stream = open(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
                setattr(sys, name, stream)
