"""The agent card, made from the contracts of what is on offer."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.types import AgentCapabilities, AgentCard, AgentExtension, AgentInterface, AgentSkill

from skillpin_plugins.a2a.extension import URI
from skillpin_plugins.a2a.parts import JSON, TEXT, text_input
from skillpin_plugins.server.exposed import ExposedTool

Json = dict[str, Any]

_HOW = (
    'Send a data part {"skill": ID, "inputs": {...}}, or put the id under "skill" in the metadata of a message that '
    "holds the inputs."
)


def agent_card(name: str, offers: Mapping[str, ExposedTool], url: str, needs_token: bool) -> Json:
    """For clients of A2A 1.0 and of 0.3 alike."""
    contracts = {offer.name: _contract(offer) for offer in offers.values()}
    digest = hashlib.sha256(json.dumps(contracts, sort_keys=True).encode()).hexdigest()[:12]
    extension = AgentExtension(uri=URI, description="The version and the JSON Schemas of each skill.")
    card = AgentCard(
        name=name or "skillpin",
        description=f"Typed, versioned skills, served by skillpin. {_HOW}",
        version=f"1.0.0+{digest}",
        supported_interfaces=[
            AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version) for version in ("1.0", "0.3")
        ],
        capabilities=AgentCapabilities(streaming=True, push_notifications=False, extensions=[extension]),
        default_input_modes=[JSON, TEXT],
        default_output_modes=[JSON, TEXT],
        skills=map(_skill, offers.values()),
    )
    if needs_token:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes.get_or_create("bearer")
    document = agent_card_to_dict(card)
    # Protobuf would shuffle the schemas' keys and make floats of their integers.
    document["capabilities"]["extensions"][0]["params"] = {"skills": contracts}
    return document


def how_to_call(offers: Mapping[str, ExposedTool], most: int = 30) -> str:
    names = [_signature(offer) for offer in list(offers.values())[:most]]
    more = f", and {len(offers) - most} more in the agent card" if len(offers) > most else ""
    return f"{_HOW} The skills are: {', '.join(names) or 'none'}{more}."


def _signature(offer: ExposedTool) -> str:
    inputs = offer.source.inputs
    return f"{offer.name}({', '.join(name if name in inputs.required else f'{name}?' for name in inputs.names)})"


def _skill(offer: ExposedTool) -> AgentSkill:
    return AgentSkill(
        id=offer.name,
        name=offer.title,
        description=f"{offer.description}\nCall: {_signature(offer)}",
        tags=[offer.skill.pin.pack if offer.skill else "flow"],
        input_modes=[JSON, TEXT] if text_input(offer.source.inputs) else [JSON],
    )


def _contract(offer: ExposedTool) -> Json:
    version = {"version": offer.skill.pin.version} if offer.skill else {}
    return {**version, "description": offer.description, "inputs": offer.inputs, "outputs": offer.outputs}
