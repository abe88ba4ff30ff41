"""The gaps of a run: the times between a stop and the next resume, in which no process worked on it."""

from skillpin.journal.interface import Journal
from skillpin.journal.rows import RunRow
from skillpin.journal.step_tree import timestamp
from skillpin.state import Gap, RunState
from skillpin.values import from_json

MAX_GAPS = 200  # The latest are kept. Earlier ones count only in the total.


def add_gap(journal: Journal, run: RunRow, state: RunState, now: float) -> None:
    """Add to the `state` of a run that is being resumed the time since it stopped."""
    gaps = state.setdefault("gaps", [])
    start = max(run.ended or _last_activity(journal, run), gaps[-1][1] if gaps else 0)
    if start >= now:  # The clock has been set back.
        return
    state["idle"] = state.get("idle", 0) + now - start
    if gaps and gaps[-1][1] == start:  # The last resume found nothing to do.
        start = gaps.pop()[0]
    gaps.append((start, now))
    del gaps[:-MAX_GAPS]


def time_worked(run: RunRow) -> tuple[float | None, list[Gap]]:
    """Return how many seconds a run has worked, or None if it has not ended, and its gaps."""
    state: RunState = from_json(run.state) if run.state and '"idle"' in run.state else {}
    gaps = [Gap(started_at=timestamp(start), seconds=round(end - start, 6)) for start, end in state.get("gaps", ())]
    if not run.ended:
        return None, gaps
    return round(max(run.ended - run.started - state.get("idle", 0), 0), 6), gaps


def _last_activity(journal: Journal, run: RunRow) -> float:
    """Return the latest time on record of a run that has paused, or whose process was killed."""
    steps = (step.ended or step.started for step in journal.list_steps(run.id, values=False))
    questions = (question.asked for question in journal.list_questions(run.id))
    return max([run.started, *steps, *questions])
