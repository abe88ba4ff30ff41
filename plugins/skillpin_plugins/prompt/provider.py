"""One request to a model, through pydantic-ai. Its agent loop is not used: skillpin journals each turn itself."""

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from pydantic_ai import exceptions, models
from pydantic_ai import messages as ai_messages
from pydantic_ai.direct import model_request
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.tools import ToolDefinition

import skillpin
from skillpin.state import Tokens
from skillpin_plugins.prompt.messages import Message, Reply, Tool, ToolCall
from skillpin_plugins.prompt.models import Json, Model

_ANSWER_TOOL = "final_result"  # With `output: tool`, the model gives its answer by calling this.
_LONG_REPLY = 8192  # A provider refuses a `max_tokens` over its own limit, so a larger budget is not passed on.
_CHARACTERS_PER_TOKEN = 4
_RETRYABLE_STATUSES = (408, 409, 429)  # And every status from 500 on.
_MAX_WAIT = 600  # Seconds.
_MAX_ERROR_LENGTH = 2000
_MIN_KEY_LENGTH = 8  # A shorter key is a placeholder, and masking it would garble the message.


async def request(
    model: Model, messages: Sequence[Message], *, schema: Json | None, tools: Sequence[Tool], tokens_left: int | None
) -> Reply:
    """Send one request, as `Model.reply` describes."""
    options: Any = {key: model.settings[key] for key in ("max_tokens", "temperature") if key in model.settings}
    if tokens_left is not None and tokens_left < options.get("max_tokens", _LONG_REPLY):
        options["max_tokens"] = tokens_left
    try:
        async with await asyncio.to_thread(_connect, model.settings) as client:
            can_be_native = client.profile.get("supports_json_schema_output") and not tools
            default_mode = "native" if can_be_native else "tool"
            parameters = _request_parameters(schema, tools, model.settings.get("output") or default_mode)
            response = await model_request(
                client, _history(messages), model_settings=options, model_request_parameters=parameters
            )
    except (exceptions.AgentRunError, exceptions.UserError, ImportError) as error:
        raise _model_error(model, error) from None
    return _reply(response, model.settings, messages)


def _connect(settings: Mapping[str, Any]) -> models.Model:
    """Create pydantic-ai's client for a model."""
    name = settings["model"]
    options = {key: settings[key] for key in ("base_url", "api_key") if key in settings}
    if "base_url" in options:
        options.setdefault("api_key", "none")  # Otherwise the provider's own key would be sent to another server.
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
    """Return whether a model's name starts with that of a known provider."""
    provider, colon, _ = name.partition(":")
    if not colon:
        return False
    try:
        infer_provider_class(provider)
    except ValueError:
        return False
    return True


def _request_parameters(schema: Json | None, tools: Sequence[Tool], output_mode: Any) -> models.ModelRequestParameters:
    function_tools = [
        ToolDefinition(name=tool["name"], description=tool["description"], parameters_json_schema=tool["schema"])
        for tool in tools
    ]
    parameters = models.ModelRequestParameters(function_tools=function_tools)
    if schema:
        parameters.output_mode = output_mode
        parameters.prompted_output_template = False  # The messages already give the schema.
        parameters.output_object = OutputObjectDefinition(schema, "result")
        answer_tool = ToolDefinition(
            name=_ANSWER_TOOL, description="Give the answer, and end.", parameters_json_schema=schema, kind="output"
        )
        parameters.output_tools = [answer_tool]
    return parameters


def _history(messages: Sequence[Message]) -> list[ai_messages.ModelMessage]:
    """Convert messages to pydantic-ai's, in which all that lies between two replies is one request."""
    history: list[ai_messages.ModelMessage] = []
    for is_reply, group in groupby(messages, lambda message: message["role"] == "assistant"):
        if is_reply:
            # A reply goes back as the provider gave it, since some providers sign their thinking and want it back.
            raw_replies = [message.get("raw") for message in group]
            history += ai_messages.ModelMessagesTypeAdapter.validate_python(raw_replies)
        else:
            history.append(ai_messages.ModelRequest([_request_part(message) for message in group]))
    return history


def _request_part(message: Message) -> ai_messages.ModelRequestPart:
    if message["role"] == "tool":
        return ai_messages.ToolReturnPart(message["name"], message["text"], message["id"])
    if message["role"] == "system":
        return ai_messages.SystemPromptPart(message["text"])
    return ai_messages.UserPromptPart(message["text"])


def _reply(response: ai_messages.ModelResponse, settings: Mapping[str, Any], sent: Sequence[Message]) -> Reply:
    """Convert a response. A call of the answer tool becomes the reply's text."""
    text = response.text or ""
    calls = [call for call in response.tool_calls if call.tool_name != _ANSWER_TOOL]
    answers = [call for call in response.tool_calls if call.tool_name == _ANSWER_TOOL]
    if answers:
        parts = [part for part in response.parts if part not in answers]
        if not calls:  # An answer beside other calls comes too early, and is dropped.
            text = answers[0].args_as_json_str()
            parts.append(ai_messages.TextPart(text))
        response.parts = parts
    tokens = Tokens(input=response.usage.input_tokens, output=response.usage.output_tokens)
    if not any(tokens.values()):  # A budget must hold even if the server does not count.
        sent_length = len(json.dumps([message["text"] for message in sent]))
        reply_length = len(text) + sum(len(call.args_as_json_str()) for call in calls)
        tokens = Tokens(input=_estimate_tokens(sent_length), output=_estimate_tokens(reply_length))
    return Reply(
        role="assistant",
        text=text,
        thinking=response.thinking,
        calls=[ToolCall(id=call.tool_call_id, name=call.tool_name, arguments=call.args) for call in calls],
        is_cut=response.finish_reason == "length",
        model=response.model_name or settings["model"],
        tokens=tokens,
        cost=_cost(response, settings, tokens),
        raw=ai_messages.ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)[0],
    )


def _estimate_tokens(characters: int) -> int:
    return characters // _CHARACTERS_PER_TOKEN + 1


def _cost(response: ai_messages.ModelResponse, settings: Mapping[str, Any], tokens: Tokens) -> float | None:
    """Return the cost by the configured price, or else by the provider's list price if that is known."""
    if "price" in settings:
        price = settings["price"]
        return float((price["input"] * tokens["input"] + price["output"] * tokens["output"]) / 1e6)
    if "base_url" in settings:
        return None
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None


def _model_error(model: Model, error: Exception) -> skillpin.SkillError:
    message = _without_keys(f'model "{model.name}": {error}', model)[:_MAX_ERROR_LENGTH]
    wait = min(getattr(error, "retry_after", None) or 0, _MAX_WAIT)
    status = getattr(error, "status_code", None)
    if status:
        is_retryable = status in _RETRYABLE_STATUSES or status >= 500
        return skillpin.SkillError(message, "model-error", {"status": status}, retry=is_retryable, wait=wait)
    return skillpin.SkillError(message, "model-error", retry=isinstance(error, exceptions.AgentRunError), wait=wait)


def _without_keys(message: str, model: Model) -> str:
    """Mask API keys. A provider may quote the key that it refuses, and may have taken it from the environment."""
    keys_in_environment = [value for name, value in os.environ.items() if name.endswith("_API_KEY")]
    for key in (model.settings.get("api_key"), *keys_in_environment):
        if key and len(key) >= _MIN_KEY_LENGTH:
            message = message.replace(key, "***")
    return message
