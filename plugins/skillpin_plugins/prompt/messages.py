"""The messages of a conversation with a model.

They are plain JSON, so that they can be journaled. Their keys are stored in journals, so none may be renamed.
A file is its own JSON, which refers to its bytes.
"""

import json
from typing import Any, Literal, NotRequired, TypedDict

import skillpin
from skillpin.state import Tokens

MAX_QUOTED = 2000  # Characters of a bad reply in its error's data.


class TextMessage(TypedDict):
    """Instructions for the model, what the user says, or what a caller's history has the model say."""

    role: Literal["system", "user", "earlier-reply"]
    text: str
    files: NotRequired[list[skillpin.File]]


class ToolCall(TypedDict):
    """A model's request to run a tool. Its `arguments` are a dict or JSON text, as the provider gave them."""

    id: str
    name: str
    arguments: Any


class ToolResult(TypedDict):
    """The outcome of the `ToolCall` with this id."""

    role: Literal["tool"]
    id: str
    name: str
    text: str
    files: NotRequired[list[skillpin.File]]


class Failure(TypedDict):
    """Why a reply cannot be used, and whether asking again may help."""

    message: str
    retry: bool


class Reply(TypedDict):
    """What a model says.

    Attributes:
        thinking: Its reasoning, if the provider shows that.
        calls: The tools that it asks to run.
        is_cut: Whether it was cut off at the limit of tokens.
        model: The model's name, as the provider reports it.
        cost: The price of this request, if it is known.
        raw: The provider's own form of the reply, which is sent back in later turns.
        reason: Why it calls the tools. A conversation adds this for the journal.
        failure: Only a reply that was refused, filtered or broken off has this. It has been paid for all the same.
        unread: Why the model was not shown a file, for each one that it could not take.
    """

    role: Literal["assistant"]
    text: str
    thinking: str | None
    calls: list[ToolCall]
    is_cut: bool
    model: str
    tokens: Tokens
    cost: float | None
    raw: Any
    reason: NotRequired[str | None]
    failure: NotRequired[Failure]
    unread: NotRequired[list[str]]


Message = TextMessage | ToolResult | Reply


class Tool(TypedDict):
    """A tool as a model sees it. `schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    schema: dict[str, Any]
    takes_files: NotRequired[bool]


def system_message(text: str) -> TextMessage:
    """Make a message with instructions."""
    return TextMessage(role="system", text=text)


def user_message(text: str, files: list[skillpin.File] | None = None) -> TextMessage:
    """Make a message from the user."""
    return TextMessage(role="user", text=text, files=files) if files else TextMessage(role="user", text=text)


def tool_result(call: ToolCall, text: str, files: list[skillpin.File] | None = None) -> ToolResult:
    """Make the message that answers a call."""
    result = ToolResult(role="tool", id=call["id"], name=call["name"], text=text)
    if files:
        result["files"] = files
    return result


def raise_if_failed(reply: Reply) -> None:
    """Raise `SkillError` if a reply cannot be used."""
    if failure := reply.get("failure"):
        data = {"reply": reply["text"][:MAX_QUOTED]}
        raise skillpin.SkillError(failure["message"], "model-error", data, retry=failure["retry"])


def dumps(value: Any) -> str:
    """Write a value as JSON for a model to read, with no escapes for letters outside ASCII."""
    return json.dumps(value, ensure_ascii=False)
