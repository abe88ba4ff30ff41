"""What a rerun may take from the earlier run, found by the paths of the new run's steps."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile

from pydantic_core import to_json

from skillpin.journal.blobs import ValueDecoder, referenced_hashes, require_blob
from skillpin.journal.interface import Journal
from skillpin.journal.offers import OfferJson, Reusable, read_offer
from skillpin.journal.rows import StepRow
from skillpin.journal.step_rows import decode_step
from skillpin.journal.waiting import retry_blocking
from skillpin.records import Json, StepRecord
from skillpin.state import RunState
from skillpin.values import fingerprint, is_same

NEW_ITEM = "[new]"
"""Stands for the index of an item that the earlier run did not have."""

_GENERATION = re.compile(r"(?<=\.)\d+/")
_FINGERPRINT = re.compile(r"-[0-9a-f]{16}(-\d+)?")
_INDEX = re.compile(r"\[\w+\]")
_MAX_SHARED_BLOBS = 8
_TICK = 1e-6  # Seconds between the times of copies, which keeps their order.


def place_of(path: str) -> str:
    """Return a path without its generations, indexes and fingerprints: what is written in the flows."""
    return _INDEX.sub("", _FINGERPRINT.sub("", _GENERATION.sub("", path)))


def effect_key(path: str, uses: str) -> str:
    """Return what names one side effect in two runs, whatever its inputs: the step or the item, and a call's skill."""
    key = _FINGERPRINT.sub("", _GENERATION.sub("", path))
    return f"{key} {uses.partition('@')[0]}" if has_call(path.rpartition(".")[2]) else key


def has_call(path: str) -> bool:
    """Return whether a part of a path is a call, a check, a fallback or recorded work, and not a step of a flow."""
    return _FINGERPRINT.search(path) is not None


class StepIndex:
    """Rows of steps by path, in which those below a path are found quickly."""

    def __init__(self, rows: Mapping[str, StepRow]) -> None:
        self.rows = rows
        self._paths = sorted(rows)

    def starting(self, prefix: str) -> Iterator[StepRow]:
        """Yield the rows whose paths start with `prefix`, in the order of their paths."""
        rest = (self._paths[at] for at in range(bisect_left(self._paths, prefix), len(self._paths)))
        return (self.rows[path] for path in takewhile(lambda path: path.startswith(prefix), rest))

    def directly_after(self, prefix: str) -> list[StepRow]:
        """Return those of them that are no further down: a loop's items for `each[`, and a step's own for `step.`."""
        return [row for row in self.starting(prefix) if "." not in row.path[len(prefix) :]]


class Offer:
    """The offer of one rerun. It reads nothing but its blobs, so an engine's driver can use it.

    Args:
        moved: By their new paths, the earlier paths of the items that have another place in their loop.
    """

    def __init__(
        self, offer: OfferJson, read_blob: Callable[[str], bytes], moved: Mapping[str, str] | None = None
    ) -> None:
        self.run_id = offer["run"]
        self._steps = StepIndex({row[0]: StepRow(*row) for row in offer["steps"]})
        self._reusable = offer["reusable"]
        self._effects = set(offer["effects"])
        self._decoder = ValueDecoder(read_blob, _MAX_SHARED_BLOBS)
        self._moved = dict(moved or {})

    def earlier_path(self, path: str) -> str:
        """Return the path that a step has in the offer."""
        end = len(path)
        while self._moved and (end := path.rfind("]", 0, end)) >= 0:
            if path[: end + 1] in self._moved:
                return self._moved[path[: end + 1]] + path[end + 1 :]
        return path

    def terms(self, path: str, uses: str, inputs: Json | None) -> Reusable | None:
        """Return the terms on which the step at this path is reused, or None if it cannot be with these inputs."""
        earlier = self.earlier_path(path)
        terms = self._reusable.get(earlier)
        if not terms or self._steps.rows[earlier].uses.partition("@")[0] != uses.partition("@")[0]:
            return None
        return terms if self._had_inputs(earlier, inputs) else None

    def is_certain(self, path: str, uses: str, inputs: Json | None) -> bool:
        """Return whether the step will be reused whatever happens, so that there is nothing to approve."""
        terms = self.terms(path, uses, inputs)
        return terms is not None and not terms["rechecks"]

    def may_repeat_effect(self, path: str, uses: str) -> bool:
        """Return whether the step at this path may have had its side effect in an earlier run."""
        key = effect_key(self.earlier_path(path), uses)
        return key in self._effects or _INDEX.sub("", key) in self._effects

    def match_items(self, path: str, inputs: Mapping[int, Json | None]) -> None:
        """Pair the items of a loop, given by index, one to one with the earlier items that had their inputs."""
        loop = self.earlier_path(path)
        left = {row.path: row for row in self._steps.directly_after(f"{loop}[")}
        known = set(left)
        unmatched = []
        for index, given in inputs.items():
            if f"{loop}[{index}]" in left and self._had_inputs(f"{loop}[{index}]", given):
                del left[f"{loop}[{index}]"]
            else:
                unmatched.append(index)
        if not unmatched:
            return

        by_inputs: dict[str, deque[str]] = defaultdict(deque)
        for row in left.values():
            by_inputs[fingerprint(self._decoder.decode(row.inputs))].append(row.path)
        for index in unmatched:
            if same := by_inputs.get(fingerprint(inputs[index])):
                self._moved[f"{path}[{index}]"] = same[0]
                del left[same.popleft()]
        for index in unmatched:
            if f"{loop}[{index}]" in known and f"{loop}[{index}]" not in left:  # Another item has taken it.
                self._moved.setdefault(f"{path}[{index}]", loop + NEW_ITEM)

    def result(self, path: str) -> StepRecord:
        """Return the earlier record of the step at this path."""
        return decode_step(self._steps.rows[self.earlier_path(path)], self._decoder)

    def copies_below(self, record: StepRecord, now: float, *, with_checks: bool) -> Iterator[StepRecord]:
        """Yield the earlier steps below a reused one, as they are to be recorded in the new run."""
        earlier = self._steps.rows[self.earlier_path(record.path)]
        rows = sorted(self._steps.starting(f"{earlier.path}."), key=lambda row: row.started)
        for number, row in enumerate(rows, start=1):
            rest = row.path.removeprefix(earlier.path)
            if not with_checks and rest.startswith(".check-"):
                continue
            copy = decode_step(row, self._decoder)
            copy.path = record.path + rest
            copy.started = copy.ended = now + number * _TICK
            copy.inputs = None if row.inputs is None else to_json(copy.given)
            copy.outputs = None if row.outputs is None else to_json(copy.value)
            if row.uses == earlier.uses:  # Work that the skill itself recorded.
                copy.uses, copy.digest = record.uses, record.digest
            yield copy

    def part_below(self, path: str) -> tuple[OfferJson, dict[str, str]]:
        """Return what a worker needs of the offer for the calls of the step at this path, and its `moved`."""
        earlier = self.earlier_path(path)
        rows = list(self._steps.starting(f"{earlier}."))
        keys = [effect_key(row.path, row.uses) for row in rows]
        part: OfferJson = {
            "run": self.run_id,
            "steps": [list(row) for row in rows],
            "blobs": referenced_hashes(column for row in rows for column in (row.inputs, row.outputs)),
            "questions": [],
            "reusable": {row.path: self._reusable[row.path] for row in rows if row.path in self._reusable},
            "effects": [key for key in keys if key in self._effects],
            "begun": [],
        }
        item = path[: path.rfind("]") + 1]
        return part, {item: self.earlier_path(item)} if item else {}

    def _had_inputs(self, earlier: str, inputs: Json | None) -> bool:
        recorded = self._decoder.decode(self._steps.rows[earlier].inputs)
        if inputs is None or recorded is None:
            return False
        trusted = self._reusable[earlier]["trusted"] if earlier in self._reusable else ()
        before, now = ({name: each[name] for name in each if name not in trusted} for each in (recorded, inputs))
        return is_same(before, now)


def load_offer(journal: Journal, run_id: str, state: RunState) -> Offer | None:
    """Return the offer of a run with this state, or None if it is no rerun. This only reads the journal."""
    offer = read_offer(journal, run_id, state)
    if not offer:
        return None
    return Offer(offer, lambda blob_hash: retry_blocking(require_blob, journal, run_id, blob_hash))
