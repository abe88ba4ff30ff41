"""Drafts the next version of a prompt skill from the verdicts on it."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import semver
import yaml

import skillpin
from skillpin_plugins.prompt.models import Json, Model, json_in
from skillpin_plugins.prompt.templates import Prompt
from skillpin_plugins.prompt.toolbox import dumps
from skillpin_plugins.sdk.yaml_text import dump

MOST_EXAMPLES = 20
_MOST_TAGS = 10
_SHOWN = 5
_RULE = {"type": "object", "properties": {"rule": {"type": "string", "maxLength": 400}}, "required": ["rule"]}
_ORDER = (
    "You improve a prompt. People have marked some of its results as {tag}. Write one general rule, in a sentence or "
    'two, that would have led to what they wanted. Answer as JSON: {{"rule": "..."}}. If nothing was wrong, give "".'
)


@dataclass(frozen=True)
class Draft:
    pin: str
    folder: Path
    files: dict[str, str]


def grouped(verdicts: list[Json]) -> dict[str, list[Json]]:
    """By tag, the commonest first."""
    groups = defaultdict(list)
    for verdict in verdicts:
        groups[verdict["tag"]].append(verdict)
    return dict(sorted(groups.items(), key=lambda pair: -len(pair[1])))


def corrections(verdicts: list[Json]) -> list[Json]:
    """As examples, the oldest first. Fixes of the same inputs are joined, and the later one wins."""
    examples: list[Json] = []
    for verdict in (each for each in verdicts if each["fix"]):
        earlier = next((each for each in examples if each["with"] == verdict["inputs"]), None)
        examples = [each for each in examples if each is not earlier]
        outputs = {**(earlier["outputs"] if earlier else {}), **verdict["fix"]}
        examples.append({"name": verdict["tag"], "with": verdict["inputs"], "outputs": outputs})
    return examples


async def rules_for(prompt: Prompt, groups: dict[str, list[Json]], model: Model) -> dict[str, str]:
    """What the model would add for each tag. It is not let rewrite the template, which it could break."""
    rules = {}
    for tag, verdicts in list(groups.items())[:_MOST_TAGS]:
        facts = ("inputs", "outputs", "fix", "note")
        cases = ["\n".join(f"{key}: {dumps(each[key]):.600}" for key in facts if each[key]) for each in verdicts]
        told = "\n\n".join([f"The prompt:\n{prompt.text:.4000}", *cases[-_SHOWN:]])
        messages = [{"role": "system", "text": _ORDER.format(tag=dumps(tag))}, {"role": "user", "text": told}]
        rule = (json_in((await model.reply(messages, _RULE))["text"]) or {}).get("rule")
        if isinstance(rule, str) and rule.strip():
            rules[tag] = " ".join(rule.split())
    return rules


def draft(skill: skillpin.Skill, prompt: Prompt, rules: list[str], examples: list[Json]) -> Draft:
    """A pre-release beside the old version, so that nothing which takes the newest stable one moves."""
    own = skill.pack.source.folder / skill.file
    versions = [semver.Version.parse(pin.version) for pin in skill.pack.skills if pin.name == skill.pin.name]
    release = str(max(versions).finalize_version() if max(versions).prerelease else max(versions).bump_minor())
    for number in count(1):
        version, home = f"{release}-rc.{number}", own.parent.parent if "/" in skill.file else own.parent
        folder = home / f"{skill.pin.skill}_v{re.sub(r'[.-]', '_', version)}"
        if version not in map(str, versions) and not folder.exists():
            break
    text = skill.pack.read(skill.file).decode("utf-8-sig")
    known = skillpin.load_yaml(text.encode(), str(own)).get("examples") or []
    fixed = [each["with"] for each in examples]
    kept = [each for each in known if {**skill.inputs.defaults, **(each.get("with") or {})} not in fixed]
    definition = _with_keys(text, {"version": version, "prompt": "prompt.md", "examples": [*kept, *examples]})
    # A model's words must stay text in the template.
    added = "".join("\n- " + re.sub(r"\{(?=[{%#])", "{{ '{' }}", rule) for rule in dict.fromkeys(rules))
    template = f"{prompt.text.rstrip()}\n\nKeep to these rules:{added}\n" if rules else prompt.text
    return Draft(f"{skill.pin.name}@{version}", folder, {"skill.yaml": definition, "prompt.md": template})


def _with_keys(text: str, values: Json) -> str:
    """Comments and layout are kept, where replacing lines gives the right data."""
    wanted = {**skillpin.load_yaml(text.encode(), "skill.yaml"), **values}
    lines, root = (text.rstrip() + "\n").splitlines(keepends=True), yaml.compose(text, yaml.CSafeLoader)
    keys = root.value if root else []
    starts = [key.start_mark.line for key, _ in keys]
    for (key, _), start, end in reversed(list(zip(keys, starts, [*starts[1:], len(lines)], strict=True))):
        while end - 1 > start and re.match(r"#|\s*$", lines[end - 1]):
            end -= 1
        if key.value in values:
            lines[start:end] = [dump({key.value: values[key.value]})]
    named = {key.value for key, _ in keys}
    edited = "".join([*lines, *(dump({key: value}) for key, value in values.items() if key not in named)])
    try:
        return edited if skillpin.load_yaml(edited.encode(), "skill.yaml") == wanted else dump(wanted)
    except skillpin.CheckError:
        return dump(wanted)
