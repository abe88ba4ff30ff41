"""Turns the messages of a conversation into pydantic-ai's."""

from collections.abc import Sequence
from itertools import groupby

from pydantic_ai import messages as ai_messages

from skillpin_plugins.prompt.attachments import Attachments
from skillpin_plugins.prompt.messages import Message, Tool


def transcript_of(
    messages: Sequence[Message], tools: Sequence[Tool], attachments: Attachments
) -> list[ai_messages.ModelMessage]:
    """Convert messages, so that all which lies between two replies is one request. It reads their files, and blocks."""
    # A file that the model cannot read is still of use if it can be passed on.
    needs_files = not any(tool.get("takes_files") for tool in tools)
    transcript: list[ai_messages.ModelMessage] = []
    for is_reply, group in groupby(messages, lambda message: message["role"] in ("assistant", "earlier-reply")):
        if is_reply:
            transcript += map(_response, group)
        else:
            parts = [_request_part(message, attachments, needs_files=needs_files) for message in group]
            transcript.append(ai_messages.ModelRequest(parts))
    return transcript


def _response(message: Message) -> ai_messages.ModelMessage:
    if message["role"] != "assistant":
        return ai_messages.ModelResponse([ai_messages.TextPart(message["text"])])
    # A reply goes back as the provider gave it, since some providers sign their thinking and want it back.
    return ai_messages.ModelMessagesTypeAdapter.validate_python([message["raw"]])[0]


def _request_part(message: Message, attachments: Attachments, *, needs_files: bool) -> ai_messages.ModelRequestPart:
    assert message["role"] != "assistant"
    text = message["text"]
    if message["role"] == "system":
        return ai_messages.SystemPromptPart(text)
    files = attachments.parts(message.get("files", []), are_needed=needs_files and message["role"] == "user")
    if message["role"] == "tool":
        return ai_messages.ToolReturnPart(message["name"], [text, *files] if files else text, message["id"])
    return ai_messages.UserPromptPart([*files, text] if files else text)
