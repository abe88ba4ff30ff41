"""The hook that the `worker` plugin adds."""

from collections.abc import Callable, Coroutine, Iterable
from typing import Any

import skillpin
from skillpin_plugins.sdk.draining import Drain

WorkerTask = Callable[["skillpin.Project"], Coroutine[Any, Any, None]]


@skillpin.hookspec
def skillpin_worker_tasks(drain: Drain) -> Iterable[WorkerTask]:
    """Return async functions for `skillpin worker` to run side by side. Each is given the project.

    A task runs until it is cancelled, or returns if the project has no use for it. One that raises ends the worker.
    One that starts runs should start no more once the `drain` has begun.
    """
    raise NotImplementedError
