"""Makes this server's agent card from the contracts of the exposed tools."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.types import AgentCapabilities, AgentCard, AgentExtension, AgentInterface, AgentSkill

from skillpin_plugins.a2a.extension import URI, Contract, DeclaredCall
from skillpin_plugins.a2a.parts import ANY, JSON, TEXT, file_fields, text_input
from skillpin_plugins.sdk.files import has_file
from skillpin_plugins.server.exposed import ExposedTool

_USAGE = (
    'Send a data part {"skill": ID, "inputs": {...}}, or put the id under "skill" in the metadata of a message that '
    "holds the inputs."
)
_MAX_SKILLS_IN_HINT = 30


def agent_card(
    name: str,
    tools: Mapping[str, ExposedTool],
    url: str,
    *,
    needs_token: bool,
    project: str,
    calls: Mapping[str, list[DeclaredCall]],
) -> dict[str, Any]:
    """Return the card as JSON, for clients of A2A 1.0 and of 0.3 alike.

    `project` is this project's name in a chain, and `calls` has the calls of other agents by tool.
    """
    contracts = {tool.name: _contract(tool) for tool in tools.values()}
    digest = hashlib.sha256(json.dumps(contracts, sort_keys=True).encode()).hexdigest()[:12]
    extension = AgentExtension(uri=URI, description="The version, the JSON Schemas and the calls of each skill.")
    card = AgentCard(
        name=name or "skillpin",
        description=f"Typed, versioned skills, served by skillpin. {_USAGE}",
        version=f"1.0.0+{digest}",
        supported_interfaces=[
            AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version) for version in ("1.0", "0.3")
        ],
        capabilities=AgentCapabilities(streaming=True, push_notifications=False, extensions=[extension]),
        default_input_modes=[JSON, TEXT],
        default_output_modes=[JSON, TEXT],
        skills=map(_skill, tools.values()),
    )
    if needs_token:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes.get_or_create("bearer")
    document = agent_card_to_dict(card)
    # The contracts go in last, since protobuf would shuffle the schemas' keys and make floats of their integers.
    document["capabilities"]["extensions"][0]["params"] = {"skills": contracts, "project": project, "calls": calls}
    return document


def how_to_call(tools: Mapping[str, ExposedTool]) -> str:
    """Return a hint for a caller whose message names no skill, or holds no inputs."""
    signatures = [_signature(tool) for tool in list(tools.values())[:_MAX_SKILLS_IN_HINT]]
    left_out = len(tools) - len(signatures)
    more = f", and {left_out} more in the agent card" if left_out else ""
    return f"{_USAGE} The skills are: {', '.join(signatures) or 'none'}{more}."


def _signature(tool: ExposedTool) -> str:
    """Return a text such as `logs__report(path, since?)`."""
    inputs = tool.source.inputs
    names = [name if name in inputs.required else f"{name}?" for name in inputs.names]
    return f"{tool.name}({', '.join(names)})"


def _skill(tool: ExposedTool) -> AgentSkill:
    input_modes = [JSON, TEXT] if text_input(tool.source.inputs) else [JSON]
    if file_fields(tool.source.inputs):
        input_modes.append(ANY)
    return AgentSkill(
        id=tool.name,
        name=tool.title,
        description=f"{tool.description}\nCall: {_signature(tool)}",
        tags=[tool.skill.pin.pack if tool.skill else "flow"],
        input_modes=input_modes,
        output_modes=[JSON, TEXT, ANY] if has_file(tool.outputs) else None,
    )


def _contract(tool: ExposedTool) -> Contract:
    contract: Contract = {"description": tool.description, "inputs": tool.inputs, "outputs": tool.outputs}
    if tool.skill:
        return {"version": tool.skill.pin.version, **contract}
    return contract
