"""Has `skillpin worker` start flows on their schedules, and wake the runs whose time has come."""

import skillpin


@skillpin.hookimpl(optionalhook=True)
def skillpin_worker_tasks() -> list[object]:
    """Return the two tasks."""
    from skillpin_plugins.timers.schedules import follow_schedules
    from skillpin_plugins.timers.waking import wake_due_runs

    return [follow_schedules, wake_due_runs]
