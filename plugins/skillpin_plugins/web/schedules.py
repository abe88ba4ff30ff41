"""What waits for a time: the flows that have a schedule, and the runs that sleep."""

import sys
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

import skillpin
from skillpin_plugins.web.replies import Json
from skillpin_plugins.web.summaries import summarize_run

_TICKS = 3
_MAX_SLEEPING = 200  # Those that wake first are listed.
_RUNS_SEARCHED = 50  # Of a flow, for the latest that a tick has started.


def read_schedules(project: skillpin.Project) -> Json:
    """Return each schedule with its next ticks and its latest run, and the runs that go on by themselves."""
    schedules = []
    for path in project.flows():
        with suppress(skillpin.CheckError):  # The page of the skills has its faults.
            flow = project.flow(path, check=False)
            if flow.on and flow.on.schedule:
                schedules.append(_describe(project, flow, flow.on.schedule))
    paused = project.runs(sys.maxsize, status="paused")
    sleeping = sorted((run for run in paused if run.wakes_at), key=lambda run: run.wakes_at or "")
    return {
        "now": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "schedules": schedules,
        "sleeping": [summarize_run(run) for run in sleeping[:_MAX_SLEEPING]],
        "total_sleeping": len(sleeping),
    }


def _describe(project: skillpin.Project, flow: skillpin.Flow, schedule: skillpin.Schedule) -> Json:
    runs = project.runs(_RUNS_SEARCHED, flow=flow.name)
    latest = next((run for run in runs if (run.caller or {}).get("via") == "schedule"), None)
    due = next(schedule.ticks(datetime.fromisoformat(latest.started_at)), None) if latest else None
    return {
        "flow": flow.name,
        "expression": schedule.expression,
        "timezone": schedule.timezone,
        "ticks": [tick.isoformat() for tick in islice(schedule.ticks(), _TICKS)],
        "has_errors": any(fault.severity == "error" for fault in flow.faults),
        "latest": summarize_run(latest) if latest else None,
        "due_at": due.isoformat() if due else None,  # The tick after its latest run.
    }
