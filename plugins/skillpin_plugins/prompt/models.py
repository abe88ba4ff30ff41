"""The models of skillpin.yaml. A conversation with one is plain JSON, so that it can be journaled.

A message is `{role: system | user, text}`, `{role: tool, id, name, text}`, or a reply: `{role: assistant, text,
thinking, calls: [{id, name, arguments}], is_cut, model, tokens: {input, output}, cost, raw}`.
"""

import asyncio
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import skillpin
from skillpin_plugins.sdk.remote.gate import Gate
from skillpin_plugins.sdk.remote.settings import SHARED, mapping, text

Json = dict[str, Any]

_PRICE = {"type": "number", "minimum": 0, "description": "For a million tokens."}
SECTION = {
    "type": ["object", "null"],
    "description": "Models by name. A prompt uses `default` unless it names another.",
    "patternProperties": {"^x-": {}},
    "additionalProperties": mapping(
        "A model, such as {model: 'openai:gpt-5'}.",
        ("model",),
        model=text("provider:name or, with `base_url`, the name that the server knows."),
        base_url=SHARED["url"],
        api_key=text("Take it from the environment, as ${{ env.NAME }}."),
        concurrency=SHARED["concurrency"],
        rate=SHARED["rate"],
        max_tokens={"type": "integer", "minimum": 1, "description": "The most tokens in one reply."},
        temperature={"type": "number", "minimum": 0, "description": "0 gives the likeliest reply."},
        output={"enum": ["native", "tool", "prompted"], "description": "How the model is held to a schema."},
        price=mapping("As {input: 1.25, output: 10}.", ("input", "output"), input=_PRICE, output=_PRICE),
    ),
}
_LINES = """Add one to skillpin.yaml, for a provider or for any OpenAI-compatible server:
  models:
    NAME: {model: "openai:gpt-5", api_key: "${{ env.OPENAI_API_KEY }}"}
    # NAME: {model: llama3.2, base_url: "http://localhost:11434/v1"}"""


class Model:
    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        self.name = name
        self.settings = settings
        self._gate = Gate(settings.get("concurrency"), settings.get("rate"))

    async def reply(
        self,
        messages: Sequence[Json],
        schema: Json | None = None,
        tools: Sequence[Json] = (),
        tokens_left: int | None = None,
    ) -> Json:
        """The next message, or `SkillError`. A tool is `{name, description, schema}`.

        With a `schema`, which has an object at its root, the `text` is meant to be JSON. Nothing is validated.
        """
        # The import takes seconds, which other steps need not wait for.
        provider = await asyncio.to_thread(import_module, "skillpin_plugins.prompt.provider")
        async with self._gate.hold():
            return await provider.request(self, messages, schema, tools, tokens_left)  # type: ignore[no-any-return]


def choose(settings: Mapping[str, Any], name: str = "default") -> Model:
    """From the content of skillpin.yaml. Raises `CheckError`, with the lines to add."""
    known = {key: value for key, value in (settings.get("models") or {}).items() if not key.startswith("x-")}
    if name not in known:
        message = f'there is no model "{name}", only {", ".join(known)}' if known else "no model is configured"
        raise skillpin.CheckError(skillpin.Fault("no-model", message, _LINES.replace("NAME", name)))
    if not find_spec("pydantic_ai"):
        hint = "Install it with `pip install 'skillpin[llm]'`."
        raise skillpin.CheckError(skillpin.Fault("missing-extra", "calling a model needs the extra `llm`", hint))
    return Model(name, known[name])


def json_in(reply: str) -> Json | None:
    """The object that a reply is, or holds in a code fence or among other words."""
    fenced = re.search(r"```(?:json)?\n(.*)```", reply, re.DOTALL)
    for each in (reply, fenced[1] if fenced else "", reply[reply.find("{") : reply.rfind("}") + 1]):
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(each, strict=False), dict):
                return value
    return None
