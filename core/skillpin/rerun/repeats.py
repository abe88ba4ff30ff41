"""Collects the warnings that a rerun gives before it starts: above all, which writes will or may run again."""

from typing import NamedTuple

from skillpin.execution.offer import has_call, place_of
from skillpin.faults import listed
from skillpin.flows.plan import PlannedStep
from skillpin.packs.effects import may_write
from skillpin.state import RunWarning

_MAX_PINS = 5


class Cause(NamedTuple):
    """Why a step runs again, and whether it is certain to if the run gets that far."""

    reason: str
    is_certain: bool


class Repeats:
    """The warnings of one rerun. The items of a loop share one."""

    def __init__(self) -> None:
        self._warnings: dict[tuple[str, str], tuple[bool, str]] = {}

    def add(self, planned: PlannedStep, path: str, cause: Cause) -> None:
        """Note that a step which has begun before is not sure to be reused. It is named if it may write."""
        if has_call(path):  # The step that makes the call is named instead.
            return
        if may_write(planned.effects):
            what = "writes" if planned.effects == "writes" else "does not declare its effects"
            verb = "will" if cause.is_certain else "may"
            message = f"{planned.call.bound.pin} {what}, and {verb} run again: {cause.reason}"
            self._add("writes-again", path, message, is_certain=cause.is_certain)
        elif pins := _other_writers(planned):
            message = f"it may run {listed(pins, _MAX_PINS)} again, which may write: {cause.reason}"
            self._add("writes-again", path, message, is_certain=False)

    def add_call(self, path: str, name: str, reason: str) -> None:
        """Note that a `ctx.step` or a call through `use`, which may write, runs again if its function comes to it."""
        place = f"{path.rpartition('.')[0]}.{name}"
        self._add("writes-again", place, f"it may write, and will run again: {reason}", is_certain=True)

    def add_stale(self, path: str, writer: str) -> None:
        """Note that a step may be reused although it looks at the world, and waits for a write that runs again."""
        message = (
            f'it is reused if its inputs are the same, although step "{place_of(writer)}" may first write again. '
            f"To run both, add --from {place_of(writer)}"
        )
        if not has_call(path):
            self._add("maybe-stale", path, message, is_certain=False)

    def warnings(self) -> list[RunWarning]:
        """Return the warnings, in the order of the steps."""
        entries = self._warnings.items()
        return [{"step": step, "code": code, "message": message} for (code, step), (_, message) in entries]

    def _add(self, code: str, path: str, message: str, *, is_certain: bool) -> None:
        key = code, place_of(path)
        if key not in self._warnings or (is_certain and not self._warnings[key][0]):
            self._warnings[key] = is_certain, message


def _other_writers(planned: PlannedStep) -> list[str]:
    """Return the pins that may write below a step, leaving out the steps of its flow if those are named themselves."""
    bound = planned.call.bound
    may_start_anew = planned.checks or bound.checks or planned.step.repeat
    used = [call.bound for call in planned.calls() if call is not planned.call]
    if not bound.plan or may_start_anew:
        used += bound.reaches()
    return list(dict.fromkeys(each.pin for each in used if may_write(each.reached_effects)))
