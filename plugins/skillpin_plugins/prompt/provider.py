"""One request to a model, through pydantic-ai. Its agent loop is not used: skillpin journals each turn itself."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai import exceptions, models
from pydantic_ai.direct import model_request
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.tools import ToolDefinition, ToolDefinitionKind

import skillpin
from skillpin_plugins.prompt.attachments import Attachments
from skillpin_plugins.prompt.messages import Message, Reply, Tool
from skillpin_plugins.prompt.models import Json, Model
from skillpin_plugins.prompt.replies import ANSWER_TOOL, reply_of
from skillpin_plugins.prompt.strictness import has_free_part, with_open_objects
from skillpin_plugins.prompt.transcript import transcript_of
from skillpin_plugins.sdk.files import describe_file
from skillpin_plugins.sdk.proxies import PROXY_STATUSES, SOCKSError, check_proxies, proxy_note

_CHAT_COMPLETIONS = "openai-chat:"
_LONG_REPLY = 8192  # A provider refuses a `max_tokens` over its own limit, so a larger budget is not passed on.
_RETRYABLE_STATUSES = (408, 409, 429)  # And every status from 500 on.
_REFUSING_STATUSES = (400, 413, 415, 422)  # The request itself is at fault.
_MAX_WAIT = 600  # Seconds.
_MAX_ERROR_LENGTH = 2000
_MAX_NAMED_FILES = 5
_MIN_KEY_LENGTH = 8  # A shorter key is a placeholder, and masking it would garble the message.


class MaxTokensRefusedError(Exception):
    """A server wants `max_completion_tokens` alone, as OpenAI's own does."""


async def request(
    model: Model, messages: Sequence[Message], *, schema: Json | None, tools: Sequence[Tool], tokens_left: int | None
) -> Reply:
    """Send one request, as `Model.reply` describes."""
    options: Any = {key: model.settings[key] for key in ("max_tokens", "temperature") if key in model.settings}
    if tokens_left is not None and tokens_left < options.get("max_tokens", _LONG_REPLY):
        options["max_tokens"] = tokens_left
    if "max_tokens" in options and _is_chat_server(model.settings) and model.takes_max_tokens:
        # pydantic-ai sends it as `max_completion_tokens`, which Ollama and others ignore without a word.
        options["extra_body"] = {"max_tokens": options["max_tokens"]}
    attachments = Attachments(model.name)
    check_proxies("model-error")
    try:
        async with await asyncio.to_thread(_connect, model.settings) as client:
            if "max_retries" not in client.unsupported_settings:
                options["max_retries"] = 0  # A provider's library would retry unseen, past `retry` and `rate`.
            output_mode = model.settings.get("output") or _default_output_mode(client, model, schema, tools)
            parameters = _request_parameters(schema, tools, output_mode)
            attachments.fit_to(client.profile)
            transcript = await asyncio.to_thread(transcript_of, messages, tools, attachments)
            response = await model_request(
                client, transcript, model_settings=options, model_request_parameters=parameters
            )
    except (exceptions.AgentRunError, exceptions.UserError, ImportError, SOCKSError) as error:
        if _is_refusal(error) and "extra_body" in options and "max_tokens" in str(error):
            raise MaxTokensRefusedError from None
        raise _model_error(model, error, list(attachments.sent.values())) from None
    reply = reply_of(response, model, messages)
    if attachments.unread:
        reply["unread"] = attachments.unread
    return reply


def qualified_name(settings: Mapping[str, Any]) -> str:
    """Return a model's name as pydantic-ai is to get it."""
    name: str = settings["model"]
    if "base_url" in settings and (name.startswith("openai:") or not _has_provider(name)):
        return _CHAT_COMPLETIONS + name.removeprefix("openai:")  # That prefix would mean the Responses API.
    return name


def _is_chat_server(settings: Mapping[str, Any]) -> bool:
    """Return whether a model is on an OpenAI-compatible server, of which nothing more is known."""
    return "base_url" in settings and qualified_name(settings).startswith(_CHAT_COMPLETIONS)


def _connect(settings: Mapping[str, Any]) -> models.Model:
    """Create pydantic-ai's client for a model."""
    name = qualified_name(settings)
    options = {key: settings[key] for key in ("base_url", "api_key") if key in settings}
    if "base_url" in options:
        options.setdefault("api_key", "none")  # Otherwise the provider's own key would be sent to another server.
    if _is_chat_server(settings):
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        profile = ModelProfile(supports_audio_file_input=True)  # Otherwise the names of OpenAI's own models decide.
        return OpenAIChatModel(name.partition(":")[2], provider=OpenAIProvider(**options), profile=profile)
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


def _default_output_mode(client: models.Model, model: Model, schema: Json | None, tools: Sequence[Tool]) -> str:
    if tools or not client.profile.get("supports_json_schema_output"):
        return "tool"
    # A provider's native mode may always be strict.
    return "tool" if has_free_part(schema) and "base_url" not in model.settings else "native"


def _tool_definition(
    name: str, description: str, schema: Json, kind: ToolDefinitionKind = "function"
) -> ToolDefinition:
    return ToolDefinition(
        name=name,
        description=description,
        parameters_json_schema=with_open_objects(schema),
        strict=False if has_free_part(schema) else None,  # With None, it is strict if the provider allows that.
        kind=kind,
    )


def _request_parameters(schema: Json | None, tools: Sequence[Tool], output_mode: Any) -> models.ModelRequestParameters:
    function_tools = [_tool_definition(tool["name"], tool["description"], tool["schema"]) for tool in tools]
    parameters = models.ModelRequestParameters(function_tools=function_tools)
    if schema:
        parameters.output_mode = output_mode
        parameters.prompted_output_template = False  # The messages already give the schema.
        answer = _tool_definition(ANSWER_TOOL, "Give the answer, and end.", schema, "output")
        parameters.output_object = OutputObjectDefinition(answer.parameters_json_schema, "result", strict=answer.strict)
        parameters.output_tools = [answer]
    return parameters


def _is_refusal(error: Exception) -> bool:
    return getattr(error, "status_code", None) in _REFUSING_STATUSES


def _model_error(model: Model, error: Exception, files: list[skillpin.File]) -> skillpin.SkillError:
    message = _without_keys(f'model "{model.name}": {error}', model)[:_MAX_ERROR_LENGTH]
    if files and _is_refusal(error):  # Of a server at a `base_url`, nobody knows beforehand what it can read.
        named = ", ".join(map(describe_file, files[:_MAX_NAMED_FILES]))
        message += f". It may not take the files that it was sent: {named}"
    wait = min(getattr(error, "retry_after", None) or 0, _MAX_WAIT)
    status = getattr(error, "status_code", None)
    if status in PROXY_STATUSES or (not status and isinstance(error, exceptions.ModelAPIError | SOCKSError)):
        message = message.rstrip(".") + proxy_note(model.settings.get("base_url", "https://"))
    if status:
        is_out_of_credit = isinstance(error, exceptions.ModelQuotaExceededError)  # Its status is 429 too.
        is_retryable = (status in _RETRYABLE_STATUSES or status >= 500) and not is_out_of_credit
        return skillpin.SkillError(message, "model-error", {"status": status}, retry=is_retryable, wait=wait)
    is_retryable = not isinstance(error, exceptions.UserError | ImportError)
    return skillpin.SkillError(message, "model-error", retry=is_retryable, wait=wait)


def _without_keys(message: str, model: Model) -> str:
    """Mask API keys. A provider may quote the key that it refuses, and may have taken it from the environment."""
    keys_in_environment = [value for name, value in os.environ.items() if name.endswith("_API_KEY")]
    for key in (model.settings.get("api_key"), *keys_in_environment):
        if key and len(key) >= _MIN_KEY_LENGTH:
            message = message.replace(key, "***")
    return message
