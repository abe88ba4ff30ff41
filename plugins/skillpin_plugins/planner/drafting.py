"""Has the model draft a flow, checks the draft, and sends its errors back for repair."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import skillpin
from skillpin_plugins.planner import guide
from skillpin_plugins.planner.catalog import Catalog
from skillpin_plugins.planner.failure import Failure
from skillpin_plugins.planner.model import Json, PlanningModel, compact_json, shorten
from skillpin_plugins.planner.outline import Outline, make_outline
from skillpin_plugins.planner.repairing import RepairRules
from skillpin_plugins.planner.writing import comments, flow_text

_MAX_REPAIRS = 3
_MAX_FAULTS = 10  # That the model is told of at once.
_MAX_NAME_LENGTH = 48
_DRAFT_FILE = "draft"  # What faults call the draft.
_TYPE_NOTES: dict[type, str] = {list: " (a list)", dict: " (an object)"}
_KEY = re.compile(r"(?P<indent>  )?(?P<name>[^\s#][^:]*):")  # A key of the first or the second level.


@dataclass(frozen=True)
class Draft:
    """A flow that the model has written.

    Attributes:
        flow: The flow as data.
        text: The flow as a file, with comments.
        assumptions: What the model has assumed.
        faults: What `check` says of it. Their lines count in `text`.
    """

    flow: Json
    text: str
    assumptions: list[str]
    faults: list[skillpin.Fault]

    @property
    def errors(self) -> list[skillpin.Fault]:
        """Those of its faults that are errors."""
        return [fault for fault in self.faults if fault.severity == "error"]


class Planner:
    """Makes one plan.

    Args:
        project: The project whose skills the flow may use.
        model: The model that writes it.
        ask: Puts a question to the user, and returns the answer or "".
        report: Tells the user how far the plan is.

    Attributes:
        last_draft: The newest draft, valid or not.
    """

    def __init__(
        self,
        project: skillpin.Project,
        model: PlanningModel,
        *,
        ask: Callable[[str], str],
        report: Callable[[str], None],
    ) -> None:
        self.last_draft: Draft | None = None
        self._project = project
        self._model = model
        self._ask = ask
        self._report = report

    def plan(
        self,
        request: str,
        *,
        failure: Failure | None,
        inputs: Mapping[str, Any],
        rename: Callable[[str], str],
        rules: RepairRules | None = None,
    ) -> Draft:
        """Return a draft that passes `check`.

        Args:
            request: What the flow should do. It may be empty if there is a failure.
            failure: The failed run whose flow is to be repaired, if any.
            inputs: Inputs that the flow must declare.
            rename: Takes the name that the model proposes, and returns the one to use.
            rules: What a repair must keep, if the failed run is to go on with it.

        Raises:
            CheckError: The model finds no skills for the request, or its draft keeps having errors.
            SkillError: The model fails.
        """
        catalog = Catalog(self._project)
        catalog.add_matches(request)
        if failure:
            catalog.add_pins(step["uses"] for step in failure.run.steps.values())
        facts = _facts(request, failure, inputs)
        if rules:
            facts.append(rules.prompt)

        self._report("Working out the goal.")
        outline, answers = make_outline(self._model, catalog, facts, self._ask)
        for stage in outline["stages"]:
            catalog.add_matches(stage)
        facts += answers
        facts.append(f"The outline, whose questions stay open: {compact_json(outline)}")

        assumptions = outline["assumptions"]
        for repairs in range(_MAX_REPAIRS + 1):
            self._report(f"Repairing the draft ({repairs} of {_MAX_REPAIRS})." if repairs else "Drafting the flow.")
            answer = self._ask_for_flow(catalog, facts)
            flow = answer["flow"]
            flow["name"] = rename(_slug(flow["name"]))
            assumptions = list(dict.fromkeys([*assumptions, *answer.get("assumptions", ())]))
            broken_rules = rules.apply(flow) if rules else []
            text = _header(request, failure, outline, assumptions) + flow_text(flow)
            faults = self._check(text) + _undeclared_inputs(flow, inputs) + broken_rules
            self.last_draft = Draft(flow=flow, text=text, assumptions=assumptions, faults=faults)
            if not self.last_draft.errors:
                return self.last_draft
            catalog.add_pins(step["uses"] for step in flow["steps"].values())

        message = f"the draft still has errors after {_MAX_REPAIRS} repairs, and is not saved"
        hint = "Correct the draft by hand, say more in the request, or name a stronger model with --model."
        raise skillpin.CheckError(skillpin.Fault("bad-draft", message, hint))

    def _ask_for_flow(self, catalog: Catalog, facts: list[str]) -> Json:
        """Ask for a draft, or for a repair of the last one. Return the answer if it has a flow."""
        prompt = [catalog.contracts(), *facts]
        if self.last_draft:
            prompt.append(_repair_request(self.last_draft))
        answer = self._model.ask(guide.TASK, prompt, guide.SCHEMA)
        if answer["flow"]:
            return answer
        cause = shorten(answer.get("missing") or "it gave no cause", 1000)
        hint = "Install a pack, or write the skill with `skillpin new skill`. See `skillpin list`."
        raise skillpin.CheckError(skillpin.Fault("no-skill", f"the model finds no skills for this: {cause}", hint))

    def _check(self, text: str) -> list[skillpin.Fault]:
        """Check a draft in a temporary folder. Among the project's flows, a serving process would pick it up."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "draft.yaml")
            path.write_text(text, encoding="utf-8")
            return [
                replace(fault, file=_DRAFT_FILE) if os.path.abspath(fault.file or "") == str(path) else fault
                for fault in self._project.check(path)
            ]


def _facts(request: str, failure: Failure | None, inputs: Mapping[str, Any]) -> list[str]:
    """Return what the model is told first. Of the inputs that is their names, and never their values."""
    facts = []
    if failure:
        facts.append(failure.prompt)
    if request:
        facts.append(f"The request: {request}")
    names = ", ".join(f"{name}{_TYPE_NOTES.get(type(value), '')}" for name, value in inputs.items())
    if names:
        facts.append(f"The flow must declare these inputs, which it will be given: {names}")
    return facts


def _slug(name: str) -> str:
    hyphenated = re.sub(r"[^\w-]+", "-", name.lower())
    return hyphenated[:_MAX_NAME_LENGTH].strip("-") or "plan"


def _header(request: str, failure: Failure | None, outline: Outline, assumptions: list[str]) -> str:
    """Return the comments at the top of a draft, which say what it is for."""
    notes = [
        ("Repairs", f"run {failure.run.id}" if failure else ""),
        ("Request", request),
        ("Goal", outline["goal"]),
        ("Target", outline["target"]),
        *(("Constraint", constraint) for constraint in outline["constraints"]),
        ("Done when", outline["done_when"]),
        *(("Not answered", question) for question in outline["questions"]),
        *(("Assumed", assumption) for assumption in assumptions),
    ]
    return comments(notes)


def _undeclared_inputs(flow: Json, inputs: Mapping[str, Any]) -> list[skillpin.Fault]:
    faults = []
    for name in inputs:
        if name not in flow.get("inputs", {}):
            message = f'the flow is given the input "{name}", but has none'
            faults.append(skillpin.Fault("unknown-input", message, "Declare it, and use it."))
    return faults


def _repair_request(draft: Draft) -> str:
    lines = [f"Your last flow: {compact_json(draft.flow)}", "It has these faults:"]
    for fault in draft.errors[:_MAX_FAULTS]:
        keys = _keys_leading_to(fault, draft)
        place = f"In {keys}, at `{fault.excerpt.strip()}`: " if keys else ""
        hint = " ".join(fault.hint.splitlines())
        lines.append(shorten(f"- {place}{fault.message}. {hint}", 800))
    lines.append("You can change only the flow, and can install nothing. Give all of it again, corrected.")
    return "\n".join(lines)


def _keys_leading_to(fault: skillpin.Fault, draft: Draft) -> str:
    """Return the place of a fault as keys, such as "steps.read". The model wrote JSON, and has not seen the lines."""
    if fault.file != _DRAFT_FILE:
        return ""
    keys = ""
    for line in draft.text.split("\n")[: fault.line or 0]:
        key = _KEY.match(line)
        if key and key["indent"]:
            keys = f"{keys.partition('.')[0]}.{key['name']}"
        elif key:
            keys = key["name"]
    return keys
