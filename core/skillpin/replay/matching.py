"""Finds the recorded step that each step of a replay stands for, and names steps for the report."""

import re
from collections.abc import Iterator

from skillpin.flows.plan import BoundSkill
from skillpin.journal.rows import StepRow
from skillpin.records import Json
from skillpin.replay.recording import CALL, Recording, is_finished_call, is_finished_step, skill_name
from skillpin.values import fingerprint

_GENERATION = re.compile(r"^\d+/")
_OWN_STEP = re.compile(r"step-(\w+)-[0-9a-f]{16}(?:-\d+)?")
_INDEX = re.compile(r"\[\d+\]")


class Matcher:
    """Matches the steps of one case with those of its recording.

    A step of a flow has the same path as it had. A call's path is made from its pin and its inputs, so a call of
    another version is given the path of the recorded one. All that is below it then has its recorded path too.

    Args:
        root: The path of the case's own call, or "" if the case is a whole run.
    """

    def __init__(self, recording: Recording, root: str) -> None:
        self._recording = recording
        self._root = root
        self._matched: set[str] = set()
        self._paths: dict[str, str] = {}  # For the path that each call would have, the one that it is given.
        self._names: dict[str, str] = {}  # By the path that it is given, the name of each call's skill.
        self._unclaimed: dict[tuple[str, str], _Calls] = {}  # By the start of their paths, and their skill.

    def take(self, path: str, bound: BoundSkill) -> StepRow | None:
        """Return the recorded step at a path, if it is of the same skill in any version."""
        row = self._recording.row(path)
        if not row or (skill_name(row.uses) != bound.skill.pin.name and path != self._root):
            return None
        self._matched.add(path)
        return row

    def take_step(self, path: str) -> StepRow | None:
        """Return the recorded `ctx.step` at a path."""
        self._matched.add(path)
        return self._recording.row(path)

    def take_all_below(self, path: str) -> None:
        """Count the steps below one as reached."""
        self._matched.update(row.path for row in self._recording.rows_below(f"{path}."))

    def is_taken(self, path: str) -> bool:
        """Return whether the replay has reached a recorded step."""
        return path in self._matched

    def left_over(self, prefix: str) -> Iterator[StepRow]:
        """Yield the finished calls under a prefix that the replay has not reached."""
        for row in self._recording.rows_below(prefix):
            if row.path not in self._matched and (is_finished_call(row) or is_finished_step(row)):
                yield row

    def path_of_call(self, path: str, bound: BoundSkill, inputs: Json) -> str:
        """Return the path of the recorded call with the same inputs, or else of the next call of the same skill."""
        if path not in self._paths:
            calls = self._calls_like(path, bound.skill.pin.name)
            # A read with other inputs runs in any case, and must not take the record of a later one.
            needs_record = bound.effects != "reads" or bool(bound.requires)
            claimed = calls.claim(path, {**bound.skill.inputs.defaults, **inputs}, may_differ=needs_record)
            is_in_use = not claimed and self._recording.row(path)
            self._paths[path] = claimed or (f"{path}-0" if is_in_use else path)
            self._names[self._paths[path]] = bound.skill.pin.name
        return self._paths[path]

    def _calls_like(self, path: str, name: str) -> "_Calls":
        """Return the recorded calls that have the same parent, role and skill as this one."""
        found = CALL.search(path)
        assert found
        start = path[: found.end(1)]
        if (start, name) not in self._unclaimed:
            siblings = self._recording.calls_below(path[: found.start()])
            rows = [row for row in siblings if row.path.startswith(start) and skill_name(row.uses) == name]
            self._unclaimed[start, name] = _Calls({row.path: self._recording.value(row.inputs) for row in rows})
        return self._unclaimed[start, name]

    def place(self, path: str) -> str:
        """Return a step's name in a difference: its path below the case's own, with each call named by its skill."""
        parts = path.split(".")
        depth = self._root.count(".") + 1 if self._root else 0
        return ".".join(self._name_of(".".join(parts[: end + 1])) for end in range(depth, len(parts)))

    def subject(self, path: str) -> str:
        """Return the words for a step in a reason. The items of a loop share them, so that reasons can be grouped."""
        place = _INDEX.sub("", self.place(path))
        return f'step "{place}"' if place else "the skill"

    def _name_of(self, path: str) -> str:
        row = self._recording.row(path)
        if CALL.search(path):
            return self._names.get(path) or skill_name(row.uses if row else path)
        return _OWN_STEP.sub(r"\1", _GENERATION.sub("", path.rpartition(".")[2]))


class _Calls:
    """Recorded calls, given by path with their inputs, in the order in which they began. Each is claimed once."""

    def __init__(self, inputs: dict[str, Json]) -> None:
        self._keys = {path: fingerprint(given) for path, given in inputs.items()}
        self._by_inputs: dict[str, list[str]] = {}
        for path, key in self._keys.items():
            self._by_inputs.setdefault(key, []).append(path)

    def claim(self, path: str, inputs: Json, *, may_differ: bool) -> str | None:
        """Take the call at `path`, or else the first with these inputs, or else if they `may_differ` the first."""
        same = self._by_inputs.get(fingerprint(inputs))
        if path not in self._keys:
            if not same and not (may_differ and self._keys):
                return None
            path = same[0] if same else next(iter(self._keys))
        self._by_inputs[self._keys.pop(path)].remove(path)
        return path
