"""What the journal has of the calls and the `ctx.step`s of one function, and which of them a new pass has made again.

A call is found by its pin and its inputs. Identical calls are told apart by the call that each `follows` in its own
task, since the order in which branches arrive may differ from one pass to the next.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from skillpin.execution import divergence
from skillpin.execution.rejected import may_have_had_effect
from skillpin.flows.plan import BoundSkill
from skillpin.packs.effects import may_write
from skillpin.records import StepRecord

_NAME = re.compile(r"(?P<stem>(?:call|step-.*)-[0-9a-f]{16})(?:-(?P<number>\d+))?")


class Earlier(NamedTuple):
    """A call or a `ctx.step` of an earlier pass.

    Attributes:
        name: The last part of its path.
        stem: That name without the number which tells identical calls apart.
        subject: The name of its skill, or `step "name"`.
        follows: The name of the call before it in its task.
        is_recent: The function's current attempt has made it, and not one that failed.
    """

    name: str
    stem: str
    subject: str
    follows: str | None
    started: float
    is_recent: bool


class CallHistory:
    """The earlier calls of the function whose step is `step`. `records` are all those under `prefix`.

    Attributes:
        order: The calls whose outcome will be recalled, in the order in which they ended.
        effects: Those that may have had a side effect, and that this pass has not come to, by name.
        old_pins: By a skill's name, the pins that were called and that the function no longer has.
        captured: By name, each finished `ctx.step` with the hashes of the variables that it used.
        was_stopped: An attempt has failed for straying, so someone has chosen to resume.
    """

    def __init__(self, step: StepRecord, bound: BoundSkill, prefix: str, records: Iterable[StepRecord]) -> None:
        self.effects: dict[str, Earlier] = {}
        self.old_pins: dict[str, list[str]] = {}
        self.captured: dict[str, tuple[Earlier, dict[str, str]]] = {}
        self._unclaimed: dict[str, dict[str, Earlier]] = {}  # By stem, and then by name.
        self._by_predecessor: dict[tuple[str, str | None], deque[Earlier]] = {}
        self._numbers: Counter[str] = Counter()
        self._ends: dict[str | None, float] = {None: step.started}

        failures = [attempt for attempt in step.state_or_empty.get("tries", ()) if attempt["error"]]
        self.was_stopped = any(each["error"] and each["error"]["code"] == divergence.CODE for each in failures)
        last_failure = max((attempt["ended"] or 0 for attempt in failures), default=0)
        harmless = _harmless_skills(bound)
        calls, final, with_effect = [], [], set()
        for record in records:
            name, _, inner = record.path.removeprefix(prefix).partition(".")
            if may_have_had_effect(record) or record.status == "degraded":
                with_effect.add(name)
            if not inner and (parts := _NAME.fullmatch(name)):
                self._numbers[parts["stem"]] = max(self._numbers[parts["stem"]], int(parts["number"] or 1))
                follows = record.state_or_empty.get("follows")
                is_recent = record.started >= last_failure
                call = Earlier(name, parts["stem"], _subject_of(record), follows, record.started, is_recent)
                calls.append((call, _may_write(record, harmless)))
                self._note_pin(record, bound)
                if record.status == "succeeded" and "captured" in record.state_or_empty:
                    self.captured[name] = call, record.state_or_empty["captured"]
                if record.ended:
                    self._ends[name] = record.ended
                if _is_final(record, step):
                    final.append(name)
        for call, writes in sorted(calls, key=lambda each: (each[0].started, len(each[0].name), each[0].name)):
            self._unclaimed.setdefault(call.stem, {})[call.name] = call
            self._by_predecessor.setdefault((call.stem, call.follows), deque()).append(call)
            if writes and call.name in with_effect:
                self.effects[call.name] = call
        self.order = deque(sorted(final, key=self._ends.__getitem__))
        self._final = set(final)

    def _note_pin(self, record: StepRecord, bound: BoundSkill) -> None:
        if "role" not in record.state_or_empty and record.uses not in bound.requires:
            pins = self.old_pins.setdefault(record.uses.partition("@")[0], [])
            if record.uses not in pins:
                pins.append(record.uses)

    def stem_left(self, stems: Sequence[str]) -> str | None:
        """Return the first of these stems that has a call which this pass has not made."""
        return next((stem for stem in stems if stem in self._unclaimed), None) if self._unclaimed else None

    def claim(self, stems: Sequence[str], follows: str | None, *, is_exact: bool) -> Earlier | None:
        """Take the call with one of these stems that followed the same call. Unless `is_exact`, any other will do."""
        for stem in stems:
            twins = self._by_predecessor.get((stem, follows))
            while twins:
                call = twins.popleft()
                if call.name in self._unclaimed.get(stem, ()):
                    return self._take(call)
        left = None if is_exact else self.stem_left(stems)
        return self._take(next(iter(self._unclaimed[left].values()))) if left else None

    def _take(self, call: Earlier) -> Earlier:
        del self._unclaimed[call.stem][call.name]
        if not self._unclaimed[call.stem]:
            del self._unclaimed[call.stem]
        self.effects.pop(call.name, None)
        return call

    def new_name(self, stem: str) -> str:
        """Return the name of a call that the journal does not have."""
        number = self._numbers[stem] = self._numbers.get(stem, 0) + 1
        return stem if number == 1 else f"{stem}-{number}"

    def is_recalled(self, name: str) -> bool:
        """Return whether the outcome of the call with this name will be recalled."""
        return name in self._final

    def left_out(self, subject: str, *, only_same: bool) -> Earlier | None:
        """Take a side effect that this pass has left out, and that a new one may be in the place of.

        That is one of the same subject or, unless `only_same`, any that the same attempt has had.
        """
        same = (call for call in self.effects.values() if call.subject == subject)
        others = (call for call in self.effects.values() if call.is_recent or self.was_stopped)
        found = next(same, None) or (None if only_same else next(others, None))
        return self.effects.pop(found.name) if found else None

    def longest_delay(self) -> float:
        """Return the most seconds that the function has taken to come to a call which this pass has not made yet."""
        calls = (call for by_name in self._unclaimed.values() for call in by_name.values())
        return max((call.started - self._ends.get(call.follows, call.started) for call in calls), default=0)


def subject_of_step(name: str) -> str:
    """Return the words for a `ctx.step`."""
    return f'step "{name}"'


def _subject_of(record: StepRecord) -> str:
    state = record.state_or_empty
    return subject_of_step(state.get("name", "")) if "role" in state else record.uses.partition("@")[0]


def _harmless_skills(bound: BoundSkill) -> set[str]:
    """Return the pins that a function may call and that cannot write."""
    return {pin for pin, called in bound.requires.items() if not may_write(called.reached_effects)} - {
        site.call.bound.pin for site in bound.sites.values() if may_write(site.reached_effects)
    }


def _may_write(record: StepRecord, harmless: set[str]) -> bool:
    state = record.state_or_empty
    if "role" in state:
        return state.get("effects") not in ("none", "reads")
    return record.uses not in harmless


def _is_final(record: StepRecord, step: StepRecord) -> bool:
    if record.status == "failed":
        return record.state_or_empty["epoch"] >= step.attempts
    return record.status in ("succeeded", "degraded")
