"""What a card says of its skills: to write them as a pack, and to see whether a pack still fits."""

from collections.abc import Iterator

from semver import Version

import skillpin
from skillpin_plugins.a2a.agent import Agent, Card
from skillpin_plugins.sdk.remote.drift import down_warning, drift_fault, find_drift
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.packs import RemoteSkill


async def offers(agent: Agent) -> list[RemoteSkill]:
    """A skill whose card gives no schemas takes `text`, or if it cannot, the object `data`."""
    card, found = await agent.card(), []
    for skill in card.plain.skills:
        name, version = skill.id, _version(card, skill.id)
        spec = {"agent": agent.remote.name, "skill": name, **({"version": version} if version else {})}
        if contract := (card.contracts or {}).get(name):
            words, inputs, outputs = str(contract.get("description", "")), contract["inputs"], contract["outputs"]
        else:
            field, kind = ("text", "string") if card.allows(name, "input", "text") else ("data", "object")
            words, inputs = skill.description, {"properties": {field: {"type": kind}}, "required": [field]}
            outputs = None if card.allows(name, "output", "text") else {}
        parsed = _parsed(version)
        found.append(
            RemoteSkill(name, words, spec, inputs, outputs, str(parsed.replace(build=None)) if parsed else "1.0.0")
        )
    return found


async def compare(agent: Agent, exchange: Exchange) -> list[skillpin.Fault]:
    try:
        card = await agent.card(is_fresh=True)
    except skillpin.SkillError as error:
        return [down_warning(exchange, error.message)]
    faults = list(_drift(card, exchange))
    if agent.remote.headers and (origin := agent.elsewhere(card)):
        message = f"the card of {agent.remote} sends calls to {origin}, which will not get its `headers`"
        hint = "If you trust that address, make it the agent's `url` in skillpin.yaml."
        faults.append(exchange.skill.fault("other-origin", message, hint, severity="warning"))
    return faults


def _drift(card: Card, exchange: Exchange) -> Iterator[skillpin.Fault]:
    name, wanted = exchange.skill.spec["skill"], exchange.skill.spec.get("version")
    if not card.skill(name):
        names = ", ".join(skill.id for skill in card.plain.skills[:20]) or "none"
        is_sure = not card.plain.capabilities.extended_agent_card  # Such a card need not list them all.
        yield drift_fault(exchange, f'it has no skill "{name}". It has: {names}', ("a2a", "skill"), is_certain=is_sure)
        return
    now = _version(card, name)
    old, new = _parsed(wanted or ""), _parsed(now)
    if wanted and now != wanted and not (old and old == new):
        message = f"it is at version {now or 'none'}, and this was written for {wanted}"
        yield drift_fault(exchange, message, ("a2a", "version"), is_certain=bool(old and new and _breaks(old, new)))
    if contract := (card.contracts or {}).get(name):
        yield from find_drift(exchange, contract["inputs"], contract["outputs"])


def _version(card: Card, name: str) -> str:
    return card.plain.version if card.contracts is None else str(card.contracts.get(name, {}).get("version", ""))


def _parsed(version: str) -> Version | None:
    try:
        return Version.parse(version.removeprefix("v"), optional_minor_and_patch=True)
    except ValueError:
        return None


def _breaks(old: Version, new: Version) -> bool:
    """Another major version does, and so does an older minor one. Before 1.0.0, any other minor one."""
    return new.major != old.major or new.minor < old.minor or (old.major == 0 and new.minor != old.minor)
