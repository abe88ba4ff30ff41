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


class SkillCode:
    """A skill's code while it runs: an import or a call.

    Attributes:
        folder: The folder that it has changed to, if it has.
        outer_folder: While it is in that folder, the one to restore afterwards.
    """

    folder: str | None = None
    outer_folder: str | None = None

    def moved(self, folder: str) -> None:
        """Note that it has changed the current folder."""
        self.folder = folder

    def restore_folder(self) -> None:
        """Change back to the folder that other code expects."""
        outer_folder = self.outer_folder
        self.outer_folder = None
        _moved_process.discard(self)
        if outer_folder:
            with suppress(OSError):
                _chdir(outer_folder)

    def reenter_folder(self) -> None:
        """Change to its own folder again, after other code has had a turn."""
        if self.folder:
            self.before_move()
            with suppress(OSError):
                _chdir(self.folder)

    def before_move(self) -> None:
        """Remember the folder to restore. Where the system allows, keep the move to this one thread."""
        if self.outer_folder:
            return
        with suppress(OSError):  # The current folder has been deleted.
            # While another skill has moved the process, the current folder is not the one to restore.
            earlier = (other.outer_folder for other in list(_moved_process) if other.outer_folder)
            self.outer_folder = next(earlier, None) or os.getcwd()
        if this_thread.is_disposable and not this_thread.has_own_folder:
            this_thread.has_own_folder = _unshare_folder()
        if not this_thread.has_own_folder:
            _moved_process.add(self)


class _Thread(threading.local):
    """A thread that `is_disposable` may be given a current folder of its own, and must then not be used again."""

    is_disposable = False
    has_own_folder = False


this_thread = _Thread()
current_code: ContextVar[SkillCode | None] = ContextVar("skillpin_guest", default=None)
running_code: set[SkillCode] = set()
_moved_process: set[SkillCode] = set()  # Those that have moved the whole process.


@contextmanager
def importing() -> Iterator[SkillCode]:
    """Guard a block that imports a pack. Afterwards the current folder and the streams are as they were."""
    watch_folder()
    code = SkillCode()
    before = current_code.set(code)
    running_code.add(code)
    try:
        yield code
    finally:
        running_code.discard(code)
        current_code.reset(before)
        code.restore_folder()
        reopen_streams()


@cache
def watch_folder() -> None:
    """Wrap `os.chdir` and `os.fchdir`, once."""
    for name in ("chdir", "fchdir"):
        if original := getattr(os, name, None):
            setattr(os, name, _watched(original))


def _watched(original: Callable[..., None]) -> Callable[..., None]:
    @wraps(original)
    def change(*arguments: Any, **options: Any) -> None:
        code = current_code.get() or _starter_of_thread()
        if code:
            code.before_move()
        original(*arguments, **options)
        if code:
            code.moved(os.getcwd())

    change.__module__ = "os"  # So that it can be pickled, as a pool's initializer.
    if original in os.supports_fd:
        os.supports_fd.add(change)
    return change


def _starter_of_thread() -> SkillCode | None:
    """Guess which skill started this thread, which has no context: the only one that is running, if so."""
    running = list(running_code)
    is_main = threading.current_thread() is threading.main_thread()
    return running[0] if len(running) == 1 and not is_main else None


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
    """Open stdout and stderr again if a skill has closed them, since every later `print` would raise."""
    try:
        if not (sys.stdout.closed or sys.stderr.closed):
            return
    except (AttributeError, ValueError):  # No stream at all, or one whose buffer was taken.
        return
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        with suppress(OSError):
            if getattr(sys, name).closed:
                stream = open(  # noqa: SIM115
                    descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False
                )
                setattr(sys, name, stream)
