"""Lets the command end although a skill has left a thread or a process behind, which Python would wait for."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from skillpin_plugins.sdk.terminal import Terminal

_TIMEOUT = 3  # Seconds.


def reset_sigterm_in_forks() -> None:
    """Make SIGTERM end a process that a skill forks, whatever handler this command has for it.

    `multiprocessing` ends its workers with SIGTERM and then waits for them. A handler written in Python does not run
    in a worker that is just entering a blocking call, so the skill would wait for ever.
    """
    if sys.platform == "win32":
        return
    masks = threading.local()

    def block_signal() -> None:
        # Otherwise a child would lose a signal that came before its handler was reset.
        masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def unblock_signal() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.before)

    def reset_handler() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock_signal()

    os.register_at_fork(before=block_signal, after_in_parent=unblock_signal, after_in_child=reset_handler)


def limit_shutdown(terminal: Terminal, exit_code: int) -> None:
    """End the process with `exit_code` if Python is still waiting for threads in a few seconds.

    Call this as the command ends. Child processes of `multiprocessing` that are left by then are killed.
    """
    has_joined = threading.Event()
    atexit.register(has_joined.set)  # Python runs this handler first, once all its threads have ended.

    def give_up() -> None:
        multiprocessing = sys.modules.get("multiprocessing")
        children = multiprocessing.active_children() if multiprocessing else []
        if children or not has_joined.is_set():
            with suppress(OSError, ValueError):
                terminal.message(
                    f"A skill left a thread or a process running. It is stopped, after {_TIMEOUT} s.", colour="yellow"
                )
        for child in children:
            child.kill()
        # A pool's thread ends with its processes. Python then exits by itself, and two exits at once could crash it.
        if not has_joined.wait(_TIMEOUT if children else 0):
            _exit_now(exit_code)

    _after_timeout(give_up)


def _exit_now(exit_code: int) -> None:
    """Run the exit handlers, and end the process without waiting for its threads."""
    _after_timeout(lambda: os._exit(exit_code))  # An exit handler may wait for such a thread too.
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(exit_code)


def _after_timeout(action: Callable[[], None]) -> None:
    timer = threading.Timer(_TIMEOUT, action)
    timer.daemon = True
    with suppress(RuntimeError):  # Some versions of Python start no thread while they shut down.
        timer.start()
