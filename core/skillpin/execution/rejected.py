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


def prefix_of(path: str, generation: int) -> str:
    """Return the start of the paths below `path`, once those steps have been started anew `generation` times."""
    return f"{path}.{generation + 1}/" if generation else f"{path}."


def rejected_prefixes(record: StepRecord) -> list[str]:
    """Return the prefixes of the inner steps whose result a check rejected, in this round of `repeat`."""
    attempts = reversed(record.state_or_empty.get("tries", []))
    this_round = takewhile(lambda attempt: attempt["status"] != "succeeded", attempts)
    rejections = sum(attempt["error"]["code"] == "check-failed" for attempt in this_round if attempt["error"])
    generation = record.state_or_empty.get("take", 0)
    return [prefix_of(record.path, earlier) for earlier in range(max(0, generation - rejections), generation)]


def may_have_had_effect(record: StepRecord) -> bool:
    """Return whether the step succeeded, or was cut off half way."""
    is_in_doubt = record.status in ("running", "cancelled") or record.state_or_empty.get("doubt", False)
    has_begun = record.attempts > 0 or "copy_of" in record.state_or_empty
    return has_begun and (record.status == "succeeded" or is_in_doubt)


class RejectedWork:
    """The inner steps of rejected attempts. Each can be the counterpart of one new step.

    `outer` is the rejected work of an enclosing step.
    """

    def __init__(self, outer: RejectedWork | None) -> None:
        self.restarted: dict[str, None] = {}  # The names of the finished steps that nothing keeps from running again.
        self._outer = outer
        self._by_place: dict[tuple[str, str], dict[str, list[StepRecord]]] = defaultdict(dict)

    def add(self, prefix: str, records: Iterable[StepRecord]) -> None:
        """Add the steps of one rejected attempt, whose paths start with `prefix`."""
        for record in records:
            name = record.path.removeprefix(prefix)
            if not _is_skill_call(name, record) or not may_have_had_effect(record):
                continue
            self._by_place[_place(record)].setdefault(fingerprint(record.given), []).append(record)
            is_at_most_once = "starts" in record.state_or_empty
            if "." not in name and not is_at_most_once:
                shown = record.uses if name.startswith("call-") else name.partition("[")[0]
                self.restarted[shown] = None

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


def _is_skill_call(name: str, record: StepRecord) -> bool:
    """Return whether a record is a step, an item or a call of this generation.

    A check, a fallback, a kind's recorded work and a loop as a whole are not.
    """
    if re.match(r"\d+/|check-|fallback-", name):
        return False
    return "role" not in record.state_or_empty and "total" not in record.state_or_empty


def _place(record: StepRecord) -> tuple[str, str]:
    """Return what counterparts have in common: the path without what varies, and the name of the skill."""
    return _VARYING.sub("", record.path), record.uses.partition("@")[0]
