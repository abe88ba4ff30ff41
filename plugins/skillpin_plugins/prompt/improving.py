"""The work of `skillpin improve`: drafts a version, tries it against the old one, and reports the outcome."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict, TypeVar

import skillpin
from skillpin_plugins.prompt import drafting, models
from skillpin_plugins.prompt.answers import case_key
from skillpin_plugins.prompt.drafting import Correction, Draft
from skillpin_plugins.prompt.grouping import Group, Verdict, group_verdicts
from skillpin_plugins.prompt.templates import Prompt
from skillpin_plugins.prompt.themes import find_themes
from skillpin_plugins.sdk.examples import mismatches
from skillpin_plugins.sdk.scores import is_beyond_chance
from skillpin_plugins.sdk.terminal import Terminal, display_path, has_errors, pluralize, table

Json = dict[str, Any]
_Answer = TypeVar("_Answer")

_MAX_NOTE = 80  # Characters in a cell of a table.
_MAX_MISSES = 70
_SIMILARITIES = {
    "shared-words": "Notes are grouped by the words that they share. With --by-meaning, the model groups them.",
    "meaning": "Notes are grouped by their meaning, as the model sees it.",
}


class Trial(TypedDict):
    """Both versions, run on the inputs of one correction. `--json` prints this.

    Attributes:
        group: The name of its verdict's group.
        is_example: Whether the draft has this correction among its examples. A trial leaves that example out.
        is_held_out: Whether the draft was made without it. Only such a trial counts.
        old: How the old version's result differs from the correction. It is empty if the result is right.
        new: The same for the draft.
    """

    tag: str
    group: str
    inputs: Json
    is_example: bool
    is_held_out: bool
    old: list[str]
    new: list[str]


@dataclass(frozen=True)
class _Proposal:
    """A draft, with the skill and the evidence that it was made from. `examples` and `held_out` are `corrections`."""

    skill: skillpin.Skill
    draft: Draft
    rules: dict[str, str]
    corrections: list[Correction]
    examples: list[Correction]
    held_out: list[Correction]


class Score(TypedDict):
    """On how many held-out corrections both versions were tried, and how many each got right. `--json` prints this."""

    cases: int
    old: int
    new: int
    is_conclusive: bool


class Improvement:
    """One run of the command. Where it cannot continue, it exits through `Terminal.finish`."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._document: Json = {}  # What `--json` prints. It grows as the work advances.

    def run(self, pin: str, *, model: str | None, run_tools: bool, by_meaning: bool) -> None:
        """Draft the next version of a prompt skill, try it, and finish the command."""
        with self._terminal.open_project() as project:
            proposal = self._propose(project, project.skill(pin), model, by_meaning=by_meaning)
        draft = proposal.draft
        draft.write()
        with self._terminal.open_project() as project:  # Opened anew, so that it finds the draft.
            faults = project.check(draft.pin)
            if has_errors(faults):
                shutil.rmtree(draft.folder)
                self._terminal.finish(self._document, faults, exit_code=2)
            trials = []
            if run_tools or not proposal.skill.option("tools"):
                trials = asyncio.run(_try_both(project, proposal))
        self._terminal.result(_report(proposal, trials))
        outcome = {"draft": draft.pin, "folder": display_path(draft.folder), "rules": proposal.rules, "trials": trials}
        self._terminal.finish(self._document | outcome | {"held_out": _score(trials)})

    def _propose(
        self, project: skillpin.Project, skill: skillpin.Skill, model: str | None, *, by_meaning: bool
    ) -> _Proposal:
        verdicts = project.verdicts(str(skill.pin))
        model_name = model or skill.option("model", "default")
        themes = None
        if by_meaning and verdicts:
            notes = [verdict["note"] for verdict in verdicts]
            themes = self._ask(project, find_themes(notes, models.find_model(project.settings, model_name)))
        groups = group_verdicts(verdicts, themes)
        self._show_groups(skill, verdicts, groups, similarity="meaning" if by_meaning else "shared-words")
        prompt = _template_or_obstacle(skill, has_verdicts=bool(verdicts))
        if isinstance(prompt, skillpin.Fault):
            self._terminal.finish(self._document, [prompt], exit_code=2)
        drafter = models.find_model(project.settings, model_name)
        corrections = drafting.corrections_in(skill, verdicts, groups)
        held_out = drafting.hold_out(corrections)
        rules = self._ask(project, drafting.rules_for(prompt, self._rule_groups(skill, groups, held_out), drafter))
        examples = [correction for correction in corrections if correction not in held_out][-drafting.MAX_EXAMPLES :]
        if not rules and not examples:
            hint = "Record some with --fix, or say more with --note."
            fault = skillpin.Fault("no-verdicts", "the verdicts give nothing to add", hint)
            self._terminal.finish(self._document, [fault], exit_code=1)
        draft = drafting.make_draft(skill, prompt, list(rules.values()), examples=examples, corrections=corrections)
        return _Proposal(skill, draft, rules=rules, corrections=corrections, examples=examples, held_out=held_out)

    def _ask(self, project: skillpin.Project, asking: Coroutine[Any, Any, _Answer]) -> _Answer:
        """Wait for a model's answer. If there is none, finish the command."""
        try:
            return asyncio.run(asking)
        except skillpin.SkillError as error:
            fault = skillpin.Fault(error.code, project.mask(error.message), "Nothing was written.")
            self._terminal.finish(self._document, [fault], exit_code=1)

    def _rule_groups(self, skill: skillpin.Skill, groups: list[Group], held_out: list[Correction]) -> list[Group]:
        """Return the groups that get a rule, without the verdicts on inputs that are held out."""
        hidden = {case_key(skill, correction.inputs) for correction in held_out}
        visible = []
        for group in groups:
            verdicts = [each for each in group.verdicts if case_key(skill, each["inputs"] or {}) not in hidden]
            if verdicts:
                visible.append(replace(group, verdicts=verdicts))
        if len(visible) > drafting.MAX_RULES:
            self._terminal.message(f"Only the {drafting.MAX_RULES} largest of {len(visible):,} groups get a rule.")
        return visible[: drafting.MAX_RULES]

    def _show_groups(
        self, skill: skillpin.Skill, verdicts: Sequence[Verdict], groups: list[Group], *, similarity: str
    ) -> None:
        rows = [(pluralize(len(each.verdicts), "verdict"), each.tag, each.note[:_MAX_NOTE]) for each in groups]
        self._terminal.result(table(rows))
        if any(group.note for group in groups):
            self._terminal.result(_SIMILARITIES[similarity])
        self._document = {
            "pin": str(skill.pin),
            "groups": dict(Counter(verdict["tag"] for verdict in verdicts).most_common()),
            "similarity": similarity,
            "clusters": [group.to_json() for group in groups],
        }


def _template_or_obstacle(skill: skillpin.Skill, *, has_verdicts: bool) -> Prompt | skillpin.Fault:
    """Return the skill's prompt, or the reason why it cannot be improved."""
    prompt = Prompt(skill) if skill.kind == "prompt" else None
    if not has_verdicts:
        hint = "Record some with `skillpin feedback RUN --step ID --tag TAG --fix FILE`."
        return skillpin.Fault("no-verdicts", f"there is no verdict on {skill.pin}", hint)
    if not prompt or prompt.is_agent_skill:
        hint = "Mend it by hand, by the verdicts."
        return skillpin.Fault("not-a-prompt", f"{skill.pin} has no prompt template", hint)
    if skill.pack.source.origin != "working":
        message = f"{skill.pin} is not in a working pack, so no draft can go beside it"
        hint = "Install the pack's source with `pip install -e`, or put it in skill_packs/."
        return skillpin.Fault("not-working", message, hint)
    return prompt


async def _try_both(project: skillpin.Project, proposal: _Proposal) -> list[Trial]:
    """Run the old version and the draft on every correction."""
    trials = []
    for correction in proposal.corrections:
        trial = Trial(
            tag=correction.tag,
            group=correction.group,
            inputs=correction.inputs,
            is_example=correction in proposal.examples,
            is_held_out=correction in proposal.held_out,
            old=await _misses(project, str(proposal.skill.pin), correction),
            new=await _misses(project, proposal.draft.pin, correction),
        )
        trials.append(trial)
    return trials


async def _misses(project: skillpin.Project, pin: str, correction: Correction) -> list[str]:
    """Run a version on a correction's inputs, and return how its result differs from the correction."""
    run = await project.trial(pin, correction.inputs)
    if run.outputs is not None:
        return mismatches(correction.outputs, run.outputs)
    if run.error:
        return [f"[{run.error['code']}] {run.error['message']}"]
    return [f"it is {run.status}"]


def _report(proposal: _Proposal, trials: list[Trial]) -> str:
    draft = proposal.draft
    added = f"{pluralize(len(proposal.rules), 'rule')} and {pluralize(len(proposal.examples), 'example')}"
    lines = [f"\nDrafted {draft.pin} in {display_path(draft.folder)}, with {added} more."]
    lines += [f"  {group}: {rule}" for group, rule in proposal.rules.items()]
    if trials:
        lines += ["", _trials_table(trials, str(proposal.skill.pin), draft.pin), "", _conclusion(_score(trials))]
    elif proposal.corrections:
        lines.append("It was not tried, since its tools would run. --run-tools allows that.")
    lines.append("No pin has moved. To adopt the draft, drop the -rc from its version, and `upgrade`.")
    return "\n".join(lines)


def _score(trials: list[Trial]) -> Score:
    held_out = [trial for trial in trials if trial["is_held_out"]]
    fixed = sum(bool(trial["old"]) and not trial["new"] for trial in held_out)
    broken = sum(bool(trial["new"]) and not trial["old"] for trial in held_out)
    return Score(
        cases=len(held_out),
        old=sum(not trial["old"] for trial in held_out),
        new=sum(not trial["new"] for trial in held_out),
        is_conclusive=is_beyond_chance(fixed, broken),
    )


def _conclusion(score: Score) -> str:
    if not score["cases"]:
        return (
            "The draft is not judged: it was made from all the corrections, since there are too few to hold any out. "
            "One in three is held out."
        )
    cases = pluralize(score["cases"], "correction")
    lines = [f"Of {cases} that it has not seen, the draft gets {score['new']} right and the old one {score['old']}."]
    if not score["is_conclusive"]:
        lines.append("That is too little to tell them apart. Record more corrections.")
    lines.append("Corrections are the old version's mistakes. To see what the draft breaks, use `skillpin eval`.")
    return "\n".join(lines)


def _trials_table(trials: list[Trial], old_pin: str, new_pin: str) -> str:
    rows = [("CORRECTION", "HELD OUT", old_pin, new_pin)]
    for trial in trials:
        rows.append((trial["group"], "yes" if trial["is_held_out"] else "no", _cell(trial["old"]), _cell(trial["new"])))
    return table(rows)


def _cell(misses: list[str]) -> str:
    return "; ".join(misses)[:_MAX_MISSES] or "right"
