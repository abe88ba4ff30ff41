"""Loads skills that are a prompt for a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

import skillpin
from skillpin_plugins.prompt.models import Model, find_model
from skillpin_plugins.sdk.files import has_file
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.unconfigured import unconfigured

if TYPE_CHECKING:
    from skillpin_plugins.prompt.taped import TapedModel

Json = dict[str, Any]

_TOOL = {
    "type": ["string", "object"],
    "description": "A pin, or {uses: PIN, approve: QUESTION}.",
    "properties": {
        "uses": {"type": "string", "description": "A pin, such as shop/refund@1.0.0."},
        "approve": {"type": "string", "description": "A question that a person must say yes to before each call."},
        "approver": {"enum": ["other"], "description": "other: whoever started the run may not say that yes."},
        "expires": {"type": ["string", "number"], "description": "How long that question stays open, such as 2d."},
    },
    "required": ["uses"],
    "dependentRequired": {"approver": ["approve"], "expires": ["approve"]},
    "additionalProperties": False,
}

# Unless the skill or the step sets its own, a short outage is waited out.
_RETRY = {"attempts": 3, "backoff": "500ms", "on": ["model-error"]}


class PromptKind(skillpin.Kind):
    """Runs a prompt against a model. With `tools`, the skill is an agent."""

    key = "prompt"
    schema: ClassVar[Json] = {
        "type": "string",
        "description": "A Jinja2 template over `inputs`, or a SKILL.md, by a path from the skill's folder.",
    }
    options: ClassVar[dict[str, Json]] = {
        "model": {"type": "string", "description": "An entry under `models` in skillpin.yaml."},
        "tools": {"type": "array", "items": _TOOL, "description": "Pins that the model may call."},
        "history": {"type": "string", "description": "An input, a list of {role, content}: the earlier turns."},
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
        from skillpin_plugins.prompt.toolbox import tool_pins

        pins = tool_pins(skill)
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
        from skillpin_plugins.prompt.history import check_history
        from skillpin_plugins.prompt.templates import Prompt
        from skillpin_plugins.sdk.tape import chosen_model

        prompt = Prompt(skill)
        check_history(skill)
        if skill.isolation:
            hint = "Remove it. A prompt runs none of the pack's code."
            raise skillpin.CheckError(skill.fault("bad-value", "a prompt cannot be isolated", hint, at=["isolation"]))
        for name in skill.outputs.names:
            if has_file(inline(skill.outputs.field(name))):
                message = f'a model gives text, so the output "{name}" of a prompt cannot hold a file'
                hint = "Give the content as a string, and make the file in a later step."
                raise skillpin.CheckError(skill.fault("bad-value", message, hint, at=["outputs", name]))
        own_model = skill.option("model", "default")

        async def call(inputs: Json, attempt: skillpin.Attempt) -> Json:
            model = self._model_for(chosen_model.get() or own_model, skill, inputs)
            return await Conversation(skill, prompt, model, attempt, inputs).run()

        keeps_work = bool(skill.option("tools"))
        try:
            return skillpin.Implementation(
                call, retry=_RETRY, keeps_work=keeps_work, settings=self._model_named(own_model).identity
            )
        except skillpin.CheckError as error:  # Runs are refused, but a test may bring a recording or another model.
            return skillpin.Implementation(
                call, retry=_RETRY, keeps_work=keeps_work, probe=unconfigured(error.faults).probe
            )

    def _model_for(self, name: str, skill: skillpin.Skill, inputs: Json) -> Model | TapedModel:
        """Return what answers one call. Raises `SkillError` if that needs a model which is not configured."""
        from skillpin_plugins.prompt.taped import TapedModel
        from skillpin_plugins.sdk.tape import current_tape

        tape = current_tape.get()
        try:
            model = self._model_named(name)
        except skillpin.CheckError as error:
            if tape and not tape.is_recording:
                return TapedModel(tape, None, skill, inputs)
            fault = error.faults[0]
            message = f"{fault.message}. {fault.hint}"
            if tape:
                raise tape.fail(message, fault.code) from None
            raise skillpin.SkillError(message, fault.code, retry=False) from None
        return TapedModel(tape, model, skill, inputs) if tape else model
