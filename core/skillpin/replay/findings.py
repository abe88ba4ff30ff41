"""What is found in the replay of one case, and the verdict that follows from it."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from skillpin.comparing import Difference, compare
from skillpin.faults import listed
from skillpin.replay.recording import Outcome
from skillpin.state import Error

Status = Literal["same", "different", "failed", "skipped"]
STATUSES: tuple[Status, ...] = ("same", "different", "failed", "skipped")
_MAX_NAMED = 3


class Case(TypedDict):
    """A replayed run or call, as `replay --json` prints it. `step` is the path of the call, or None for a run."""

    run_id: str
    step: str | None
    status: Status
    reason: str | None
    differences: list[dict[str, Any]]


class Findings:
    """Collects what bears on one case. A `place` is a step's name in a report, and is empty for the case itself.

    Attributes:
        has_other_code: A step has met other code than the recorded one.
        has_suspect: The flow's text has changed, or a step with other code has given another result.
        has_other_data: A step has given another result, or a flow's text has changed.
        retried_flow: A nested flow that took several attempts. Its record may hold steps of each.
        cause: Where the results began to differ, in words.
    """

    def __init__(self, ignore: Sequence[str]) -> None:
        self.has_other_code = False
        self.has_suspect = False
        self.has_other_data = False
        self.retried_flow: str | None = None
        self.cause: str | None = None
        self._ignore = ignore
        self._differences: dict[str, list[Difference]] = {}  # By what was compared. A step may be entered twice.
        self._unrecorded: list[tuple[Difference, str]] = []
        self._failure: str | None = None
        self._doubts: list[str] = []
        self._doubts_if_other_data: list[str] = []
        self._notes: dict[str, None] = {}
        self._fresh_reads: dict[str, None] = {}

    @property
    def has_changed(self) -> bool:
        """Whether anything is known to be other than it was."""
        return self.has_other_code or self.has_other_data

    @property
    def _has_remarks(self) -> bool:
        return bool(self._doubts or self._doubts_if_other_data or self._notes or self._fresh_reads)

    def differs_below(self, path: str) -> bool:
        """Return whether a difference has been found in a step below this one."""
        return any(key.startswith(f"{path}.") for key in self._differences)

    def compare(self, key: str, place: str, side: str, old: Any, new: Any) -> None:
        """Compare the `inputs` or the `outputs`, as `side` says, of the step whose path is `key`."""
        if found := compare(old, new, ignore=self._ignore, path=_path_of(place, side)):
            self._differences[f"{key} {side}"] = found

    def compare_outcomes(self, key: str, place: str, old: Outcome, new: Outcome) -> None:
        """Compare two results. Errors are compared by their codes."""
        if not old.error and not new.error:
            self.compare(key, place, "outputs", old.outputs, new.outputs)
        elif new.error and not old.error and not place:
            self._failure = f"it now fails: [{new.error['code']}] {new.error['message']}"
        else:
            self.compare(key, place, "error", name_of(old.error), name_of(new.error))

    def fail(self, reason: str) -> None:
        """Note that the case cannot run at all on the new code."""
        self._failure = reason

    def add_missing(self, key: str, place: str, inputs: Any) -> None:
        """Note a recorded write that was not reached."""
        path = _path_of(place, "")
        if compare(inputs, None, ignore=self._ignore, path=path):
            self._differences[key] = [Difference(path, inputs, None, "removed")]

    def add_unrecorded(self, place: str, value: Any, reason: str) -> None:
        """Note a step or a question that ends the case, since nothing can stand in for it."""
        self._unrecorded.append((Difference(_path_of(place, "") or "question", None, value, "added"), reason))

    def doubt(self, reason: str, *, only_if_other_data: bool = False) -> None:
        """Note why the case proves nothing, unless it differs."""
        (self._doubts_if_other_data if only_if_other_data else self._doubts).append(reason)

    def note(self, text: str) -> None:
        """Add a remark to the case's reason."""
        self._notes[text] = None

    def note_fresh_read(self, name: str) -> None:
        """Note that a step which reads has really run."""
        self._fresh_reads[name] = None

    def note_other_folder(self, folder: str) -> None:
        """Note that the recorded run began in another folder than the current one, if that can matter."""
        if self._fresh_reads:
            self.note(f"paths were read from the current folder, and the recorded run began in {folder}")

    def case(self, run_id: str, step: str | None) -> Case:
        """Return the verdict."""
        if not (self._differences or self._unrecorded or self._failure or self._has_remarks):
            return {"run_id": run_id, "step": step, "status": "same", "reason": None, "differences": []}
        differences = [each for found in self._differences.values() for each in found]
        doubts = self._doubts + self._doubts_if_other_data if self.has_other_data else self._doubts
        endings = [reason for _, reason in self._unrecorded[:1]]
        if endings and not self.has_changed and not differences:
            doubts = [*doubts, "it went another way than it did then, although nothing has changed"]
        else:
            differences += [difference for difference, _ in self._unrecorded]

        status: Status
        if (self._failure or differences) and self.retried_flow and not self.has_suspect:
            status, reasons = "skipped", [f"the record of {self.retried_flow} mixes the steps of several attempts"]
            differences = []
        elif self._failure:
            status, reasons = "failed", [self._failure]
        elif differences:
            status, reasons = "different", [*filter(None, [self.cause]), *endings]
        elif doubts:
            status, reasons = "skipped", doubts[:1]
        else:
            status, reasons = "same", []
        reasons += self._notes
        if self._fresh_reads:
            reasons.append(f"{listed(self._fresh_reads, _MAX_NAMED)} ran again, so the world may have changed too")
        return {
            "run_id": run_id,
            "step": step,
            "status": status,
            "reason": "; ".join(reasons) or None,
            "differences": [difference.to_json() for difference in differences],
        }


def name_of(error: Error | None) -> str | None:
    """Return what an error is compared by: its code, and for a Python exception its type."""
    if not error:
        return None
    if error["code"] == "exception" and isinstance(error["data"], dict) and "type" in error["data"]:
        return f"exception: {error['data']['type']}"
    return error["code"]


def _path_of(place: str, side: str) -> str:
    """Return the start of a difference's path. The outputs of the case itself go by their bare names."""
    if not place:
        return "" if side == "outputs" else side
    return f"steps.{place}.{side}".removesuffix(".")
