"""Loads skills that are a prompt for a model."""

from typing import Any, ClassVar

import skillpin

Json = dict[str, Any]


class PromptKind(skillpin.Kind):
    key = "prompt"
    schema: ClassVar[Json] = {
        "type": "string",
        "description": "A Jinja2 template over `inputs`, or a SKILL.md, by a path from the skill's folder.",
    }
    options: ClassVar[dict[str, Json]] = {
        "model": {"type": "string", "description": "An entry under `models` in skillpin.yaml."},
        "tools": {"type": "array", "items": {"type": "string"}, "description": "Pins that the model may call."},
        "max_turns": {"type": "integer", "minimum": 1, "description": "The most replies of the model in one call."},
        "max_result": {"type": "integer", "minimum": 1, "description": "Characters of a tool's result that it sees."},
    }
    pin_options = ("tools",)

    def load(self, skill: skillpin.Skill) -> skillpin.Implementation:
        from skillpin_plugins.prompt.templates import Prompt

        Prompt(skill)

        async def call(inputs: Json, attempt: skillpin.Attempt) -> Json:
            raise skillpin.SkillError(f"{skill.pin} is a prompt, and there is no model", "no-model", retry=False)

        return skillpin.Implementation(call)
