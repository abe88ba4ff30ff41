"""The models that skillpin.yaml configures."""

import asyncio
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import skillpin
from skillpin_plugins.prompt.attributes import of_request
from skillpin_plugins.prompt.messages import Message, Reply, Tool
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
        price=mapping(
            "As {input: 1.25, cached: 0.125, output: 10}.",
            ("input", "output"),
            input=_PRICE,
            cached={**_PRICE, "description": "For a million input tokens that the provider has cached."},
            output=_PRICE,
        ),
    ),
}
_DECIDING_SETTINGS = ("model", "max_tokens", "temperature", "output")
_TRIES_OF_A_COMMAND = 3
_PAUSE_SECONDS = 0.5
_HOW_TO_ADD = """Add one to skillpin.yaml, for a provider or for any OpenAI-compatible server:
  models:
    NAME: {model: "openai:gpt-5", api_key: "${{ env.OPENAI_API_KEY }}"}
    # NAME: {model: llama3.2, base_url: "http://localhost:11434/v1"}"""


class Model:
    """One entry under `models`, with its limits on concurrency and rate.

    Attributes:
        takes_max_tokens: False once its server has refused that older name for the limit on a reply's length.
    """

    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        self.name = name
        self.settings = settings
        self.takes_max_tokens = True
        self._gate = Gate(settings.get("concurrency"), settings.get("rate"))

    @property
    def identity(self) -> Json:
        """The settings that decide its replies. A key is not among them, nor what only paces or prices calls."""
        identity = {key: self.settings[key] for key in _DECIDING_SETTINGS if key in self.settings}
        if "base_url" in self.settings:
            url = urlsplit(self.settings["base_url"])
            identity["server"] = url.netloc.rpartition("@")[2] + url.path.rstrip("/")
        return identity

    async def attributes(self) -> Json:
        """Return what the span of a request says of this model."""
        return of_request(self.settings, (await _provider()).qualified_name(self.settings))

    async def reply(
        self,
        messages: Sequence[Message],
        schema: Json | None = None,
        tools: Sequence[Tool] = (),
        tokens_left: int | None = None,
    ) -> Reply:
        """Ask the model for its next message, which may have a `failure`. Raises `SkillError`, and does not retry.

        Args:
            messages: The conversation so far.
            schema: The JSON Schema of an object that the reply's `text` should be. The reply is not validated.
            tools: The tools that the model may call.
            tokens_left: What remains of a budget, which then limits the reply's length.
        """
        provider = await _provider()
        request = partial(provider.request, self, messages, schema=schema, tools=tools, tokens_left=tokens_left)
        try:
            async with self._gate.hold():
                reply: Reply = await request()
        except provider.MaxTokensRefusedError:
            self.takes_max_tokens = False
            async with self._gate.hold():
                reply = await request()
        return reply

    async def reply_with_retries(self, messages: Sequence[Message], schema: Json) -> Reply:
        """Do what `reply` does, and try again after an outage. It is for commands, which have no step to do that."""
        for tries in range(1, _TRIES_OF_A_COMMAND):
            try:
                return await self.reply(messages, schema)
            except skillpin.SkillError as error:
                if not error.retry:
                    raise
                await asyncio.sleep(max(error.wait, _PAUSE_SECONDS * tries))
        return await self.reply(messages, schema)


async def _provider() -> Any:
    """Import the module `provider`. That takes seconds, so a thread does it and other steps need not wait."""
    return await asyncio.to_thread(import_module, "skillpin_plugins.prompt.provider")


def find_model(settings: Mapping[str, Any], name: str = "default") -> Model:
    """Return the model with this name, given the content of skillpin.yaml.

    Raises:
        CheckError: There is no such model, or the extra `llm` is missing. The hint says what to add.
    """
    known = {key: value for key, value in (settings.get("models") or {}).items() if not key.startswith("x-")}
    if name not in known:
        message = f'there is no model "{name}", only {", ".join(known)}' if known else "no model is configured"
        raise skillpin.CheckError(skillpin.Fault("no-model", message, _HOW_TO_ADD.replace("NAME", name)))
    if not find_spec("pydantic_ai"):
        hint = "Install it with `pip install 'skillpin[llm]'`."
        raise skillpin.CheckError(skillpin.Fault("missing-extra", "calling a model needs the extra `llm`", hint))
    return Model(name, known[name])


def json_in(reply: str) -> Json | None:
    """Return the JSON object that a reply is, or that it holds in a code fence or among other words."""
    fence = re.search(r"```(?:json)?\n(.*)```", reply, re.DOTALL)
    in_fence = fence[1] if fence else ""
    in_braces = reply[reply.find("{") : reply.rfind("}") + 1]
    for candidate in (reply, in_fence, in_braces):
        with suppress(ValueError, RecursionError):
            value = json.loads(candidate, strict=False)
            if isinstance(value, dict):
                return value
    return None
