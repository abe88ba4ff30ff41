"""Drafts a flow, checks it, and has it repaired."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import skillpin
from skillpin_plugins.planner import guide
from skillpin_plugins.planner.catalog import Shelf
from skillpin_plugins.planner.failure import Failure
from skillpin_plugins.planner.model import Adviser, clip, compact
from skillpin_plugins.planner.outline import outline
from skillpin_plugins.planner.writing import comments, flow_text
from skillpin_plugins.prompt.models import Json

_REPAIRS = 3
_MOST_FAULTS = 10
_LONGEST_NAME = 48
_KINDS: dict[type, str] = {list: " (a list)", dict: " (an object)"}


@dataclass(frozen=True)
class Draft:
    """`flow` is the data that `text` holds. The lines of `faults` count in `text`."""

    flow: Json
    text: str
    assumptions: list[str]
    faults: list[skillpin.Fault]

    @property
    def errors(self) -> list[skillpin.Fault]:
        return [fault for fault in self.faults if fault.severity == "error"]


class Planner:
    """For one plan. `ask` puts a question, and `tell` says how it goes. `last` is the newest draft, sound or not."""

    def __init__(
        self, project: skillpin.Project, adviser: Adviser, ask: Callable[[str], str], tell: Callable[[str], None]
    ) -> None:
        self.last: Draft | None = None
        self._project = project
        self._adviser = adviser
        self._ask = ask
        self._tell = tell

    def plan(
        self, request: str, failure: Failure | None, inputs: Mapping[str, Any], rename: Callable[[str], str]
    ) -> Draft:
        """A draft that passes `check` and takes `inputs`. `rename` has the last word on its name.

        Raises `CheckError` if there is none, and `SkillError` if the model fails.
        """
        shelf = Shelf(self._project)
        shelf.search(request)
        shelf.add(step["uses"] for step in (failure.run.steps.values() if failure else ()))
        names = ", ".join(f"{name}{_KINDS.get(type(value), '')}" for name, value in inputs.items())
        facts = [
            failure.words if failure else "",
            request and f"The request: {request}",
            names and f"The flow must declare these inputs, which it will be given: {names}",
        ]
        self._tell("Working out the goal.")
        found, answers = outline(self._adviser, shelf, facts, self._ask)
        for stage in found["stages"]:
            shelf.search(stage)
        facts += [*answers, f"The outline, whose questions stay open: {compact(found)}"]
        origin = [("Repairs", f"run {failure.run.id}" if failure else ""), ("Request", request)]
        for repair in range(_REPAIRS + 1):
            self._tell(f"Repairing the draft ({repair} of {_REPAIRS})." if repair else "Drafting the flow.")
            answer = self._adviser.ask(guide.TASK, [shelf.contracts(), *facts, _complaint(self.last)], guide.SCHEMA)
            if not (flow := answer["flow"]):
                message = (
                    f"the model finds no skills for this: {clip(answer.get('missing') or 'it gave no cause', 1000)}"
                )
                hint = "Install a pack, or write the skill with `skillpin new skill`. See `skillpin list`."
                raise skillpin.CheckError(skillpin.Fault("no-skill", message, hint))
            flow["name"] = rename(re.sub(r"[^\w-]+", "-", flow["name"].lower())[:_LONGEST_NAME].strip("-") or "plan")
            earlier = self.last.assumptions if self.last else found["assumptions"]
            assumptions = list(dict.fromkeys([*earlier, *answer.get("assumptions", ())]))
            text = comments([*origin, *_notes(found, assumptions)]) + flow_text(flow)
            self.last = Draft(flow, text, assumptions, [*self._check(text), *_undeclared(flow, inputs)])
            if not self.last.errors:
                return self.last
            shelf.add(step["uses"] for step in flow["steps"].values())
        assert self.last
        hint = "Correct the draft by hand, say more in the request, or name a stronger model with --model."
        raise skillpin.CheckError(
            skillpin.Fault("bad-draft", f"the draft still has errors after {_REPAIRS} repairs, and is not saved", hint)
        )

    def _check(self, text: str) -> list[skillpin.Fault]:
        """Away from the project's flows, where a serving process would pick the draft up."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "draft.yaml")
            path.write_text(text, encoding="utf-8")
            return [
                replace(fault, file="draft") if os.path.abspath(fault.file or "") == str(path) else fault
                for fault in self._project.check(path)
            ]


def _notes(found: Json, assumptions: list[str]) -> list[tuple[str, str]]:
    return [
        ("Goal", found["goal"]),
        ("Target", found["target"]),
        *(("Constraint", each) for each in found["constraints"]),
        ("Done when", found["done_when"]),
        *(("Not answered", each) for each in found["questions"]),
        *(("Assumed", each) for each in assumptions),
    ]


def _undeclared(flow: Json, inputs: Mapping[str, Any]) -> list[skillpin.Fault]:
    return [
        skillpin.Fault(
            "unknown-input", f'the flow is given the input "{name}", but has none', "Declare it, and use it."
        )
        for name in inputs
        if name not in flow.get("inputs", {})
    ]


def _complaint(draft: Draft | None) -> str:
    """The model wrote JSON, so a line of the YAML means nothing to it. It is told the keys that lead there."""
    if not draft:
        return ""
    lines = [f"Your last flow: {compact(draft.flow)}", "It has these faults:"]
    for fault in draft.errors[:_MOST_FAULTS]:
        place = ""
        for line in draft.text.split("\n")[: fault.line or 0] if fault.file == "draft" else ():
            if key := re.match(r"(  )?([^\s#][^:]*):", line):
                place = f"{place.partition('.')[0]}.{key[2]}" if key[1] else key[2]
        where = place and f"In {place}, at `{fault.excerpt.strip()}`: "
        lines.append(clip(f"- {where}{fault.message}. {' '.join(fault.hint.splitlines())}", 800))
    return "\n".join(
        [*lines, "You can change only the flow, and can install nothing. Give all of it again, corrected."]
    )
