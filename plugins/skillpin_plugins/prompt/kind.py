"""Loads skills that are a prompt for a model."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, ClassVar

import skillpin
from skillpin_plugins.prompt.models import find_model
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.unconfigured import unconfigured

Json = dict[str, Any]


class PromptKind(skillpin.Kind):
    """Runs a prompt against a model. With `tools`, the skill is an agent."""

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
    imports_pack = False

    def __init__(self, settings: Mapping[str, Any]) -> None:
        # All skills share one object for each model, since that object enforces its concurrency and its rate.
        self._model_named = cache(partial(find_model, settings))

    def effects(self, skill: skillpin.Skill) -> skillpin.Effects:
        """Return `reads`: it asks a model. Its tools are judged call by call."""
        return "reads"

    def shown(self, skill: skillpin.Skill, called: Sequence[skillpin.Skill]) -> Json:
        """Return what the model is shown of skill.yaml, and of the tools."""
        from skillpin_plugins.prompt.answers import few_shot_examples

        pins = [pin.strip() for pin in skill.option("tools", [])]
        tools = [tool for tool in called if str(tool.pin) in pins]
        return {
            "description": skill.description.strip(),
            "outputs": inline(skill.outputs.schema),
            "examples": [[example.inputs, example.outputs] for example in few_shot_examples(skill)],
            "tools (as they are described)": [
                [tool.description, tool.when, inline(tool.inputs.schema)] for tool in tools
            ],
        }

    def reach(self, skill: skillpin.Skill) -> dict[str, bool]:
        """Return the files that the model can be shown."""
        from skillpin_plugins.prompt.templates import Prompt

        return dict.fromkeys(Prompt(skill).names_in_pack(), True)

    def load(self, skill: skillpin.Skill) -> skillpin.Implementation:
        """Check the prompt, and find its model."""
        from skillpin_plugins.prompt.conversation import Conversation
        from skillpin_plugins.prompt.templates import Prompt

        prompt = Prompt(skill)
        if skill.isolation:
            hint = "Remove it. A prompt runs none of the pack's code."
            raise skillpin.CheckError(skill.fault("bad-value", "a prompt cannot be isolated", hint, at=["isolation"]))
        try:
            model = self._model_named(skill.option("model", "default"))
        except skillpin.CheckError as error:
            return unconfigured(error.faults)

        async def call(inputs: Json, attempt: skillpin.Attempt) -> Json:
            return await Conversation(skill, prompt, model, attempt).run(inputs)

        return skillpin.Implementation(call, keeps_work=bool(skill.option("tools")), settings=model.identity)
