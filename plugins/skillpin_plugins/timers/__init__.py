"""Has `skillpin worker` start flows on their schedules, and wake the runs whose time has come."""

from functools import partial
from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    from skillpin_plugins.sdk.draining import Drain


@skillpin.hookimpl(optionalhook=True)
def skillpin_worker_tasks(drain: "Drain") -> list[object]:
    """Return the two tasks."""
    from skillpin_plugins.timers.schedules import follow_schedules
    from skillpin_plugins.timers.waking import wake_due_runs

    return [partial(follow_schedules, drain=drain), partial(wake_due_runs, drain=drain)]
