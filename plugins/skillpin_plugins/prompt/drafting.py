"""Drafts the next version of a prompt skill from the verdicts on it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

import semver
import yaml

import skillpin
from skillpin_plugins.prompt.answers import case_key, gives_file
from skillpin_plugins.prompt.grouping import Group, Verdict
from skillpin_plugins.prompt.messages import dumps, raise_if_failed, system_message, user_message
from skillpin_plugins.prompt.models import Json, Model, json_in
from skillpin_plugins.prompt.templates import Prompt
from skillpin_plugins.sdk.yaml_text import dump

MAX_EXAMPLES = 20
MAX_RULES = 10
_HELD_OUT_ONE_IN = 3
_MAX_VERDICTS_SHOWN = 5  # To the model, for each group.
_RULE_SCHEMA = {"type": "object", "properties": {"rule": {"type": "string", "maxLength": 400}}, "required": ["rule"]}
_INSTRUCTIONS = (
    "You improve a prompt. People have marked some of its results{as_tag}. Write one general rule, in a sentence or "
    'two, that would have led to what they wanted. Answer as JSON: {{"rule": "..."}}. If nothing was wrong, give "".'
)


class Correction(NamedTuple):
    """The outputs that people say these inputs should have given. `group` is the name of its verdict's group."""

    tag: str
    group: str
    inputs: Json
    outputs: Json


@dataclass(frozen=True)
class Draft:
    """A new version of a skill: its pin, the folder for it, and the text of its files by name."""

    pin: str
    folder: Path
    files: dict[str, str]

    def write(self) -> None:
        """Create the folder with its files. Raises `CheckError`."""
        try:
            self.folder.mkdir()
            for name, text in self.files.items():
                (self.folder / name).write_bytes(text.encode())
        except OSError as error:
            message = f"cannot write: {error.strerror}"
            fault = skillpin.Fault("unwritable", message, "Make the pack writable.", str(self.folder))
            raise skillpin.CheckError(fault) from None


def corrections_in(skill: skillpin.Skill, verdicts: Sequence[Verdict], groups: Sequence[Group]) -> list[Correction]:
    """Return the verdicts' fixes, the oldest first. Fixes of the same case are merged, and the later one wins.

    A case with a file is left out, since it could not become an example.
    """
    group_names = {id(verdict): group.name for group in groups for verdict in group.verdicts}
    by_case: dict[str, Correction] = {}
    for verdict in verdicts:
        if verdict["fix"] and not gives_file(skill, verdict["inputs"]):
            key = case_key(skill, verdict["inputs"])
            earlier = by_case.pop(key).outputs if key in by_case else {}
            outputs = {**earlier, **verdict["fix"]}
            by_case[key] = Correction(verdict["tag"], group_names[id(verdict)], verdict["inputs"], outputs)
    return list(by_case.values())


def hold_out(corrections: Sequence[Correction]) -> list[Correction]:
    """Choose the third of the corrections on which a draft is judged, and which it may therefore not see.

    They are spread over the groups. The first of each is taken last, so that the draft can learn of every group.
    """
    seen: Counter[str] = Counter()
    ranks = []
    for correction in corrections:
        rank = seen[correction.group]
        seen[correction.group] += 1
        ranks.append((rank == 0, rank % _HELD_OUT_ONE_IN != 1, rank))
    in_order = sorted(range(len(corrections)), key=ranks.__getitem__)
    return [corrections[index] for index in sorted(in_order[: len(corrections) // _HELD_OUT_ONE_IN])]


async def rules_for(prompt: Prompt, groups: Sequence[Group], model: Model) -> dict[str, str]:
    """Ask the model for one rule for each group. It may only add rules, since rewriting the template could break it.

    It is not told a group's name, which may be the note of a verdict that is held out.
    """
    rules = {}
    for group in groups:
        cases = [_describe_verdict(verdict) for verdict in group.verdicts[-_MAX_VERDICTS_SHOWN:]]
        evidence = "\n\n".join([f"The prompt:\n{prompt.text:.4000}", *cases])
        as_tag = f" as {dumps(group.tag)}" if group.tag else " with notes"
        messages = [system_message(_INSTRUCTIONS.format(as_tag=as_tag)), user_message(evidence)]
        reply = await model.reply_with_retries(messages, _RULE_SCHEMA)
        raise_if_failed(reply)
        if reply["is_cut"]:
            message = f'model "{model.name}" was cut off at the limit of tokens. It needs more `max_tokens`'
            raise skillpin.SkillError(message, "model-error")
        rule = (json_in(reply["text"]) or {}).get("rule")
        if isinstance(rule, str) and rule.strip():
            rules[group.name] = " ".join(rule.split())
    return rules


def _describe_verdict(verdict: Verdict) -> str:
    keys = ("inputs", "outputs", "fix", "note")
    return "\n".join(f"{key}: {dumps(verdict[key]):.600}" for key in keys if verdict[key])


def make_draft(
    skill: skillpin.Skill,
    prompt: Prompt,
    rules: list[str],
    *,
    examples: list[Correction],
    corrections: list[Correction],
) -> Draft:
    """Draft a version with more rules and examples, and without the old examples that the `corrections` replace.

    It is a pre-release beside the old version, so that nothing which takes the newest stable version moves.
    """
    version = _free_version(skill)
    definition = skill.pack.read(skill.file).decode("utf-8-sig")
    added = [{"name": each.tag or "correction", "with": each.inputs, "outputs": each.outputs} for each in examples]
    kept = _uncorrected_examples(skill, definition, corrections)
    changes = {"version": version, "prompt": "prompt.md", "examples": kept + added}
    files = {"skill.yaml": _with_keys(definition, changes), "prompt.md": _with_rules(prompt.text, rules)}
    return Draft(f"{skill.pin.name}@{version}", _folder_for(skill, version), files)


def _free_version(skill: skillpin.Skill) -> str:
    """Return the first release candidate of the next version that neither the pack nor a folder has taken."""
    versions = [semver.Version.parse(pin.version) for pin in skill.pack.skills if pin.name == skill.pin.name]
    newest = max(versions)
    release = newest.finalize_version() if newest.prerelease else newest.bump_minor()
    taken = set(map(str, versions))
    candidates = (f"{release}-rc.{number}" for number in count(1))
    return next(version for version in candidates if version not in taken and not _folder_for(skill, version).exists())


def _folder_for(skill: skillpin.Skill, version: str) -> Path:
    """Return the folder for another version: beside the skill's own, unless that is the pack's folder."""
    own_folder = (skill.pack.source.folder / skill.file).parent
    parent = own_folder.parent if "/" in skill.file else own_folder
    return parent / f"{skill.pin.skill}_v{re.sub(r'[.-]', '_', version)}"


def _uncorrected_examples(skill: skillpin.Skill, definition: str, corrections: list[Correction]) -> list[Json]:
    """Return the skill's examples as they are written, but for those whose inputs have a correction."""
    path = skill.pack.source.folder / skill.file
    existing = skillpin.load_yaml(definition.encode(), str(path)).get("examples") or []
    corrected = {case_key(skill, correction.inputs) for correction in corrections}
    return [example for example in existing if case_key(skill, example.get("with") or {}) not in corrected]


def _with_rules(template: str, rules: list[str]) -> str:
    if not rules:
        return template
    # A model's words must stay text, so each brace that would open a tag of Jinja2 is escaped.
    escaped = [re.sub(r"\{(?=[{%#])", "{{ '{' }}", rule) for rule in dict.fromkeys(rules)]
    lines = "".join(f"- {rule}\n" for rule in escaped)
    return f"{template.rstrip()}\n\nKeep to these rules:\n{lines}"


def _with_keys(text: str, values: Json) -> str:
    """Set top-level keys in YAML text. Comments and layout are kept, provided that this gives the right data."""
    wanted = {**skillpin.load_yaml(text.encode(), "skill.yaml"), **values}
    edited = _replace_lines(text, values)
    try:
        is_right = skillpin.load_yaml(edited.encode(), "skill.yaml") == wanted
    except skillpin.CheckError:
        is_right = False
    return edited if is_right else dump(wanted)


def _replace_lines(text: str, values: Json) -> str:
    """Replace the lines of the top-level keys that are in `values`, and append the keys that the text lacks."""
    lines = (text.rstrip() + "\n").splitlines(keepends=True)
    root = yaml.compose(text, yaml.CSafeLoader)
    keys = [key for key, _ in root.value] if root else []
    end = len(lines)
    for key in reversed(keys):  # From the bottom up, so that the line numbers above stay valid.
        start = key.start_mark.line
        if key.value in values:
            while end - 1 > start and re.match(r"#|\s*$", lines[end - 1]):  # Comments here belong to the next key.
                end -= 1
            lines[start:end] = [dump({key.value: values[key.value]})]
        end = start
    present = {key.value for key in keys}
    lines += [dump({key: value}) for key, value in values.items() if key not in present]
    return "".join(lines)
