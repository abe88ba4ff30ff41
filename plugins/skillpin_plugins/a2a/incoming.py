"""Reads what a caller's message asks for. A mistake in it is raised as `RefusalError` or `SkillError`."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from a2a.types import Message, SendMessageRequest
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict

from skillpin.state import Question
from skillpin_plugins.a2a.card import how_to_call
from skillpin_plugins.a2a.extension import CHAIN, MAX_CHAIN_LENGTH
from skillpin_plugins.a2a.parts import data_in, has_data, is_file_part, text_in, text_input, types_of
from skillpin_plugins.a2a.served_files import with_file_parts
from skillpin_plugins.sdk.remote.exchange import json_or_text
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.server.access import current_user
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import RefusalError

Json = dict[str, Any]

_BOOLEAN_WORDS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_MAX_NAME_LENGTH = 200


def read_metadata(request: SendMessageRequest) -> Json:
    """Return the metadata of a request and of its message. The message's wins."""
    return {**MessageToDict(request.metadata), **MessageToDict(request.message.metadata)}


def fingerprint(request: SendMessageRequest) -> str:
    """Return a hash that is the same for each delivery of a message.

    The content and the sender's name count too, since callers' ids need not be unique.
    """
    content = json.dumps([MessageToDict(request.message), read_metadata(request)], sort_keys=True)
    content += current_user().name or ""
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def read_chain(metadata: Json, identity: str) -> list[str]:
    """Return the agents whose calls led here, in order. Refuse a chain that is too long, or that has us in it."""
    chain = metadata.get(CHAIN, [])
    is_valid = isinstance(chain, list) and all(
        isinstance(name, str) and len(name) <= _MAX_NAME_LENGTH for name in chain
    )
    if not is_valid:
        raise RefusalError("bad-chain", f"{CHAIN} must be a list of names of up to {_MAX_NAME_LENGTH} characters")
    shown = " → ".join([*chain[: MAX_CHAIN_LENGTH + 1], identity])
    if identity in chain:
        raise RefusalError("call-cycle", f"the call has come back to an agent that it went through: {shown}")
    if len(chain) > MAX_CHAIN_LENGTH:
        raise RefusalError("limit", f"agents call agents more than {MAX_CHAIN_LENGTH} levels deep: {shown}")
    return list(chain)


def read_call(message: Message, metadata: Json, tools: Mapping[str, ExposedTool]) -> tuple[ExposedTool, Json]:
    """Return the tool that a message calls, and its inputs.

    The metadata names the tool, or else the message is an envelope: `{"skill": ..., "inputs": ...}`. A server with
    only one tool needs neither.
    """
    name = metadata.get("skill")
    data = _read_object(message, {})
    only_tool = next(iter(tools.values())) if len(tools) == 1 else None
    is_envelope = name is None and "skill" in data and data.keys() <= {"skill", "inputs"}
    if is_envelope and only_tool and "skill" in only_tool.source.inputs.names:  # It may as well be that input.
        is_envelope = _find_tool(data["skill"], tools) is not None
    if is_envelope:
        name = data["skill"]
    tool = only_tool if name is None else _find_tool(name, tools)
    if not tool:
        cause = "The message names no skill." if name is None else f"There is no skill {json.dumps(name)[:200]}."
        raise RefusalError("unknown-skill", f"{cause} {how_to_call(tools)}")
    return tool, _read_inputs(message, tool, is_envelope=is_envelope)


def read_answer(message: Message, question: Question) -> Any:
    """Return the answer in a message. Text that is not wanted as text is read as a yes or a no, or as JSON."""
    if any(map(is_file_part, message.parts)):
        raise ContentTypeNotSupportedError("An answer is text or data, and no file.")
    schema = inline(question["schema"]) if isinstance(question["schema"], dict) else {}
    if has_data(message.parts):
        return data_in(message.parts, schema)
    text = text_in(message.parts) or ""
    types = types_of(schema)
    if not types or "string" in types:
        return text
    word = text.strip().rstrip(".!").lower()
    if "boolean" in types and word in _BOOLEAN_WORDS:
        return _BOOLEAN_WORDS[word]
    return json_or_text(text)


def _read_inputs(message: Message, tool: ExposedTool, *, is_envelope: bool) -> Json:
    """Return the inputs in a message. Its text is one of them, if the tool has an input that plain text stands for."""
    text_name = text_input(tool.source.inputs)
    if is_envelope:
        inputs = _read_object(message, {"properties": {"inputs": tool.inputs}}).get("inputs")
        inputs = {} if inputs is None else inputs
    elif has_data(message.parts) or not text_name:
        inputs = _read_object(message, tool.inputs)
    else:
        inputs = {}
    if not isinstance(inputs, dict):
        raise RefusalError("bad-input", f"The inputs must be an object. {how_to_call({tool.name: tool})}")

    inputs = with_file_parts(inputs, message.parts, tool)
    text = text_in(message.parts)
    is_text_the_envelope = is_envelope and not has_data(message.parts)
    if text_name and text is not None and not is_text_the_envelope:
        return {**inputs, text_name: text} if inputs.get(text_name) is None else inputs
    if not inputs and tool.source.inputs.required:
        raise RefusalError("missing-input", f"The message holds no inputs. {how_to_call({tool.name: tool})}")
    return inputs


def _read_object(message: Message, schema: Json) -> Json:
    """Return the message's data or, for a client that can send nothing else, its text if that is a JSON object."""
    if not has_data(message.parts):
        value = json_or_text(text_in(message.parts) or "")
        return value if isinstance(value, dict) else {}
    value = data_in(message.parts, schema)
    if not isinstance(value, dict):
        raise RefusalError("bad-input", "A data part must be an object, with the inputs by name.")
    return value


def _find_tool(name: Any, tools: Mapping[str, ExposedTool]) -> ExposedTool | None:
    """Return a tool by its id, its pin, or its pin without the version."""
    if not isinstance(name, str):
        return None
    by_title = (tool for tool in tools.values() if name in (tool.title, tool.title.partition("@")[0]))
    tool = tools.get(name) or next(by_title, None)
    return tool.exact if tool and "@" in name else tool
