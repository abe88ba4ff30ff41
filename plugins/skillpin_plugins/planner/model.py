"""Asks a model for answers that fit a schema, and counts what that costs."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jsonschema_rs

import skillpin
from skillpin.state import Tokens, add_tokens
from skillpin_plugins.prompt.messages import raise_if_failed
from skillpin_plugins.prompt.models import find_model, json_in
from skillpin_plugins.sdk.yaml_text import dump

Json = dict[str, Any]

_MAX_TRIES = 3
_MAX_SCHEMA_ERRORS = 5


class PlanningModel:
    """One of the models of skillpin.yaml, as the planner uses it.

    Attributes:
        tokens: How many tokens it has used so far.
        cost: What they cost, or None if no price is known.
    """

    def __init__(self, settings: Mapping[str, Any], name: str) -> None:
        self._model = find_model(settings, name)
        self.tokens = Tokens(input=0, output=0)
        self.cost: float | None = None

    def ask(self, task: str, facts: Sequence[str], schema: Json) -> Json:
        """Return an answer that fits the schema. A reply that does not fit is sent back, a few times.

        Args:
            task: The system prompt.
            facts: The paragraphs of the user's message. Empty ones are left out.
            schema: The JSON Schema of the answer.

        Raises:
            CheckError: No reply fits.
            SkillError: The model fails.
        """
        system = f"{task}\n\nAnswer with one JSON object that fits this schema:\n{compact_json(schema)}"
        opening = [_message("system", system), _message("user", "\n\n".join(filter(None, facts)))]
        correction: list[Any] = []
        for _ in range(_MAX_TRIES):
            reply = asyncio.run(self._model.reply_with_retries([*opening, *correction], schema))
            add_tokens(self.tokens, reply["tokens"])
            if reply["cost"] is not None:
                self.cost = (self.cost or 0) + reply["cost"]
            raise_if_failed(reply)
            answer = json_in(reply["text"])
            problem = "was cut off at the limit of tokens" if reply["is_cut"] else _find_problem(answer, schema)
            if answer and not problem:
                return answer
            correction = [reply, _message("user", f"That reply {problem}. Answer again, briefly.")]
        hint = "Try again, or name a stronger model with --model. A reply that is cut off needs more `max_tokens`."
        message = f'model "{self._model.name}" gave no usable reply in {_MAX_TRIES} tries: the last {problem}'
        raise skillpin.CheckError(skillpin.Fault("bad-reply", message, hint))


def compact_json(value: Any) -> str:
    """Return a value as JSON without spaces, which takes fewer tokens."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def shorten(text: str, max_length: int) -> str:
    """Cut the middle out of a long text. Both ends stay, since the cause in a traceback comes last."""
    if len(text) <= max_length:
        return text
    start = text[: max_length // 2]
    end = text[-max_length // 2 :]
    return f"{start} [{len(text) - max_length:,} characters left out] {end}"


def strings_schema(max_items: int) -> Json:
    """Return the JSON Schema of a list of texts."""
    return {"type": "array", "items": {"type": "string"}, "maxItems": max_items}


def _message(role: str, text: str) -> Any:
    return {"role": role, "text": text.encode(errors="replace").decode()}


def _find_problem(answer: Json | None, schema: Json) -> str:
    """Say what is wrong with an answer, as the end of a sentence about it. Return "" if nothing is."""
    if answer is None:
        return "is not a JSON object"
    try:
        # The first two raise for NaN, text that is not Unicode, and nesting that is too deep.
        json.dumps(answer, allow_nan=False, ensure_ascii=False).encode()
        dump(answer)
        errors = list(jsonschema_rs.Draft202012Validator(schema).iter_errors(answer))
    except (ValueError, RecursionError):
        return "holds a value that a flow file cannot"
    if not errors:
        return ""
    details = []
    for error in errors[:_MAX_SCHEMA_ERRORS]:
        place = ".".join(map(str, error.instance_path)) or "the top"
        details.append(f"{place}: {shorten(error.message, 200)}")
    return f"does not fit the schema ({'; '.join(details)})"
