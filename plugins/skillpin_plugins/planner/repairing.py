"""The rules for a repair that nobody reads before its run goes on.

The run is resumed on the repair, and the journal finds finished work by a step's id. So a draft that drops, renames or
changes such a step goes back to the model. A step that may write, and that no person has agreed to, gets an `approve`.
"""

import re
from collections.abc import Iterator

import skillpin
from skillpin_plugins.planner.failure import has_finished_work
from skillpin_plugins.planner.model import Json, compact_json

_WORK_KEYS = ("uses", "with", "for_each")  # What a step does, as against when and how often.
_KEPT_FLOW_KEYS = ("inputs", "budget")
_ADDED_QUESTION = re.compile(r"\AA model has repaired this flow[^?]*\? ?")
_RULES = """\
The same run will go on with your flow. Keep the flow's inputs and budget, the names of its outputs, and every check, \
question and approval. Steps that have ended keep their results, and must stay as they are, under their ids: \
{ended}. If you replace the failed step, give the new one its id. A new step that changes something must \
wait for a person."""


class RepairRules:
    """Judges the drafts for one repair.

    Args:
        project: The project, which knows the effects of skills.
        run: The failed run, read whole.
        agreed: The first plan, to which a person has said yes.
        failed: The flow as it was when the run failed.

    Attributes:
        needs_yes: The steps to which `apply` has last added an `approve`.
    """

    def __init__(self, project: skillpin.Project, run: skillpin.Run, *, agreed: Json, failed: Json) -> None:
        self.needs_yes: list[str] = []
        self._project = project
        self._run = run
        self._agreed = agreed
        self._before = {name: _without_added_question(step) for name, step in failed["steps"].items()}
        self._ended = [name for name in self._before if self._has_ended(name)]
        self._half_done = [name for name in self._before if name not in self._ended and self._is_half_done(name)]
        self._written = [name for name in (*self._ended, *self._half_done) if self._may_write(self._before[name])]

    @property
    def prompt(self) -> str:
        """What the model is told of these rules."""
        return _RULES.format(ended=", ".join(self._ended) or "none")

    def apply(self, flow: Json) -> list[skillpin.Fault]:
        """Add `approve` to those steps of a draft that need a person's yes. Return how the draft breaks the rules."""
        steps = flow["steps"] = {name: _without_added_question(step) for name, step in flow["steps"].items()}
        problems = [*self._lost_work(steps), *self._lost_guards(flow)]
        self.needs_yes = []
        for name, step in steps.items():
            reason = self._why_ask(name, step)
            if reason:
                problems += self._obstacles_to_asking(name, step)
                step["approve"] = f"{self._question(step, reason)} {step.get('approve', '')}".strip()
                self.needs_yes.append(name)
        return [skillpin.Fault("unsafe-repair", message, hint) for message, hint in problems]

    def dropped_writes(self, flow: Json) -> list[skillpin.Fault]:
        """Return a warning for each step that may write, and that a repair leaves out. Its run could still succeed."""
        warnings = []
        for name, step in self._before.items():
            if name not in flow["steps"] and self._may_write(step):
                message = f'the repair leaves out step "{name}", which was to use {step["uses"]} and may write'
                hint = "If no other step does its work, that stays undone."
                warnings.append(skillpin.Fault("write-dropped", message, hint, severity="warning"))
        return warnings

    def _lost_work(self, steps: Json) -> Iterator[tuple[str, str]]:
        """Yield the message and the hint for each finished piece of work that would be repeated or misread."""
        for name in self._ended:
            if _apart_from_order(steps.get(name, {})) != _apart_from_order(self._before[name]):
                hint = f"Keep its id, and all but its `needs`: {compact_json(self._before[name])}"
                yield f'step "{name}" has ended, and the repair drops, renames or changes it', hint
        for name in self._half_done:
            if _work_of(steps.get(name, {})) == _work_of(self._before[name]):
                continue
            if name in self._written:
                hint = "Keep its id, `uses`, `with` and `for_each`. With `on_failure: continue` it stays failed."
                yield f'step "{name}" has done a part of its writing, which the repair could repeat', hint
            elif name in steps:
                hint = "Give the changed step a new id."
                yield f'step "{name}" has done a part of its work, which would be mixed with the new', hint
        for name, report in self._run.steps.items():
            if name in steps and name not in self._before and has_finished_work(report):
                yield f'the id "{name}" has the work of a step that an earlier repair dropped', "Choose another id."

    def _lost_guards(self, flow: Json) -> Iterator[tuple[str, str]]:
        """Yield the message and the hint for each part of the first plan that is not the model's to take away."""
        for key in _KEPT_FLOW_KEYS:
            if flow.get(key, {}) != self._agreed.get(key, {}):
                yield f"the repair changes the flow's `{key}`", f"Keep it: {compact_json(self._agreed.get(key, {}))}"
        for name in self._agreed.get("outputs", {}):
            if name not in flow.get("outputs", {}):
                yield f'the repair drops the output "{name}"', "Keep it."
        for name, agreed in self._agreed["steps"].items():
            heirs = [step for other, step in flow["steps"].items() if other not in self._agreed["steps"]]
            if name in flow["steps"]:
                heirs = [flow["steps"][name]]
            guards = {key: agreed[key] for key in ("checks", "approve", "approver") if key in agreed}
            if agreed["uses"].startswith("std/ask@"):
                guards["uses"] = agreed["uses"]
            if guards and not any(guards.items() <= step.items() for step in heirs):
                hint = f"Keep this on that step, or on the one that replaces it: {compact_json(guards)}"
                yield f'the repair drops or changes the checks or the question of step "{name}"', hint

    def _why_ask(self, name: str, step: Json) -> str | None:
        """Return why a step needs a person's yes, or None if it needs none."""
        report = self._run.steps.get(name, {})
        stays_failed = report.get("status") == "failed" and step.get("on_failure") == "continue"
        if name in self._ended or stays_failed or not self._may_write(step):
            return None
        if name not in self._agreed["steps"]:
            return "is new"
        if _without(step, "description") != _without(self._agreed["steps"][name], "description"):
            return "has been changed"
        if report.get("attempts"):
            return "has been tried, so it may have had its effect"
        return None

    def _question(self, step: Json, reason: str) -> str:
        text = f"A model has repaired this flow. This step uses {step['uses']}, may write, and {reason}."
        skill = step["uses"].partition("@")[0]
        earlier = [name for name, report in self._run.steps.items() if report["attempts"]]
        alike = [name for name in earlier if self._run.steps[name]["uses"].partition("@")[0] == skill]
        if alike:
            text += f" That skill has already run in: {', '.join(alike)}."
        return f"{text} Run it?"

    def _obstacles_to_asking(self, name: str, step: Json) -> Iterator[tuple[str, str]]:
        """Yield the message and the hint if a step must not even be put to a person, or if it would not be."""
        is_agreed = _work_of(step) == _work_of(self._agreed["steps"].get(name, {}))
        for twin in self._written:
            if twin != name and not is_agreed and _work_of(step) == _work_of(self._before[twin]):
                yield f'step "{name}" would write again what step "{twin}" has written', "Leave it out."
        # A yes holds for an id and its inputs. And `approve` is asked only before the first round of `repeat`.
        was_asked = any(answer["step"] == name and "inputs" in answer for answer in self._run.answers)
        if was_asked or self._is_amid_rounds(name):
            hint = "With `on_failure: continue` it stays failed."
            if name not in self._written:
                hint += " To run it again, give it a new id."
            yield f'step "{name}" may write, and would run again without a new yes', hint

    def _has_ended(self, name: str) -> bool:
        status = self._run.steps[name]["status"]
        is_tolerated = status == "failed" and self._before[name].get("on_failure") == "continue"
        return status in ("succeeded", "degraded") or is_tolerated

    def _is_half_done(self, name: str) -> bool:
        return has_finished_work(self._run.steps[name]) or self._is_amid_rounds(name)

    def _is_amid_rounds(self, name: str) -> bool:
        return "repeat" in self._before.get(name, {}) and self._run.steps[name]["attempts"] > 1

    def _may_write(self, step: Json) -> bool:
        """Tell whether a step can reach a skill that writes or is undeclared, as by its fallback or a check."""
        checks = step.get("checks")
        users = [step, step.get("fallback"), step.get("canary"), *(checks if isinstance(checks, list) else [checks])]
        pins = [str(user["uses"]) for user in users if isinstance(user, dict) and "uses" in user]
        try:
            effects = {self._project.effects(self._project.skill(pin)) for pin in pins}
        except skillpin.CheckError:  # `check` refuses the draft.
            return False
        return bool(step.get("at_most_once")) or not effects <= {"none", "reads"}


def _without_added_question(step: Json) -> Json:
    """Return a copy of a step, without what an earlier repair has put in its `approve`."""
    question = step.get("approve")
    if not isinstance(question, str):
        return dict(step)
    own = _ADDED_QUESTION.sub("", question)
    return {**step, "approve": own} if own else _without(step, "approve")


def _apart_from_order(step: Json) -> Json:
    return _without(step, "needs", "description")


def _without(step: Json, *keys: str) -> Json:
    return {key: value for key, value in step.items() if key not in keys}


def _work_of(step: Json) -> Json:
    return {key: step[key] for key in _WORK_KEYS if step.get(key)}
