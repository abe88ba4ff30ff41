"""Lets the command end although a skill has left a thread or a process behind, which Python would wait for."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from skillpin_plugins.sdk.terminal import Terminal

_GRACE = 3


def let_forks_be_terminated() -> None:
    """Make SIGTERM end a process that a skill forks, whatever handler this command has for it.

    `multiprocessing` ends its workers with SIGTERM and then waits for them. A handler written in Python does not run
    in a worker that is just entering a blocking call, so the skill would wait for ever.
    """
    if sys.platform == "win32":
        return
    masks = threading.local()

    def hold_signal() -> None:  # Otherwise a child would drop a signal that came before its handler was reset.
        masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def release_signal() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.before)

    def reset_handler() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        release_signal()

    os.register_at_fork(before=hold_signal, after_in_parent=release_signal, after_in_child=reset_handler)


def exit_soon(terminal: Terminal, code: int) -> None:
    """Call this as the command ends. If Python is still waiting after a grace, the process ends with `code`."""
    has_joined = threading.Event()
    atexit.register(has_joined.set)  # Python runs this first, once it has no thread to wait for.

    def give_up() -> None:
        module = sys.modules.get("multiprocessing")
        children = module.active_children() if module else []
        if children or not has_joined.is_set():
            with suppress(OSError, ValueError):
                terminal.message(
                    f"A skill left a thread or a process running. It is stopped, after {_GRACE} s.", colour="yellow"
                )
        for child in children:
            child.kill()
        if not has_joined.is_set():
            _exit_now(code)

    _after_grace(give_up)


def _exit_now(code: int) -> None:
    _after_grace(lambda: os._exit(code))  # An exit handler may wait for that thread too.
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(code)


def _after_grace(action: Callable[[], None]) -> None:
    timer = threading.Timer(_GRACE, action)
    timer.daemon = True
    with suppress(RuntimeError):  # Some versions of Python start no thread while they shut down.
        timer.start()
