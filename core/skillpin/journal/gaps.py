"""The gaps of a run: the times between a stop and the next resume, in which no process worked on it.

The time that a run has worked is defined here alone: from its start to its end, without its gaps.
"""

from skillpin.journal.interface import Journal
from skillpin.journal.rows import RunRow
from skillpin.journal.step_tree import attempts_of, timestamp
from skillpin.state import Gap, RunState, StepState
from skillpin.values import from_json

MAX_GAPS = 200  # The latest are kept. Earlier ones count only in the total.


def add_gap(journal: Journal, run: RunRow, state: RunState, now: float) -> None:
    """Add to the `state` of a run that is being resumed the time since it stopped."""
    gaps = state.setdefault("gaps", [])
    paused = state.pop("paused", None)
    stopped = paused if run.status == "paused" else run.ended
    start = max(stopped or _last_activity(journal, run), gaps[-1][1] if gaps else 0)
    if start >= now:  # The clock has been set back.
        return
    state["idle"] = state.get("idle", 0) + now - start
    if gaps and gaps[-1][1] == start:  # The last resume has left no record.
        start = gaps.pop()[0]
    gaps.append((start, now))
    del gaps[:-MAX_GAPS]
    if not stopped and run.status != "paused":
        state["kills"] = [*state.get("kills", ()), start][-MAX_GAPS:]


def time_worked(journal: Journal, run: RunRow) -> tuple[float | None, list[Gap]]:
    """Return how many seconds a run has worked, or None if it has not ended, and its gaps."""
    has_gaps = bool(run.state and '"idle"' in run.state)
    state: RunState = from_json(run.state) if run.state and has_gaps else {}
    gaps = [_describe_gap(start, end, state) for start, end in state.get("gaps", ())]
    if not run.ended:
        return None, gaps
    if not has_gaps and (run.asked or '"epoch"' in (run.state or "")):  # The first release recorded no gaps.
        return round(_seconds_in_attempts(journal, run), 6), gaps
    return round(max(run.ended - run.started - state.get("idle", 0), 0), 6), gaps


def _describe_gap(start: float, end: float, state: RunState) -> Gap:
    gap = Gap(started_at=timestamp(start), seconds=round(end - start, 6))
    if start in state.get("kills", ()):
        gap["after_kill"] = True
    return gap


def _last_activity(journal: Journal, run: RunRow) -> float:
    """Return the latest time on record of a run whose process was killed, or that the first release has paused."""
    steps = (step.ended or step.started for step in journal.list_steps(run.id, values=False))
    questions = (question.asked for question in journal.list_questions(run.id))
    return max([run.started, *steps, *questions])


def _seconds_in_attempts(journal: Journal, run: RunRow) -> float:
    """Return the length of time in which some attempt of a run, or the wait for its retry, was under way."""
    spans = []
    for step in journal.list_steps(run.id, values=False):
        state: StepState = from_json(step.state or "{}")
        if "total" not in state:  # A loop's items stand for it.
            attempts = attempts_of(step, state)
            spans += [(each["started"], end + (each["wait"] or 0)) for each in attempts if (end := each["ended"])]
    total = 0.0
    covered_until = 0.0
    for started, ended in sorted(spans):
        total += max(ended - max(started, covered_until), 0)
        covered_until = max(covered_until, ended)
    return total
