"""What had finished below a step when a check rejected its result.

The step's next attempt starts its inner steps anew, under new paths. Those that are `at_most_once` must not repeat
their side effect unasked, so each looks here for its counterpart.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from skillpin.records import StepRecord
from skillpin.values import fingerprint

# The parts of a path that may differ between counterparts: a generation, a loop's index, and a call's fingerprint.
_VARYING = re.compile(r"(?<=\.)\d+/|\[\d+\]|(?<=call)-[0-9a-f]{16}(-\d+)?")


def prefix_of(path: str, take: int) -> str:
    """What starts the paths of the steps below `path`, once they have been started anew `take` times."""
    return f"{path}.{take + 1}/" if take else f"{path}."


def rejected_prefixes(record: StepRecord) -> list[str]:
    """The prefixes of the inner steps whose result a check rejected, in this round of `repeat`."""
    state = record.state or {}
    this_round = takewhile(lambda attempt: attempt["status"] != "succeeded", reversed(state.get("tries", [])))
    rejections = sum(attempt["error"]["code"] == "check-failed" for attempt in this_round if attempt["error"])
    take = state.get("take", 0)
    return [prefix_of(record.path, earlier) for earlier in range(max(0, take - rejections), take)]


def may_have_had_effect(record: StepRecord) -> bool:
    """Whether the step succeeded, or was cut off half way."""
    is_in_doubt = record.status in ("running", "cancelled") or bool((record.state or {}).get("doubt"))
    return record.attempts > 0 and (record.status == "succeeded" or is_in_doubt)


class RejectedWork:
    """The inner steps of rejected attempts. Each can be the counterpart of one new step.

    `outer` is the rejected work of an enclosing step.
    """

    def __init__(self, outer: RejectedWork | None) -> None:
        self.restarted: dict[str, None] = {}  # The names of the finished steps that nothing keeps from running again.
        self._outer = outer
        self._by_place: dict[tuple[str, str], dict[str, list[StepRecord]]] = defaultdict(dict)

    def add(self, prefix: str, records: Iterable[StepRecord]) -> None:
        """Take in the steps of one rejected attempt, whose paths start with `prefix`."""
        for record in records:
            name, state = record.path.removeprefix(prefix), record.state or {}
            is_own = not re.match(r"\d+/|check-|fallback-", name) and "role" not in state and "total" not in state
            if not is_own or not may_have_had_effect(record):
                continue
            self._by_place[_place(record)].setdefault(fingerprint(record.given), []).append(record)
            if "." not in name and "starts" not in state:
                self.restarted[record.uses if name.startswith("call-") else name.partition("[")[0]] = None

    def counterpart(self, record: StepRecord) -> StepRecord | None:
        """Take the earlier step in the same place: one with the same inputs if there is one."""
        by_inputs = self._by_place.get(_place(record))
        if not by_inputs:
            return self._outer.counterpart(record) if self._outer else None
        key = fingerprint(record.given)
        if key not in by_inputs:
            # It stays, since a later step may yet have its very inputs.
            return next(iter(by_inputs.values()))[0]
        found = by_inputs[key].pop(0)
        if not by_inputs[key]:
            del by_inputs[key]
        return found


def _place(record: StepRecord) -> tuple[str, str]:
    return _VARYING.sub("", record.path), record.uses.partition("@")[0]
