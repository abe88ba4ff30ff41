"""The config and the open resources of one snapshot of a pack, in this process."""

import asyncio
import atexit
import contextvars
import logging
import threading
import traceback
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillpin_plugins.python.instances import Instance, running_loop
from skillpin_plugins.python.openers import Arguments, Opener

if TYPE_CHECKING:
    from skillpin_plugins.python.config_values import ReadConfig

Loop = asyncio.AbstractEventLoop

CLOSE_TIMEOUT = 10  # Seconds for which the end of a project, or of a worker, waits for resources to close.
_LOG = logging.getLogger("skillpin.resources")


class ResourceStore:
    """Opens each resource of scope `pack` once, and an async one once for each event loop.

    Attributes:
        lent: The objects that stand in for resources, by name.
        closed: Is done once `close` has been called, and all that was opened has closed.
    """

    def __init__(self, pack: str, config: Mapping[str, Any], root: Path, lent: Mapping[str, Any]) -> None:
        self.lent = lent
        self.closed: Future[None] = Future()
        self._pack = pack
        self._values = dict(config)
        self._root = root
        self._configs: dict[type, ReadConfig] = {}
        self._shared: dict[tuple[Any, Loop | None], Instance] = {}  # Those that it holds, in the order of opening.
        self._unclosed: list[Instance] = []
        self._is_closing = False
        self._lock = threading.RLock()

    def config(self, cls: type) -> "ReadConfig":
        """Return the project's values as an instance of this class, with their problems."""
        from skillpin_plugins.python.config_values import read_config

        if cls not in self._configs:
            self._configs[cls] = read_config(cls, self._values, self._root)
        return self._configs[cls]

    def hold(
        self, opener: Opener, arguments: Arguments, needed: Sequence[Instance], *, holder: object, loop: Loop | None
    ) -> Instance:
        """Hold a resource open for a call, and begin to open it if need be. `loop` is the one that it belongs to."""
        key = opener.function, loop
        with self._lock:
            instance = self._shared.get(key)
            if instance and instance.hold(holder):
                return instance
            instance = Instance(opener, holder, loop)
            if not self._unclosed:
                atexit.register(self._close_at_exit)
            self._unclosed.append(instance)
            instance.closed.add_done_callback(partial(self._forget, instance))
            if not self._is_closing:  # Else an abandoned call has come late, and gets one of its own.
                instance.hold(self)
                instance.on_loop_end = partial(self._release, loop)
                self._shared.pop(key, None)
                self._shared[key] = instance
        instance.start(arguments, needed, contextvars.Context())  # It belongs to no step.
        return instance

    def close(self) -> None:
        """Have the resources close in the reverse order of opening, each once no call uses it. This does not wait."""
        with self._lock:
            self._is_closing = True
        self._release(None)
        self._note_if_closed()

    def wait(self) -> None:
        """Block until they have closed. Leave out those that a call still uses, or whose loop cannot run meanwhile."""
        with self._lock:
            unclosed = list(self._unclosed) if self._is_closing else []
        unclosed = [instance for instance in unclosed if not instance.end_if_stranded()]
        closing = [instance.closed for instance in unclosed if _can_close_now(instance)]
        for loop in {instance.loop for instance in unclosed if _has_idle_loop_here(instance)}:
            assert loop
            on_loop = [instance.closed for instance in unclosed if instance.loop is loop and _can_close_now(instance)]
            if on_loop:
                futures = [asyncio.wrap_future(future, loop=loop) for future in on_loop]
                loop.run_until_complete(asyncio.wait(futures, timeout=CLOSE_TIMEOUT))
        late = wait(closing, CLOSE_TIMEOUT).not_done
        for instance in unclosed:
            if instance.closed in late and not instance.holders:
                name = f"{self._pack}/{instance.opener.name}"
                _LOG.warning("The resource %s has not closed within %s s.", name, CLOSE_TIMEOUT)

    def log_failure(self, opener: Opener, error: BaseException) -> None:
        """Log that a resource failed to close. By now the project may have stopped masking."""
        text = "".join(traceback.format_exception(error))
        for secret in [secret for config in self._configs.values() for secret in config.secrets if secret]:
            text = text.replace(secret, "***")
        _LOG.warning("The resource %s/%s failed to close.\n%s", self._pack, opener.name, text.rstrip())

    def _release(self, loop: Loop | None) -> None:
        """Let go of the resources of one loop or, with None, of all."""
        with self._lock:
            keys = [key for key in self._shared if loop in (None, key[1])]
            instances = [self._shared.pop(key) for key in keys]
        # One whose loop stands still, or that an abandoned call uses, must not hold up those that it does not need.
        in_turn = [instance for instance in instances if loop or not _is_stuck(instance)]
        for earlier, later in pairwise(in_turn):
            later.keep_open(earlier)
        for instance in reversed(instances):
            instance.release(self)

    def _forget(self, instance: Instance, closed: Future[BaseException | None]) -> None:
        if error := closed.result():
            self.log_failure(instance.opener, error)
        with self._lock:
            self._unclosed.remove(instance)
            key = instance.opener.function, instance.loop
            if self._shared.get(key) is instance:
                del self._shared[key]
            if not self._unclosed:
                atexit.unregister(self._close_at_exit)
        self._note_if_closed()

    def _note_if_closed(self) -> None:
        with self._lock:
            is_first = self._is_closing and not self._unclosed and not (self.closed.running() or self.closed.done())
            if is_first:
                self.closed.set_running_or_notify_cancel()
        if is_first:
            self.closed.set_result(None)

    def _close_at_exit(self) -> None:
        self.close()
        self.wait()


def _is_stuck(instance: Instance) -> bool:
    """Return whether a call uses it, or its loop stands still, or it is needed by one of which that holds."""
    holders = list(instance.holders)
    if _has_idle_loop(instance) and not _has_idle_loop_here(instance):
        return True
    return any(
        _is_stuck(holder) if isinstance(holder, Instance) else not isinstance(holder, ResourceStore)
        for holder in holders
    )


def _can_close_now(instance: Instance) -> bool:
    """Return whether it can close while this thread waits."""
    if _is_stuck(instance) or (instance.opener.is_async and instance.loop is running_loop()):
        return False
    return all(_can_close_now(holder) for holder in list(instance.holders) if isinstance(holder, Instance))


def _has_idle_loop(instance: Instance) -> bool:
    loop = instance.loop if instance.opener.is_async else None
    return bool(loop and not loop.is_running() and not loop.is_closed())


def _has_idle_loop_here(instance: Instance) -> bool:
    """Return whether this thread ran its loop, and can run it again, as between two calls of `run_until_complete`."""
    return _has_idle_loop(instance) and instance.loop_thread == threading.get_ident() and not running_loop()
