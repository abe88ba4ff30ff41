"""How a step stands and how long it has worked, as people are shown it."""

from datetime import datetime

import skillpin
from skillpin.state import StepReport


class StepTimes:
    """Tells the time that the steps of one run have worked from the time that they have waited."""

    def __init__(self, run: skillpin.Run) -> None:
        self._is_interrupted = run.status == "interrupted"
        self._gaps = [(_epoch(gap["started_at"]), gap["seconds"]) for gap in run.gaps]
        # By a step's path, its first approval. It has waited for that even if other steps went on meanwhile.
        approvals = (answer for answer in reversed(run.answers) if "inputs" in answer)
        self._approved = {answer["step"]: _epoch(answer["at"]) for answer in approvals}

    def shown(self, path: str, step: StepReport) -> StepReport:
        """Return a step with the `seconds` that it has worked, and as `interrupted` if its process ended under it."""
        shown = step.copy()
        if self._is_interrupted and step["status"] in ("running", "retrying"):
            shown["status"] = "interrupted"
        seconds = step.get("seconds")
        if seconds:
            started = _epoch(step["started_at"])
            ended = started + seconds
            approved = self._approved.get(path, 0)
            shown["seconds"] = self._worked(approved if started < approved <= ended else started, ended)
        return shown

    def _worked(self, started: float, ended: float) -> float:
        overlaps = (min(ended, start + seconds) - max(started, start) for start, seconds in self._gaps)
        return round(max(ended - started - sum(overlap for overlap in overlaps if overlap > 0), 0), 6)


def was_killed(run: skillpin.Run) -> bool:
    """Return whether a run was resumed after its process was killed. Its `seconds` are then a lower bound."""
    return any("after_kill" in gap for gap in run.gaps)


def _epoch(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
