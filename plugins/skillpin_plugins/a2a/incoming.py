"""What a caller's message asks for. Whatever is amiss is raised as `RefusalError` or `SkillError`."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from a2a.types import Message, SendMessageRequest
from google.protobuf.json_format import MessageToDict

from skillpin_plugins.a2a.card import how_to_call
from skillpin_plugins.a2a.extension import CHAIN, LONGEST_CHAIN
from skillpin_plugins.a2a.parts import data_in, has_data, text_in, text_input, types_of
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.service import RefusalError

Json = dict[str, Any]

_WORDS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_LONGEST_NAME = 200


def metadata_of(request: SendMessageRequest) -> Json:
    return {**MessageToDict(request.metadata), **MessageToDict(request.message.metadata)}


def fingerprint(request: SendMessageRequest) -> str:
    """The same for each delivery of a message. The content counts too, since callers' ids need not be unique."""
    content = json.dumps([MessageToDict(request.message), metadata_of(request)], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def chain_in(metadata: Json, identity: str) -> list[str]:
    """Those whose calls led here, the first first."""
    chain = metadata.get(CHAIN, [])
    if not isinstance(chain, list) or not all(isinstance(each, str) and len(each) <= _LONGEST_NAME for each in chain):
        raise RefusalError("bad-chain", f"{CHAIN} must be a list of names of up to {_LONGEST_NAME} characters")
    shown = " → ".join([*chain[: LONGEST_CHAIN + 1], identity])
    if identity in chain:
        raise RefusalError("call-cycle", f"the call has come back to an agent that it went through: {shown}")
    if len(chain) > LONGEST_CHAIN:
        raise RefusalError("limit", f"agents call agents more than {LONGEST_CHAIN} levels deep: {shown}")
    return chain


def call_in(message: Message, metadata: Json, offers: Mapping[str, ExposedTool]) -> tuple[ExposedTool, Json]:
    """What to run, and on which inputs."""
    name, data = metadata.get("skill"), _object_in(message, {})
    sole = next(iter(offers.values())) if len(offers) == 1 else None
    is_envelope = name is None and "skill" in data and data.keys() <= {"skill", "inputs"}
    if is_envelope and sole and "skill" in sole.source.inputs.names:
        is_envelope = _named(data["skill"], offers) is not None
    name = data["skill"] if is_envelope else name
    offer = sole if name is None else _named(name, offers)
    if not offer:
        cause = "The message names no skill." if name is None else f"There is no skill {json.dumps(name)[:200]}."
        raise RefusalError("unknown-skill", f"{cause} {how_to_call(offers)}")
    field, text = text_input(offer.source.inputs), text_in(message.parts)
    if is_envelope:
        inputs = _object_in(message, {"properties": {"inputs": offer.inputs}}).get("inputs", {})
    else:
        inputs = _object_in(message, offer.inputs) if has_data(message.parts) or not field else {}
    if not isinstance(inputs, dict):
        raise RefusalError("bad-input", f"The inputs must be an object. {how_to_call({offer.name: offer})}")
    if text is not None and (has_data(message.parts) or not is_envelope) and field:
        return offer, {field: text, **inputs}
    if not inputs and offer.source.inputs.required:
        raise RefusalError("missing-input", f"The message holds no inputs. {how_to_call({offer.name: offer})}")
    return offer, inputs


def answer_in(message: Message, question: Json) -> Any:
    """Text that is not wanted as text is read as JSON, or as a yes or a no."""
    schema = inline(question["schema"]) if isinstance(question["schema"], dict) else {}
    if has_data(message.parts):
        return data_in(message.parts, schema)
    text, types = text_in(message.parts) or "", types_of(schema)
    if not types or "string" in types:
        return text
    word = text.strip().rstrip(".!").lower()
    return _WORDS[word] if "boolean" in types and word in _WORDS else _as_json(text)


def _object_in(message: Message, schema: Json) -> Json:
    """The data or, for a client that can send nothing else, text that is a JSON object."""
    if not has_data(message.parts):
        value = _as_json(text_in(message.parts) or "")
        return value if isinstance(value, dict) else {}
    if not isinstance(value := data_in(message.parts, schema), dict):
        raise RefusalError("bad-input", "A data part must be an object, with the inputs by name.")
    return value


def _as_json(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _named(name: Any, offers: Mapping[str, ExposedTool]) -> ExposedTool | None:
    """By its id, its pin, or its pin without the version."""
    if not isinstance(name, str):
        return None
    titled = (each for each in offers.values() if name in (each.title, each.title.partition("@")[0]))
    offer = offers.get(name) or next(titled, None)
    return offer.exact if offer and "@" in name else offer
