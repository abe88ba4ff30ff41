"""One request to a model, through pydantic-ai. Its agent loop is not used: skillpin journals each turn itself."""

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from pydantic_ai import exceptions, models
from pydantic_ai import messages as parts
from pydantic_ai.direct import model_request
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.tools import ToolDefinition

import skillpin
from skillpin_plugins.prompt.models import Json, Model

_ANSWER = "final_result"
_LONG_REPLY = 8192  # A provider refuses a `max_tokens` over its own limit, so a larger budget is not passed on.
_CHARACTERS_A_TOKEN = 4


async def request(
    model: Model, messages: Sequence[Json], schema: Json | None, tools: Sequence[Json], tokens_left: int | None
) -> Json:
    options: Any = {key: model.settings[key] for key in ("max_tokens", "temperature") if key in model.settings}
    if tokens_left is not None and tokens_left < options.get("max_tokens", _LONG_REPLY):
        options["max_tokens"] = tokens_left
    try:
        async with await asyncio.to_thread(_connect, model.settings) as client:
            is_native = client.profile.get("supports_json_schema_output") and not tools
            parameters = _parameters(schema, tools, model.settings.get("output") or ("native" if is_native else "tool"))
            response = await model_request(
                client, _history(messages), model_settings=options, model_request_parameters=parameters
            )
    except (exceptions.AgentRunError, exceptions.UserError, ImportError) as error:
        raise _failure(model, error) from None
    return _reply(response, model.settings, len(json.dumps([each["text"] for each in messages])))


def _connect(settings: Mapping[str, Any]) -> models.Model:
    name, options = settings["model"], {key: settings[key] for key in ("base_url", "api_key") if key in settings}
    if "base_url" in options:
        options.setdefault("api_key", "none")  # Else the provider's own key would be sent to another server.
        if name.startswith("openai:") or not _has_provider(name):  # That prefix would mean the Responses API.
            name = f"openai-chat:{name.removeprefix('openai:')}"
    if not options:
        return models.infer_model(name)
    if not _has_provider(name):
        raise exceptions.UserError(f"Unknown model: {name}. Write provider:name, or give `base_url`.")
    try:
        return models.infer_model(name, lambda provider: infer_provider_class(provider)(**options))
    except TypeError:
        raise exceptions.UserError(f"the provider of {name} does not take {' and '.join(options)}") from None


def _has_provider(name: str) -> bool:
    with suppress(ValueError):
        return ":" in name and bool(infer_provider_class(name.partition(":")[0]))
    return False


def _parameters(schema: Json | None, tools: Sequence[Json], mode: Any) -> models.ModelRequestParameters:
    def define(name: str, description: str, schema: Json, kind: Any = "function") -> ToolDefinition:
        return ToolDefinition(name=name, description=description, parameters_json_schema=schema, kind=kind)

    parameters = models.ModelRequestParameters(function_tools=[define(**tool) for tool in tools])
    if schema:
        parameters.output_mode, parameters.prompted_output_template = mode, False  # The messages give the schema.
        parameters.output_object = OutputObjectDefinition(schema, "result")
        parameters.output_tools = [define(_ANSWER, "Give the answer, and end.", schema, "output")]
    return parameters


def _history(messages: Sequence[Json]) -> list[parts.ModelMessage]:
    history: list[parts.ModelMessage] = []
    for is_reply, group in groupby(messages, lambda message: message["role"] == "assistant"):
        if is_reply:  # As the provider gave it: some sign their thinking, and want it back.
            history += parts.ModelMessagesTypeAdapter.validate_python([message["raw"] for message in group])
        else:
            history.append(parts.ModelRequest([_part(message) for message in group]))
    return history


def _part(message: Json) -> parts.ModelRequestPart:
    if message["role"] == "tool":
        return parts.ToolReturnPart(message["name"], message["text"], message["id"])
    return (parts.SystemPromptPart if message["role"] == "system" else parts.UserPromptPart)(message["text"])


def _reply(response: parts.ModelResponse, settings: Mapping[str, Any], sent: int) -> Json:
    text, calls = response.text or "", [call for call in response.tool_calls if call.tool_name != _ANSWER]
    if answers := [call for call in response.tool_calls if call.tool_name == _ANSWER]:
        text = text if calls else answers[0].args_as_json_str()  # Beside other calls, an answer comes too early.
        response.parts = [part for part in response.parts if part not in answers]
        response.parts += [] if calls else [parts.TextPart(text)]
    tokens = {"input": response.usage.input_tokens, "output": response.usage.output_tokens}
    if not any(tokens.values()):  # A budget must hold even if the server does not count.
        given = len(text) + sum(len(call.args_as_json_str()) for call in calls)
        tokens = {"input": sent // _CHARACTERS_A_TOKEN + 1, "output": given // _CHARACTERS_A_TOKEN + 1}
    return {
        "role": "assistant",
        "text": text,
        "thinking": response.thinking,
        "calls": [{"id": each.tool_call_id, "name": each.tool_name, "arguments": each.args} for each in calls],
        "is_cut": response.finish_reason == "length",
        "model": response.model_name or settings["model"],
        "tokens": tokens,
        "cost": _cost(response, settings, tokens),
        "raw": parts.ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)[0],
    }


def _cost(response: parts.ModelResponse, settings: Mapping[str, Any], tokens: dict[str, int]) -> float | None:
    if "price" in settings:
        return float(sum(settings["price"][side] * count for side, count in tokens.items()) / 1e6)
    with suppress(LookupError, ValueError):
        return None if "base_url" in settings else float(response.cost().total_price)
    return None


def _failure(model: Model, error: Exception) -> skillpin.SkillError:
    status = getattr(error, "status_code", None)
    message = f'model "{model.name}": {error}'
    # A provider may quote the key that it refuses, and may have taken it from the environment itself.
    for key in (model.settings.get("api_key"), *(os.environ[name] for name in os.environ if name.endswith("_API_KEY"))):
        message = message.replace(key, "***") if key and len(key) >= 8 else message
    is_passing = status in (408, 409, 429) or status >= 500 if status else isinstance(error, exceptions.AgentRunError)
    wait = min(getattr(error, "retry_after", None) or 0, 600)
    return skillpin.SkillError(message[:2000], "model-error", status and {"status": status}, is_passing, wait)
