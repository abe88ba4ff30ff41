"""The earlier turns of a conversation, which a caller gives in the input that `history` names."""

from typing import Any

import skillpin
from skillpin_plugins.prompt.messages import TextMessage, user_message
from skillpin_plugins.sdk.schemas import inline

Json = dict[str, Any]

_TYPE = "{type: array, items: {type: object, properties: {role: {enum: [user, assistant]}, content: {type: string}}}}"
_KEYS = ("role", "content")


def check_history(skill: skillpin.Skill) -> None:
    """Raise `CheckError` if `history` names no input, or one that cannot be a list of turns."""
    name = skill.option("history")
    if name is None:
        return
    if name not in skill.inputs.names:
        hint = f"The inputs are: {', '.join(skill.inputs.names) or 'none'}. Name one, or add `{name}: {_TYPE}`."
        raise skillpin.CheckError(skill.fault("unknown-input", f'there is no input "{name}"', hint, at=["history"]))
    if not any(map(_may_be_turns, _of_type(inline(skill.inputs.field(name)), "array"))):
        message = f'the history "{name}" must be a list of {{role, content}}, both strings'
        raise skillpin.CheckError(skill.fault("bad-value", message, f"Write `{name}: {_TYPE}`.", at=["inputs", name]))


def earlier_turns(skill: skillpin.Skill, inputs: Json) -> list[TextMessage]:
    """Return the messages of a call's history. Raises `SkillError` for a turn of anyone but the user or the model."""
    name = skill.option("history")
    turns = inputs.get(name) or []
    if not isinstance(turns, list):
        raise _bad_input(skill, name, "expected a list of {role, content}")
    messages = []
    for index, turn in enumerate(turns):
        if not isinstance(turn, dict) or not isinstance(turn.get("content"), str):
            raise _bad_input(skill, f"{name}[{index}]", "expected {role, content}, with a string as the content")
        if turn.get("role") == "user":
            messages.append(user_message(turn["content"]))
        elif turn.get("role") == "assistant":
            messages.append(TextMessage(role="earlier-reply", text=turn["content"]))
        else:
            problem = 'expected "user" or "assistant". Only the skill itself may instruct the model'
            raise _bad_input(skill, f"{name}[{index}].role", problem)
    return messages


def _may_be_turns(array: Json) -> bool:
    return any(map(_may_be_turn, _of_type(array.get("items", {}), "object")))


def _may_be_turn(turn: Json) -> bool:
    fields = turn.get("properties")
    return not fields or all(key in fields and _of_type(fields[key], "string") for key in _KEYS)


def _of_type(schema: Any, wanted: str) -> list[Json]:
    """Return the alternatives of an inlined schema that do not rule out a value of this type."""
    if not isinstance(schema, dict):
        return [{}] if schema else []
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return [each for branch in branches for each in _of_type(branch, wanted)]
    types = schema.get("type", wanted)
    return [schema] if wanted in ([types] if isinstance(types, str) else types) else []


def _bad_input(skill: skillpin.Skill, path: str, problem: str) -> skillpin.SkillError:
    return skillpin.SkillError(f'{skill.pin}: input "{path}": {problem}', "bad-input", retry=False)
