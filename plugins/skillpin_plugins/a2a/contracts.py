"""Reads what a card says of its skills: to write them as a pack, and to see whether a pack still fits."""

from collections.abc import Callable, Iterator
from functools import partial

from a2a.types import AgentSkill
from semver import Version

import skillpin
from skillpin_plugins.a2a.agent import Agent, Card, Side
from skillpin_plugins.a2a.rings import Search, find_ring, ring_fault
from skillpin_plugins.sdk.remote.drift import down_warning, drift_fault, find_drift
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.packs import RemoteSkill, with_file_types
from skillpin_plugins.sdk.remote.settings import Json

_SIDES: tuple[Side, ...] = ("input", "output")


async def list_skills(agent: Agent) -> list[RemoteSkill]:
    """Return the skills in an agent's card, or raise `SkillError`."""
    card = await agent.card()
    return [_remote_skill(agent, card, skill) for skill in card.standard.skills]


async def compare(agent: Agent, exchange: Exchange, identity: str) -> list[skillpin.Fault]:
    """Fetch an agent's card anew, and return where a skill does not fit it, and whether its call leads into a ring.

    `identity` is this project's name in a chain.
    """
    try:
        card = await agent.card(refresh=True)
    except skillpin.SkillError as error:
        return [down_warning(exchange, error.message)]
    faults = list(_drift(card, exchange))
    origin = agent.other_origin(card) if agent.remote.headers else None
    if origin:
        message = f"the card of {agent.remote} sends calls to {origin}, which will not get its `headers`"
        hint = "If you trust that address, make it the agent's `url` in skillpin.yaml."
        faults.append(exchange.skill.fault("other-origin", message, hint, severity="warning"))
    ring = await find_ring(agent, card, Search(skill=exchange.skill.spec["skill"], chain=[identity]))
    if ring:
        faults.append(ring_fault(exchange.skill, ring))
    return faults


def _remote_skill(agent: Agent, card: Card, skill: AgentSkill) -> RemoteSkill:
    """Return one skill of a card. Without schemas it takes `text` or, if it cannot, the object `data`."""
    name = skill.id
    version = _version(card, name)
    spec = {"agent": agent.remote.name, "skill": name}
    if version:
        spec["version"] = version

    outputs: Json | None
    finish: Callable[[Json], Json] = with_file_types
    contract = card.contract(name)
    if contract:
        description = str(contract.get("description", ""))
        inputs = contract["inputs"]
        outputs = contract["outputs"]
    else:
        description = skill.description
        field, field_type = ("text", "string") if card.allows(name, "input", "text") else ("data", "object")
        inputs = {"properties": {field: {"type": field_type}}, "required": [field]}
        outputs = None if card.allows(name, "output", "text") else {}
        finish = partial(_with_files, card, name)

    parsed = _parse_version(version)
    own_version = str(parsed.replace(build=None)) if parsed else "1.0.0"
    return RemoteSkill(name, description, spec, inputs=inputs, outputs=outputs, version=own_version, finish=finish)


def _with_files(card: Card, name: str, document: Json) -> Json:
    """Return a skill.yaml with the field `files` on each side whose media types have those of files."""
    document = dict(document)
    for side in _SIDES:
        if not card.allows_files(name, side):
            continue
        if card.allows(name, side, "text") or card.allows(name, side, "json"):
            document[f"{side}s"] = {
                **document[f"{side}s"],
                "files": {"type": "array", "items": "file", "optional": True},
            }
        else:
            document[f"{side}s"] = {"files": "file[]"}
            if side == "output":
                del document["result"]
    return document


def _drift(card: Card, exchange: Exchange) -> Iterator[skillpin.Fault]:
    name = exchange.skill.spec["skill"]
    if not card.skill(name):
        names = ", ".join(skill.id for skill in card.standard.skills[:20]) or "none"
        lists_all = not card.standard.capabilities.extended_agent_card
        yield drift_fault(
            exchange, f'it has no skill "{name}". It has: {names}', ("a2a", "skill"), is_certain=lists_all
        )
        return

    wanted = exchange.skill.spec.get("version")
    current = _version(card, name)
    old = _parse_version(wanted or "")
    new = _parse_version(current)
    is_same = current == wanted or (old is not None and old == new)
    if wanted and not is_same:
        message = f"it is at version {current or 'none'}, and this was written for {wanted}"
        yield drift_fault(exchange, message, ("a2a", "version"), is_certain=bool(old and new and _breaks(old, new)))

    contract = card.contract(name)
    if contract:
        yield from find_drift(exchange, contract["inputs"], contract["outputs"])


def _version(card: Card, name: str) -> str:
    """Return a skill's version, or "". Only skillpin gives each skill one; for other agents it is the card's."""
    if card.contracts is None:
        return card.standard.version
    contract = card.contract(name)
    return str(contract.get("version", "")) if contract else ""


def _parse_version(version: str) -> Version | None:
    try:
        return Version.parse(version.removeprefix("v"), optional_minor_and_patch=True)
    except ValueError:
        return None


def _breaks(old: Version, new: Version) -> bool:
    """Return whether `new` is another major version or an older minor one; before 1.0.0, any other minor one."""
    return new.major != old.major or new.minor < old.minor or (old.major == 0 and new.minor != old.minor)
