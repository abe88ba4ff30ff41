"""Tells a model in which form to answer, and reads its answer as a skill's outputs."""

import json
from typing import Any

import skillpin
from skillpin_plugins.prompt.messages import MAX_QUOTED, Reply, dumps
from skillpin_plugins.prompt.models import Json, json_in
from skillpin_plugins.sdk.nulls import omit_nulls
from skillpin_plugins.sdk.schemas import inline


def few_shot_examples(skill: skillpin.Skill) -> list[skillpin.Example]:
    """Return the examples that a model is shown.

    One with a mock is not, since it may be wrong on purpose. Nor is one with a file, whose content would be missing.
    """
    examples = (example for example in skill.examples if example.outputs and not example.mock)
    return [example for example in examples if not gives_file(skill, example.inputs)]


def gives_file(skill: skillpin.Skill, inputs: Json) -> bool:
    """Return whether these inputs of a skill hold a file."""
    return skill.inputs.replace_files(inputs, lambda file, path: None) != inputs


def case_key(skill: skillpin.Skill, inputs: Json) -> str:
    """Return what two inputs share if they are the same case, whatever their letter case and spacing."""
    return json.dumps(_normalized({**skill.inputs.defaults, **inputs}), sort_keys=True)


def _normalized(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _normalized(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_normalized(part) for part in value]
    if isinstance(value, str):
        return " ".join(value.casefold().split())
    return int(value) if isinstance(value, float) and value.is_integer() else value


class AnswerFormat:
    """The form of a skill's answers: plain text if its only output is free text, and otherwise a JSON object.

    Args:
        skill: The skill.
        under_test: The inputs of a test. An example that has them is left out, since it would give the answer away.

    Attributes:
        schema: The JSON Schema to hold the model to. None if the answer is plain text or the skill has no outputs.
    """

    def __init__(self, skill: skillpin.Skill, *, under_test: Json | None = None) -> None:
        self._skill = skill
        self._examples = few_shot_examples(skill)
        if under_test is not None:
            tested = case_key(skill, under_test)
            self._examples = [example for example in self._examples if case_key(skill, example.inputs) != tested]
        self._outputs_schema = inline(skill.outputs.schema)
        fields = list(self._outputs_schema["properties"].values())
        # A model writes better text outside JSON.
        is_text = len(fields) == 1 and fields[0].get("type") == "string" and not {"enum", "const"} & fields[0].keys()
        self._text_output = skill.outputs.names[0] if is_text else None
        self.schema: Json | None = None
        if skill.outputs.names and not self._text_output:
            self.schema = self._outputs_schema

    def instructions(self) -> list[str]:
        """Return the paragraphs of the system message that describe the answer and give examples of it."""
        paragraphs = []
        if self._text_output:
            paragraphs.append(self._text_instruction(self._text_output))
        elif self.schema:
            paragraphs.append(f"Answer with one JSON object that fits this schema:\n{dumps(self.schema)}")
        paragraphs += [self._example(example.inputs, example.outputs) for example in self._examples]
        return paragraphs

    def outputs(self, reply: Reply) -> Json:
        """Return the outputs that a reply gives. Raises `SkillError`."""
        text = reply["text"].strip()
        if reply["is_cut"]:
            raise _bad_reply("was cut off at the limit of tokens. It must be shorter", text)
        if not self._skill.outputs.names:
            return {}
        if not text:
            raise _bad_reply("is empty", text)
        value = json_in(text)
        if self._text_output:
            if value and value.keys() == {self._text_output} and text.startswith("{"):
                return value  # The model answered in JSON after all.
            return {self._text_output: text}
        if value is None:
            raise _bad_reply("is not a JSON object", text)
        outputs: Json = omit_nulls(value, self._skill.outputs.schema)
        return outputs

    def _text_instruction(self, name: str) -> str:
        rules = {key: rule for key, rule in self._outputs_schema["properties"][name].items() if key != "type"}
        description = rules.pop("description", "")
        constraints = dumps(rules) if rules else ""
        return f"Reply with the {name} alone. {description} {constraints}"

    def _example(self, inputs: Json, outputs: Json) -> str:
        heading = f"Example, for {dumps(inputs)}"
        if not outputs.keys() >= set(self._skill.outputs.required):
            heading += ", in part"
        answer = outputs[self._text_output] if self._text_output else dumps(outputs)
        return f"{heading}:\n{answer}"


def _bad_reply(cause: str, text: str) -> skillpin.SkillError:
    return skillpin.SkillError(f"the model's reply {cause}", "bad-output", {"reply": text[:MAX_QUOTED]})
