"""A model whose replies are held to a schema, and what it has used."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jsonschema_rs

import skillpin
from skillpin_plugins.prompt.models import Json, choose, json_in
from skillpin_plugins.sdk.yaml_text import dump

_TRIES = 3
_MOST_MISFITS = 5


class Adviser:
    def __init__(self, settings: Mapping[str, Any], name: str) -> None:
        self._model = choose(settings, name)
        if "base_url" not in self._model.settings:
            # A provider's native mode may forbid objects with free keys, which a flow's `steps` and `with` are.
            self._model.settings = {"output": "tool", **self._model.settings}
        self.tokens = {"input": 0, "output": 0}
        self.cost: float | None = None

    def ask(self, task: str, facts: Sequence[str], schema: Json) -> Json:
        """An answer that fits `schema`. Raises `CheckError` if none comes, and `SkillError` if the model fails."""
        system = f"{task}\n\nAnswer with one JSON object that fits this schema:\n{compact(schema)}"
        opening = [_message("system", system), _message("user", "\n\n".join(filter(None, facts)))]
        correction: list[Json] = []
        for _ in range(_TRIES):
            reply = asyncio.run(self._model.reply([*opening, *correction], schema))
            self.tokens = {side: used + reply["tokens"][side] for side, used in self.tokens.items()}
            if reply["cost"] is not None:
                self.cost = (self.cost or 0) + reply["cost"]
            answer = json_in(reply["text"])
            misfit = "was cut off at the limit of tokens" if reply["is_cut"] else _misfit(answer, schema)
            if answer and not misfit:
                return answer
            correction = [reply, _message("user", f"That reply {misfit}. Answer again, briefly.")]
        hint = "Try again, or name a stronger model with --model. A reply that is cut off needs more `max_tokens`."
        message = f'model "{self._model.name}" gave no usable reply in {_TRIES} tries: the last {misfit}'
        raise skillpin.CheckError(skillpin.Fault("bad-reply", message, hint))


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def clip(text: str, most: int) -> str:
    """Keeps both ends, since a traceback's cause comes last."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} [{len(text) - most:,} characters left out] {text[-most // 2 :]}"


def _message(role: str, text: str) -> Json:
    return {"role": role, "text": text.encode(errors="replace").decode()}


def _misfit(answer: Json | None, schema: Json) -> str:
    if answer is None:
        return "is not a JSON object"
    try:
        json.dumps(answer, allow_nan=False, ensure_ascii=False).encode()
        dump(answer)
        errors = list(jsonschema_rs.Draft202012Validator(schema).iter_errors(answer))[:_MOST_MISFITS]
    except (ValueError, RecursionError):
        return "holds a value that a flow file cannot"
    found = [f"{'.'.join(map(str, each.instance_path)) or 'the top'}: {clip(each.message, 200)}" for each in errors]
    return f"does not fit the schema ({'; '.join(found)})" if found else ""
