"""Makes a failure in a replay stop the steps that it stopped in the recorded run, and no others.

Which steps had begun when another failed was a matter of timing. A replay has other timing, since most of its slow
steps do not run. Left to itself it would miss a write that was made, or come to one that was not.
"""

import re
from dataclasses import replace

from skillpin.flows.plan import Plan
from skillpin.journal.rows import StepRow
from skillpin.replay.recording import Recording, is_loop
from skillpin.state import Error
from skillpin.values import from_json


def in_recorded_order(plan: Plan, prefix: str, recording: Recording) -> Plan:
    """Return the plan of a flow whose steps are recorded under `prefix`.

    If that flow failed, the steps that never began wait for the one that failed, and so begin only if it no longer
    does. Those that failed later wait too, so that the flow's error is the same.
    """
    if not recording.has_failures:
        return plan
    begun = {name: row for name in plan.steps if (row := recording.row(prefix + name))}
    failed = [name for name, row in begun.items() if row.status == "failed"]
    fatal = [name for name in failed if not plan.steps[name].step.continues_on_failure]
    if not fatal:
        return plan

    first = min(fatal, key=lambda name: _time_of_failure(begun[name]))
    cannot_wait = _with_dependencies(plan, first)
    steps = {}
    for name, planned in plan.steps.items():
        if name not in cannot_wait and (name in fatal or name not in begun):
            planned = replace(planned, after=tuple(dict.fromkeys([*planned.after, first])))
        steps[name] = planned
    return replace(plan, steps=steps)


def starts_despite(error: Error, path: str, recording: Recording) -> bool:
    """Return whether the step at `path` is in the record, beside the failure of its flow that is now repeated."""
    prefix = re.sub(r"[^./]*$", "", path)
    culprit = re.split(r"[.\[]", (error["step"] or "").removeprefix(prefix))[0]
    failed = recording.row(prefix + culprit)
    return bool(failed and failed.status == "failed" and recording.row(path))


def items_begun(path: str, recording: Recording) -> int:
    """Return how many items had begun when the loop at `path` failed, or 0 if it did not."""
    row = recording.row(path)
    if not row or row.status != "failed" or not is_loop(row):
        return 0
    return sum("." not in item.path[len(path) :] for item in recording.rows_below(f"{path}["))


def _time_of_failure(row: StepRow) -> tuple[int, float]:
    """Return what sorts first the failure that ended the flow's last attempt."""
    return -from_json(row.state or "{}").get("epoch", 0), row.ended or 0


def _with_dependencies(plan: Plan, name: str) -> set[str]:
    found, pending = {name}, [name]
    while pending:
        fresh = set(plan.steps[pending.pop()].after) - found
        found |= fresh
        pending += fresh
    return found
