"""Keeps track of what a snapshot registers for the whole process, and takes it back when the snapshot is unloaded.

Child processes load this file too, so it uses the standard library alone.
"""

import atexit
import logging
import threading
import typing
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

__tracebackhide__ = True

_EXIT_PATIENCE = 1.0  # Seconds that an unload waits for a snapshot's exit functions.


@dataclass(frozen=True)
class _Metric:
    """A Prometheus metric. `definition` is the class and the arguments that made it."""

    collector: Any
    registry: Any
    definition: tuple[Any, ...]


class Registrations:
    """Those of one snapshot. `others()` gives those of the pack's other loaded snapshots, oldest first."""

    def __init__(self, others: Callable[[], Sequence["Registrations"]]) -> None:
        self._others = others
        self._exits: list[partial[Any]] = []
        self._handlers: list[tuple[logging.Logger, logging.Handler]] = []
        self._inherited: list[tuple[logging.Logger, logging.Handler]] = []
        self._metrics: dict[tuple[object, ...], _Metric] = {}

    def at_exit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Callable[..., Any]:
        """Stands in for `atexit.register`."""
        self._exits.append(call := partial(lambda *given: given[0](*arguments, **options), function))
        atexit.register(call)
        return function

    def not_at_exit(self, function: Callable[..., Any]) -> None:
        """Stands in for `atexit.unregister`."""
        atexit.unregister(function)
        for call in [call for call in self._exits if call.args[0] == function]:
            self._exits.remove(call)
            atexit.unregister(call)

    def add_handler(self, add: Any, hdlr: logging.Handler) -> None:
        """Stands in for `add`, a logger's `addHandler`."""
        logger = add.__self__
        replaced = [pair for pair in self._inherited if pair[0] is logger]
        self._inherited = [pair for pair in self._inherited if pair[0] is not logger]
        add(hdlr)
        # A skill may add and remove a handler in each call.
        self._handlers = [pair for pair in self._handlers if pair[1] in pair[0].handlers and pair != (logger, hdlr)]
        self._handlers.append((logger, hdlr))
        for _, handler in replaced:
            if handler is not hdlr:
                _remove_handler(logger, handler)

    def metric(self, kind: Any, *arguments: Any, **options: Any) -> Any:
        """Stands in for a class of Prometheus metric, whose registry takes each name only once.

        If another snapshot of the pack has the same metric, both share it. If it defines it otherwise, this one
        takes the name over.
        """
        from inspect import signature

        given = signature(kind).bind(*arguments, **options)
        given.apply_defaults()
        registry = given.arguments.get("registry")
        key = (id(registry), *(given.arguments.get(part) for part in ("namespace", "subsystem", "name", "unit")))
        if registry is None or key in self._metrics:
            return kind(*arguments, **options)
        definition = (kind, given.arguments)
        earlier = [other._metrics[key] for other in self._others() if key in other._metrics]
        metric = next((each for each in earlier if each.definition == definition), None)
        for each in earlier:
            _unregister(each)
        try:
            if metric:
                registry.register(metric.collector)
            else:
                metric = _Metric(kind(*arguments, **options), registry, definition)
        except Exception:
            self._restore(key)
            raise
        self._metrics[key] = metric
        return metric.collector

    def release(self) -> None:
        self._run_exits()
        self._release_handlers()
        for key, metric in self._metrics.items():
            if not any(other._metrics.get(key) is metric for other in self._others()):
                _unregister(metric)
                self._restore(key)
        self._metrics.clear()
        # `Optional[Model]` and its like are cached, and the cache keeps the class with its whole module.
        for clear in getattr(typing, "_cleanups", ()):
            clear()

    def _restore(self, key: tuple[object, ...]) -> None:
        """Give a metric's name back to the newest other snapshot that has it."""
        for other in reversed(self._others()):
            if metric := other._metrics.get(key):
                with suppress(ValueError):  # It never lost the name.
                    metric.registry.register(metric.collector)
                return

    def _run_exits(self) -> None:
        """Call the exit functions now, last first. A thread does it, so that one that hangs holds nothing up."""
        exits, self._exits = self._exits, []
        if not exits:
            return
        thread = threading.Thread(target=_call_each, args=[exits[::-1]], name="skillpin-atexit")
        with suppress(RuntimeError):  # The interpreter is exiting, and calls them itself.
            thread.start()
            thread.join(_EXIT_PATIENCE)

    def _release_handlers(self) -> None:
        others = self._others()
        for logger, handler in [*self._inherited, *self._handlers]:
            theirs = [pair[1] for other in others for pair in other._handlers if pair[0] is logger]
            if others and not theirs:
                # The newer code may rely on it, through `if not logger.handlers`.
                others[-1]._inherited.append((logger, handler))
            elif handler not in theirs:
                _remove_handler(logger, handler)
        self._inherited, self._handlers = [], []


def _call_each(exits: list[partial[Any]]) -> None:
    for call in exits:
        atexit.unregister(call)
        try:
            call()
        except BaseException:
            logging.getLogger("skillpin.reload").exception("An exit function of an unloaded pack failed.")


def _remove_handler(logger: logging.Logger, handler: logging.Handler) -> None:
    logger.removeHandler(handler)
    loggers = [logging.root, *list(logging.root.manager.loggerDict.values())]
    if not any(handler in getattr(each, "handlers", ()) for each in loggers):
        with suppress(Exception):  # As `logging.shutdown` does: a handler that cannot close harms no one else.
            handler.close()


def _unregister(metric: _Metric) -> None:
    with suppress(KeyError):
        metric.registry.unregister(metric.collector)
