"""Notices a function that runs again and does not repeat the calls that it has already made.

A function runs again after an answer, a crash or a failed attempt. Its calls are found in the journal by their
inputs, so one whose inputs differ each time, such as by a `uuid4()`, would have its side effect twice.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from skillpin.execution.rejected import may_have_had_effect
from skillpin.records import StepRecord

CODE = "replay-diverged"
REMEDY = "Give a call the same inputs each time: take a key from `ctx.idempotency_key`, or from another call"


class EarlierCall(NamedTuple):
    """A call that an earlier pass of the function made."""

    path: str
    uses: str
    started: float
    ended: float | None
    is_finished: bool
    given: Any


class EarlierCalls:
    """Matches the calls of one pass of a function with those in the journal."""

    def __init__(self, step: StepRecord, prefix: str, records: Iterable[StepRecord]) -> None:
        self._state = step.state_or_empty
        self._is_answered = self._state.get("paused") == step.attempts
        self._calls: dict[str, EarlierCall] = {}
        self._unmatched: dict[str, dict[str, EarlierCall]] = defaultdict(dict)  # By skill, and then by path.
        self._replaced: set[str] = set()
        self._latest: dict[str, float] = {}  # By skill: when the latest call of this pass was first made.
        for record in sorted(records, key=lambda record: record.started):
            is_direct_call = "." not in record.path.removeprefix(prefix)
            if is_direct_call:
                self._add(record)

    def _add(self, record: StepRecord) -> None:
        call = EarlierCall(
            record.path,
            record.uses,
            started=record.started,
            ended=record.ended,
            is_finished=record.status == "succeeded",
            given=record.given,
        )
        self._calls[call.path] = call
        if may_have_had_effect(record):
            self._unmatched[_skill_name(call.uses)][call.path] = call

    def match(self, path: str, uses: str) -> bool:
        """Note that this pass makes a call, and return whether the journal has it."""
        call = self._calls.get(path)
        if call:
            self._unmatched[_skill_name(call.uses)].pop(path, None)
            self._note(uses, call.started)
        return call is not None

    def note_new(self, uses: str) -> None:
        """Note that this pass goes ahead with a call that the journal does not have."""
        self._note(uses, float("inf"))

    def _note(self, uses: str, started: float) -> None:
        self._latest[_skill_name(uses)] = max(started, self._latest.get(_skill_name(uses), 0))

    def has_unmatched(self, uses: str) -> bool:
        """Return whether the journal has a call of the same skill that this pass has not made."""
        return bool(self._unmatched[_skill_name(uses)])

    def replaced_by(self, uses: str) -> EarlierCall | None:
        """Take an earlier call of the same skill that this pass has not made, and that a new call may be repeating."""
        for path, call in self._unmatched[_skill_name(uses)].items():
            if path not in self._replaced:
                self._replaced.add(path)
                return call
        return None

    def is_proof(self, call: EarlierCall) -> bool:
        """Return whether this pass should have made `call` before any new one.

        It should if the attempt made its calls one after another, and then asked a question.
        """
        ends = [attempt["ended"] for attempt in self._state.get("tries", ()) if attempt["ended"]]
        own = [other for other in self._calls.values() if other.started >= max(ends, default=0)]
        is_sequential = all(first.ended and first.ended <= second.started for first, second in pairwise(own))
        return self._is_answered and call.is_finished and call in own and is_sequential

    @property
    def was_stopped(self) -> bool:
        """Whether an attempt has failed for this already, so that someone has chosen to resume."""
        return any(attempt["error"]["code"] == CODE for attempt in self._state.get("tries", ()) if attempt["error"])

    def abandoned(self, *, is_complete: bool) -> list[str]:
        """Return the pins of the finished calls that this pass left out, while it made later ones.

        A pass that is not complete may yet come to them, so there only a later call of the same skill counts.
        """
        pins = []
        for skill, calls in self._unmatched.items():
            latest = max(self._latest.values(), default=0) if is_complete else self._latest.get(skill, 0)
            pins += [call.uses for call in calls.values() if call.is_finished and call.started < latest]
        return list(dict.fromkeys(pins))


def _skill_name(pin: str) -> str:
    return pin.partition("@")[0]
