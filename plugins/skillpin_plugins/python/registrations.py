"""Keeps track of what a snapshot registers for the whole process, and undoes it when the snapshot is unloaded.

Child processes load this file too, so it uses the standard library alone.
"""

import atexit
import logging
import threading
import typing
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

__tracebackhide__ = True

_EXIT_TIMEOUT = 1.0  # Seconds that an unload waits for a snapshot's exit functions.
_METRIC_NAME_PARTS = ("namespace", "subsystem", "name", "unit")

_MetricKey = tuple[object, ...]  # The id of a metric's registry, and the parts of its name.


class _Metric(NamedTuple):
    """A Prometheus metric. `definition` is the class and the arguments that made it."""

    collector: Any
    registry: Any
    definition: tuple[Any, ...]


class _LogHandler(NamedTuple):
    """A handler, with the logger that it was added to."""

    logger: logging.Logger
    handler: logging.Handler


class Registrations:
    """The exit functions, log handlers and Prometheus metrics of one snapshot.

    Args:
        siblings: Returns the registrations of the pack's other loaded snapshots, oldest first.
    """

    def __init__(self, siblings: Callable[[], Sequence["Registrations"]]) -> None:
        self._siblings = siblings
        self._exits: list[partial[Any]] = []  # The first argument of each is the function that was registered.
        self._handlers: list[_LogHandler] = []
        self._inherited_handlers: list[_LogHandler] = []  # From snapshots that have been unloaded.
        self._metrics: dict[_MetricKey, _Metric] = {}

    def register_exit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Callable[..., Any]:
        """Stand in for `atexit.register`."""
        # A wrapper of its own lets this one registration be undone, even if another snapshot has the same function.
        call = partial(lambda registered: registered(*arguments, **options), function)
        self._exits.append(call)
        atexit.register(call)
        return function

    def unregister_exit(self, function: Callable[..., Any]) -> None:
        """Stand in for `atexit.unregister`."""
        atexit.unregister(function)
        for call in list(self._exits):
            if call.args[0] == function:
                self._exits.remove(call)
                atexit.unregister(call)

    def add_handler(self, add: Any, hdlr: logging.Handler) -> None:
        """Stand in for `add`, a logger's `addHandler`. The new handler replaces those that were inherited."""
        logger = add.__self__
        replaced = [entry.handler for entry in self._inherited_handlers if entry.logger is logger]
        self._inherited_handlers = [entry for entry in self._inherited_handlers if entry.logger is not logger]
        add(hdlr)
        added = _LogHandler(logger, hdlr)
        # A skill may add and remove a handler in each call, so forget those that are gone.
        still_attached = [entry for entry in self._handlers if entry.handler in entry.logger.handlers]
        self._handlers = [entry for entry in still_attached if entry != added]
        self._handlers.append(added)
        for handler in replaced:
            if handler is not hdlr:
                _remove_handler(logger, handler)

    def create_metric(self, metric_class: Any, /, *arguments: Any, **options: Any) -> Any:
        """Stand in for a class of Prometheus metric, whose registry accepts each name only once.

        If another snapshot of the pack has the same metric, both share it. If the other defines it differently, this
        snapshot takes the name over.
        """
        from inspect import signature

        bound = signature(metric_class).bind(*arguments, **options)
        bound.apply_defaults()
        registry = bound.arguments.get("registry")
        key = (id(registry), *map(bound.arguments.get, _METRIC_NAME_PARTS))
        if registry is None or key in self._metrics:
            return metric_class(*arguments, **options)
        definition = (metric_class, bound.arguments)
        same_name = [sibling._metrics[key] for sibling in self._siblings() if key in sibling._metrics]
        metric = next((other for other in same_name if other.definition == definition), None)
        for other in same_name:
            _unregister_metric(other)
        try:
            if metric:
                registry.register(metric.collector)
            else:
                metric = _Metric(metric_class(*arguments, **options), registry, definition)
        except Exception:
            self._restore_metric(key)
            raise
        self._metrics[key] = metric
        return metric.collector

    def release(self) -> None:
        """Undo all of the snapshot's registrations, except those that another snapshot still needs."""
        self._run_exits()
        self._release_handlers()
        self._release_metrics()
        # typing caches `Optional[Model]` and its like, and so would keep the class alive with its whole module.
        for clear_cache in getattr(typing, "_cleanups", ()):
            clear_cache()

    def _run_exits(self) -> None:
        """Call the exit functions now, last first. A thread does it, so that one that hangs holds nothing up."""
        exits = self._exits[::-1]
        self._exits = []
        if not exits:
            return
        thread = threading.Thread(target=_call_exits, args=[exits], name="skillpin-atexit")
        with suppress(RuntimeError):  # The interpreter is exiting, and calls them itself.
            thread.start()
            thread.join(_EXIT_TIMEOUT)

    def _release_handlers(self) -> None:
        siblings = self._siblings()
        for logger, handler in [*self._inherited_handlers, *self._handlers]:
            theirs = [entry.handler for sibling in siblings for entry in sibling._handlers if entry.logger is logger]
            if siblings and not theirs:
                # The newer code may rely on this handler, through `if not logger.handlers`.
                siblings[-1]._inherited_handlers.append(_LogHandler(logger, handler))
            elif handler not in theirs:
                _remove_handler(logger, handler)
        self._inherited_handlers = []
        self._handlers = []

    def _release_metrics(self) -> None:
        for key, metric in self._metrics.items():
            is_shared = any(sibling._metrics.get(key) is metric for sibling in self._siblings())
            if not is_shared:
                _unregister_metric(metric)
                self._restore_metric(key)
        self._metrics.clear()

    def _restore_metric(self, key: _MetricKey) -> None:
        """Give a metric's name back to the newest other snapshot that has it."""
        for sibling in reversed(self._siblings()):
            metric = sibling._metrics.get(key)
            if metric:
                with suppress(ValueError):  # It never lost the name.
                    metric.registry.register(metric.collector)
                return


def _call_exits(exits: list[partial[Any]]) -> None:
    for call in exits:
        atexit.unregister(call)
        try:
            call()
        except BaseException:
            logging.getLogger("skillpin.reload").exception("An exit function of an unloaded pack failed.")


def _remove_handler(logger: logging.Logger, handler: logging.Handler) -> None:
    """Remove a handler from a logger, and close it unless another logger has it too."""
    logger.removeHandler(handler)
    loggers = [logging.root, *list(logging.root.manager.loggerDict.values())]
    if not any(handler in getattr(other, "handlers", ()) for other in loggers):
        with suppress(Exception):  # As `logging.shutdown` does: a handler that cannot close harms no one else.
            handler.close()


def _unregister_metric(metric: _Metric) -> None:
    with suppress(KeyError):
        metric.registry.unregister(metric.collector)
