"""Walks a flow beside the earlier run, and decides what is offered to the rerun and what is named beforehand.

Whether a step's code is the same is known now. Whether its inputs are shows only when the run gets there, unless
nothing that they are made of can differ. So a step is sure to be reused, sure to run, or in between.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from skillpin.execution.offer import NEW_ITEM, effect_key, has_call, place_of
from skillpin.execution.own_steps import is_own_step
from skillpin.execution.rejected import prefix_of
from skillpin.flows.cacheable import depends_on_run
from skillpin.flows.flow import Flow
from skillpin.flows.plan import Plan, PlannedStep
from skillpin.journal.offers import Reusable
from skillpin.journal.rows import StepRow
from skillpin.masking.secrets import MASK
from skillpin.packs.effects import may_write
from skillpin.records import Json
from skillpin.rerun.code import CodeChanges
from skillpin.rerun.doubts import EVERY_KEY, Changes, Doubts
from skillpin.rerun.earlier import FINISHED, EarlierRun, has_begun, state_of
from skillpin.rerun.functions import forced_calls
from skillpin.rerun.repeats import Cause, Repeats
from skillpin.rerun.target import Target
from skillpin.values import is_same

_CUT_OFF = "it was cut off, and may have had its effect"


@dataclass(frozen=True)
class _Situation:
    """What is known of a step from the flow around it.

    Attributes:
        forced: Why it must run whatever else holds, or None.
        was_due: Whether the earlier run had got far enough to start it.
    """

    doubts: Doubts
    forced: str | None = None
    was_due: bool = True


class Planner:
    """Plans one rerun. Call `plan`, and then read the attributes.

    Attributes:
        reusable: By path, the finished steps whose code is the same.
        effects: The `effect_key` of each step that must ask before it runs, if it is `at_most_once`.
        repeats: The warnings.
    """

    def __init__(self, earlier: EarlierRun, flow: Flow, target: Target | None) -> None:
        self.reusable: dict[str, Reusable] = {}
        self.effects = set(earlier.effects)
        self.repeats = Repeats()
        self._earlier = earlier
        self._rows = earlier.steps.rows
        self._flow = flow
        self._target = target
        self._code = CodeChanges(flow, earlier.stored.program)
        self._newcomers: list[tuple[PlannedStep, str]] = []  # The steps that the earlier run has no record of.
        self._removed: dict[str, str] = {}  # By the name of its skill, a step that had begun and is gone from there.

    def plan(self, inputs: Json) -> None:
        """Plan the rerun for these inputs."""
        before = self._earlier.stored.inputs
        names = [name for name in {**before, **inputs} if not is_same([before.get(name)], [inputs.get(name)])]
        names += before.keys() ^ inputs.keys()
        changes = Changes({name: f'the input "{name}" changed' for name in names})
        self._plan_flow(self._flow.plan, "", changes, self._edited_keys(), _Situation(Doubts()))

        for planned, path in self._newcomers:
            if removed := self._removed.get(planned.call.bound.skill.pin.name):
                self.repeats.add(planned, path, Cause(f'it may be step "{removed}" under a new id', is_certain=False))
                self.effects.add(place_of(path))

    def _edited_keys(self) -> dict[str, Collection[str]]:
        """Return, for each step of the run's own flow, the keys that may differ from those that it ran with."""
        steps = self._flow.plan.steps
        if self._earlier.is_moved:
            return dict.fromkeys(steps, EVERY_KEY)
        if self._flow.plan.sole:
            return {}
        written = self._earlier.written_steps()
        edited: dict[str, Collection[str]] = {}
        for name, planned in steps.items():
            before, now = written.get(name, {}), planned.step.use.node.data()
            edited[name] = [key for key in EVERY_KEY if not is_same(before.get(key), now.get(key))]
        return edited

    def _plan_flow(
        self, plan: Plan, prefix: str, changes: Changes, edited: dict[str, Collection[str]], around: _Situation
    ) -> None:
        forcing: set[str] = set()  # The steps that are the target, enclose it, or depend on it.
        running: set[str] = set()  # The steps that are not sure to be reused.
        delayed: set[str] = set()  # The steps that come after one of those.
        order = TopologicalSorter({name: planned.after for name, planned in plan.steps.items()}).static_order()
        for name in order:
            planned, path = plan.steps[name], prefix + name
            forced = around.forced
            if self._target and not forcing.isdisjoint(planned.after):
                forced = f'it depends on step "{self._target.text}"'
            if forced or self._relation(path):
                forcing.add(name)
            if planned.step.always and not running.isdisjoint(planned.after):
                forced = forced or "it runs `always`, after steps that may run again"
            if any(before in running or before in delayed for before in planned.after):
                delayed.add(name)
                if not may_write(planned.reached_effects) and self._has_slept(path):
                    forced = forced or "it sleeps after steps that may run again"

            doubts = changes.doubts_about(planned, edited.get(name, ()))
            was_due = around.was_due and all(self._has_ended(prefix + before) for before in planned.after)
            plan_step = self._plan_loop if planned.step.for_each else self._plan_step
            is_reused = plan_step(planned, path, _Situation(doubts, forced, was_due))
            if not is_reused:
                running.add(name)
            if not is_reused or doubts.selection:
                changes.steps.add(name)

            writers = [
                each for each in planned.after if each in running and may_write(plan.steps[each].reached_effects)
            ]
            looks_at_world = planned.reached_effects == "reads" or (is_reused and planned.reached_effects != "none")
            if writers and looks_at_world and self._is_offered(path):
                self.repeats.add_stale(path, prefix + writers[0])

        for row in self._earlier.steps.directly_after(prefix) if edited else ():
            name = row.path.removeprefix(prefix).partition("[")[0]
            if name not in plan.steps and not has_call(name):
                self._note_removed(row)

    def _plan_loop(self, planned: PlannedStep, path: str, situation: _Situation) -> bool:
        """Plan a step with `for_each`, and return whether each of its earlier items is sure to be reused."""
        row = self._rows.get(path)
        if self._stays_skipped(row, situation) and not self._relation(path):
            return True
        is_loop = "total" in state_of(row)
        if row and not is_loop:
            self._note_removed(row)
        items = self._earlier.steps.directly_after(f"{path}[")
        are_reused = [self._plan_step(planned, item.path, situation) for item in items]
        is_whole = row is not None and is_loop and row.status in FINISHED
        if is_whole and not situation.doubts.selection and not self._relation(path):
            return all(are_reused)
        self._plan_step(planned, path + NEW_ITEM, replace(situation, was_due=situation.was_due and not is_whole))
        return False

    def _plan_step(self, planned: PlannedStep, path: str, situation: _Situation) -> bool:
        """Plan a step, an item or a call, and return whether it is sure to be reused or to stay skipped."""
        row = self._rows.get(path)
        relation = self._relation(path)
        if relation == "is":
            situation = replace(situation, forced="--from names it")
            self.effects.discard(effect_key(path, planned.call.bound.pin))  # That is a person's yes.
        elif self._stays_skipped(row, situation) and not relation:
            return True
        doubts = self._with_code_of_checks(planned, situation.doubts)

        obstacle = situation.forced or self._obstacle(planned, row, doubts)
        if relation == "encloses":
            obstacle = obstacle or "--from names a step below it"
        if obstacle:
            cause = Cause(obstacle, is_certain=not doubts.selection)
        else:
            assert row
            of_checks = doubts.checks if row.status == "succeeded" else None  # A fallback's result is not checked.
            self.reusable[path] = {"trusted": _trusted(planned, row, doubts), "rechecks": bool(of_checks)}
            doubt = doubts.any_input or of_checks
            if not doubt:
                return True
            cause = Cause(doubt, is_certain=False)

        self._name(planned, path, cause, situation)
        self._plan_below(planned, path, situation)
        return False

    def _obstacle(self, planned: PlannedStep, row: StepRow | None, doubts: Doubts) -> str | None:
        """Return why a step cannot be reused whatever its inputs are, or None."""
        if not row or row.status not in FINISHED:
            return _why_unfinished(row)
        bound, state = planned.call.bound, state_of(row)
        if "total" in state:
            return "it was a loop"
        if change := self._code.own(row, bound) or self._code.below(bound):
            return change
        if self._earlier.is_moved and not all(map(self._code.is_known, self._earlier.steps.starting(f"{row.path}."))):
            return "a part of it ran on code that is no longer known"
        if depends_on_run(bound):
            return "its flow uses `run`, which differs in every run"
        if (planned.step.repeat or "round" in state) and (doubt := doubts.rounds or doubts.checks):
            return doubt
        if row.status == "degraded":
            fallback = planned.fallback
            codes = {attempt["error"]["code"] for attempt in state.get("tries", ()) if attempt["error"]}
            was_rejected = not codes.isdisjoint(("check-failed", "check-error"))
            doubt = doubts.fallback or (doubts.checks if was_rejected else None)
            return doubt or (self._code.of_pin(fallback.bound) if fallback else None)
        return None

    def _with_code_of_checks(self, planned: PlannedStep, doubts: Doubts) -> Doubts:
        changes = (self._code.of_pin(check.call.bound) for check in planned.checks if check.call)
        return replace(doubts, checks=doubts.checks or next(filter(None, changes), None))

    def _name(self, planned: PlannedStep, path: str, cause: Cause, situation: _Situation) -> None:
        """Name a step that is not sure to be reused, if it has or may have begun before."""
        row = self._rows.get(path)
        if row and has_begun(row):
            self.repeats.add(planned, path, cause)
        elif place_of(path) in self._earlier.unseen:
            reason = "it has run before, in a rejected attempt or in the run that was last rerun"
            self.repeats.add(planned, path, Cause(reason, is_certain=False))
        elif self._earlier.has_crashed and situation.was_due:
            self.repeats.add(planned, path, Cause("it may have begun just as the run crashed", is_certain=False))
        else:
            self._newcomers.append((planned, path))
        if row and ("total" in state_of(row) or row.uses.partition("@")[0] != planned.call.bound.skill.pin.name):
            self._note_removed(row)

    def _plan_below(self, planned: PlannedStep, path: str, situation: _Situation) -> None:
        """Plan the inner steps and the calls of a step that may run."""
        bound, row = planned.call.bound, self._rows.get(path)
        state = state_of(row)
        inputs = situation.doubts.inputs
        if planned.step.repeat or "round" in state:
            inputs = dict.fromkeys(bound.skill.inputs.names, "the rounds of `repeat` may differ")
        elif row and self._code.own(row, bound):
            inputs = dict.fromkeys(bound.skill.inputs.names, "its flow has changed") | inputs
        is_edited = self._earlier.is_moved or not row or self._code.own(row, bound)
        callable_skills = [*bound.requires.values(), *(check.call.bound for check in bound.checks if check.call)]
        callable_skills += [call.bound for call in planned.calls() if call is not planned.call]
        by_pin = {each.pin: each for each in callable_skills}

        for generation in range(state.get("take", 0) + 1 if "round" in state else 1):
            prefix = prefix_of(path, generation)
            if bound.plan:
                edited: dict[str, Collection[str]] = dict.fromkeys(bound.plan.steps if is_edited else (), EVERY_KEY)
                self._plan_flow(bound.plan, prefix, Changes(inputs), edited, situation)
            calls = self._earlier.steps.directly_after(prefix)
            forced = forced_calls(calls, self._target)
            first_change = float("inf")  # When the first call ended that may now give another result.
            for call in sorted(calls, key=lambda call: call.started):
                name, state_of_call = call.path.removeprefix(prefix), state_of(call)
                why = situation.forced or forced.get(call.path)
                is_reused = True
                if is_own_step(state_of_call):
                    why = why or (row and self._code.own(row, bound)) or situation.doubts.any_input
                    if not why and call.started >= first_change:
                        why = "a call before it may give another result"
                    is_reused = self._plan_own_step(call, why or None)
                elif has_call(name) and "/" not in name and call.uses in by_pin and "role" not in state_of_call:
                    sites = (site for site in bound.sites.values() if site.step.id == state_of_call.get("name"))
                    site = next((site for site in sites if site.call.bound.pin == call.uses), None)
                    # The checks and the fallback of a `use` are a part of its function's code.
                    edit = "its flow has changed" if site and is_edited else None
                    doubts = Doubts(checks=edit if site and site.checks else None, fallback=edit)
                    alone = site or PlannedStep.alone(by_pin[call.uses], {})
                    is_reused = self._plan_step(alone, call.path, _Situation(doubts, why))
                    if why and call.path in forced and may_write(alone.reached_effects):
                        self.repeats.add_call(call.path, state_of_call.get("name", name), why)
                if not is_reused and call.status in (*FINISHED, "failed"):  # The function may have caught that.
                    first_change = min(first_change, call.ended or first_change)

    def _plan_own_step(self, row: StepRow, why: str | None) -> bool:
        """Plan a `ctx.step`, and return whether it is reused. What it reads is unknown, so any `why` rules that out."""
        if not why and row.status in FINISHED:
            self.reusable[row.path] = {"trusted": [], "rechecks": False}
            return True
        state = state_of(row)
        if may_write(state["effects"]):
            self.repeats.add_call(row.path, state["name"], why or _why_unfinished(row))
        return False

    def _note_removed(self, row: StepRow) -> None:
        steps = self._earlier.steps
        for each in (row, *steps.starting(f"{row.path}."), *steps.starting(f"{row.path}[")):
            if has_begun(each):
                self._removed.setdefault(each.uses.partition("@")[0], place_of(each.path))

    def _stays_skipped(self, row: StepRow | None, situation: _Situation) -> bool:
        doubts = situation.doubts
        is_in_doubt = situation.forced or doubts.selection or doubts.inputs or doubts.checks or doubts.fallback
        return row is not None and row.status == "skipped" and not is_in_doubt

    def _is_offered(self, path: str) -> bool:
        items = (row.path for row in self._earlier.steps.directly_after(f"{path}["))
        return path in self.reusable or any(item in self.reusable for item in items)

    def _has_slept(self, path: str) -> bool:
        below = (*self._earlier.steps.starting(f"{path}."), *self._earlier.steps.starting(f"{path}["))
        return any(row.state and '"wakes"' in row.state and "wakes" in state_of(row) for row in below)

    def _has_ended(self, path: str) -> bool:
        return path in self._rows and self._rows[path].ended is not None

    def _relation(self, path: str) -> str | None:
        return self._target.relation(path) if self._target else None


def _why_unfinished(row: StepRow | None) -> str:
    if row and row.status == "failed" and not state_of(row).get("doubt"):
        return "it failed"
    if row and row.status == "paused":
        return "it was asleep" if "idle_until" in state_of(row) else "it waited for an answer"
    return _CUT_OFF


def _trusted(planned: PlannedStep, row: StepRow, doubts: Doubts) -> list[str]:
    """Return the inputs that are known to be the same, where the record may not show what they were.

    It has a secret masked, and of a step with `repeat` it has only the last round.
    """
    may_be_masked = row.inputs is not None and (MASK in row.inputs or row.inputs.startswith("@"))
    if not may_be_masked and not planned.step.repeat:
        return []
    return [name for name in planned.call.bound.skill.inputs.names if name not in doubts.inputs]
