"""A worker's side of config and resources. Each worker opens its own."""

import asyncio
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from skillpin_plugins.python.function import Function
from skillpin_plugins.python.injection import Injection
from skillpin_plugins.python.protocol import ProvidedData
from skillpin_plugins.python.resource_store import ResourceStore

__tracebackhide__ = True

T = TypeVar("T")


class WorkerSupplies:
    """The store of a worker's snapshot, and the `Host` of its calls."""

    def __init__(self, provided: ProvidedData, runner: asyncio.Runner) -> None:
        lent = dict.fromkeys(provided["lent"])  # A skill that needs one of these is refused before any call.
        self._store = ResourceStore(provided["pack"], provided["config"], Path(provided["root"]), lent)
        self._runner = runner
        self._injections: dict[Function, Injection] = {}

    def injection(self, function: Function) -> Injection:
        """Return what gives a function what it needs. Raises `LoadError`."""
        if function not in self._injections:
            self._injections[function] = Injection(function.needs, self._store, self)
        return self._injections[function]

    def close(self) -> None:
        """Close the resources, and wait for that."""
        self._store.close()
        self._store.wait()

    def loop(self, context: Any) -> asyncio.AbstractEventLoop:
        """Return the worker's one event loop."""
        return self._runner.get_loop()

    def block(self, future: Future[T], context: Any) -> T:
        """Run that loop until the future is done. A plain function has the thread that it would run on."""
        loop = self._runner.get_loop()
        return loop.run_until_complete(asyncio.wrap_future(future, loop=loop))

    def is_over(self, context: Any) -> bool:
        """Return False. A worker whose attempt is given up on is killed."""
        return False
