"""Finds runs by what happened in them, by the same rules as `stats` counts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from skillpin.errors import CheckError
from skillpin.faults import Fault, choices
from skillpin.journal.calls import EndedCall, ended_calls
from skillpin.journal.rows import StepRow
from skillpin.journal.step_tree import describe_step
from skillpin.records import Run
from skillpin.state import Answer
from skillpin.values import from_json

_HAPPENINGS = ("failure", "retry", "fallback", "rejection")


@dataclass(frozen=True)
class Search:
    """The filters `skill`, `error` and `had` of `Project.runs`. It is false if none is set. Raises `CheckError`."""

    skill: str | None = None
    error: str | None = None
    had: str | None = None

    def __post_init__(self) -> None:
        if self.had and self.had not in _HAPPENINGS:
            hint = choices("It can have had a", self.had, _HAPPENINGS)
            raise CheckError(Fault("bad-value", f'a run cannot have had "{self.had}"', hint))

    def __bool__(self) -> bool:
        return bool(self.skill or self.error or self.had)

    @property
    def statuses(self) -> list[str] | None:
        """The only statuses that can match, if that is known. A whole run is counted once it has ended."""
        if self.skill:
            return None
        if self.error or self.had == "failure":
            return ["failed"]
        return ["succeeded", "failed"] if self.had in ("retry", "fallback") else None

    def matches(self, run: Run, read_steps: Callable[[], list[StepRow]]) -> bool:
        """Return whether a run with one of the `statuses` is sought. Its steps are read only if that is needed."""
        if self.had == "rejection" and not self._has_rejection(run, read_steps):
            return False
        asks_for_attempts = self.had in ("retry", "fallback")
        if not self.skill:
            if self.error and not (run.error and run.error["code"] == self.error):
                return False
            return not asks_for_attempts or any(map(self._had_it, _calls_in(read_steps())))
        rows = [row for row in read_steps() if self.skill in row.uses or self.skill in (row.state or "")]
        if not (self.error or asks_for_attempts or self.had == "failure"):
            return any(map(self._is_use, rows))
        calls = (call for call in _calls_in(rows) if self._is_skill(call.attempts[-1]["uses"]))
        return any(self._had_it(call) and (not self.error or call.error == self.error) for call in calls)

    def _is_skill(self, pin: str) -> bool:
        return self.skill in (pin, pin.rpartition("@")[0])

    def _is_use(self, row: StepRow) -> bool:
        attempts = describe_step(row, with_timeline=True)["timeline"]
        pins = [row.uses, *(attempt["uses"] for attempt in attempts)]
        return row.status != "skipped" and any(map(self._is_skill, pins))

    def _had_it(self, call: EndedCall) -> bool:
        happened = {"failure": bool(call.error), "retry": call.was_retried, "fallback": call.fell_back}
        return happened.get(self.had or "", True)

    def _has_rejection(self, run: Run, read_steps: Callable[[], list[StepRow]]) -> bool:
        # An answer from before the start was copied by a rerun.
        refusals = [answer for answer in run.answers if answer["answer"] is False and answer["at"] >= run.started_at]
        rows = {row.path: row for row in read_steps()} if refusals else {}
        return any(self._is_rejection(answer, rows) for answer in refusals)

    def _is_rejection(self, refusal: Answer, rows: dict[str, StepRow]) -> bool:
        """Return whether a no was given to an approval, at or below a step of the skill."""
        row = rows.get(refusal["step"])
        is_approval = "inputs" in refusal or bool(row and row.error and from_json(row.error)["code"] == "rejected")
        if not is_approval or not self.skill:
            return is_approval
        above = (other for path, other in rows.items() if row and f"{row.path}.".startswith(f"{path}."))
        return any(self._is_skill(other.uses) for other in above)


def _calls_in(rows: Iterable[StepRow]) -> Iterator[EndedCall]:
    return (call for row in rows for call in ended_calls(describe_step(row, with_timeline=True)))
