"""Turns pydantic-ai's responses into replies, with what they cost and why they ended."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai import messages as ai_messages

from skillpin.state import Tokens
from skillpin_plugins.prompt.messages import MAX_QUOTED, Failure, Message, Reply, ToolCall
from skillpin_plugins.prompt.models import Model

ANSWER_TOOL = "final_result"  # With `output: tool`, the model gives its answer by calling this.
_CHARACTERS_PER_TOKEN = 4
# Finish reasons: pydantic-ai's own, and those of OpenAI-compatible servers that it passes on unmapped.
_CUT_OFF = ("length", "model_length", "max_tokens")
_FILTERED = ("content_filter", "guardrail_intervened", "sensitive")
_BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")


def reply_of(response: ai_messages.ModelResponse, model: Model, sent: Sequence[Message]) -> Reply:
    """Convert a response. A call of the answer tool becomes the reply's text."""
    text = response.text or ""
    calls = [call for call in response.tool_calls if call.tool_name != ANSWER_TOOL]
    answers = [call for call in response.tool_calls if call.tool_name == ANSWER_TOOL]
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
    elif response.usage.cache_read_tokens:
        tokens["cached"] = min(response.usage.cache_read_tokens, tokens["input"])
    reply = Reply(
        role="assistant",
        text=text,
        thinking=response.thinking,
        calls=[ToolCall(id=call.tool_call_id, name=call.tool_name, arguments=call.args) for call in calls],
        is_cut=_finish_reason(response) in _CUT_OFF,
        model=response.model_name or model.settings["model"],
        tokens=tokens,
        cost=_cost(response, model.settings, tokens),
        raw=ai_messages.ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)[0],
    )
    if failure := _failure(response, model.name):
        reply["failure"] = failure
    return reply


def _finish_reason(response: ai_messages.ModelResponse) -> str | None:
    return response.finish_reason or (response.provider_details or {}).get("finish_reason")


def _failure(response: ai_messages.ModelResponse, model: str) -> Failure | None:
    """Say why a response cannot be used, if the model refused or the provider stopped it."""
    reason = _finish_reason(response)
    if refusal := (response.provider_details or {}).get("refusal"):
        return Failure(message=f'model "{model}" refused: {str(refusal)[:MAX_QUOTED]}', retry=False)
    if reason in _FILTERED:
        return Failure(message=f'model "{model}": its provider\'s filter stopped the reply ({reason})', retry=False)
    if reason in _BROKEN_OFF:
        return Failure(message=f'model "{model}": its provider broke off the reply ({reason})', retry=True)
    return None


def _estimate_tokens(characters: int) -> int:
    return characters // _CHARACTERS_PER_TOKEN + 1


def _cost(response: ai_messages.ModelResponse, settings: Mapping[str, Any], tokens: Tokens) -> float | None:
    """Return the cost by the configured price, or else by the provider's list price if that is known."""
    if "price" in settings:
        price = settings["price"]
        cached = tokens.get("cached", 0)
        of_input = price["input"] * (tokens["input"] - cached) + price.get("cached", price["input"]) * cached
        return float((of_input + price["output"] * tokens["output"]) / 1e6)
    if "base_url" in settings:
        return None
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None
