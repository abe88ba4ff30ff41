"""The kind `a2a`. The SDK is an extra, so the modules that use it are imported only after `_agent` has found it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.kind import OPTIONS, Remote, RemoteKind
from skillpin_plugins.sdk.remote.settings import mapping, text

if TYPE_CHECKING:
    from skillpin_plugins.a2a.agent import Agent
    from skillpin_plugins.sdk.remote.packs import RemoteSkill


class A2aKind(RemoteKind):
    """Skills that give a task to an A2A agent."""

    key = "a2a"
    schema = mapping(
        "A skill of an A2A agent, as {agent: name, skill: id, version: 1.0.0}.",
        ("agent", "skill"),
        agent=text("A name under `a2a` in skillpin.yaml."),
        skill=text("The skill's id in the agent's card."),
        version=text("The version of that skill, or else of the card, that this was written for."),
        **OPTIONS,
    )

    def __init__(self, root: Path, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._root = root
        self._agents: dict[str, Agent] = {}

    def _agent(self, remote: Remote, fault: Callable[[str, str, str], skillpin.Fault] = skillpin.Fault) -> Agent:
        """Return the agent of a remote, or raise `CheckError` if the extra is not installed."""
        if not find_spec("a2a"):
            raise skillpin.CheckError(fault("missing-extra", "A2A needs an extra", "pip install 'skillpin[a2a]'"))
        from skillpin_plugins.a2a.agent import Agent

        return self._agents.setdefault(remote.name, Agent(remote))

    async def list_skills(self, remote: Remote) -> list[RemoteSkill]:
        """Return the skills in the agent's card, or raise `SkillError`."""
        agent = self._agent(remote)
        from skillpin_plugins.a2a.contracts import list_skills

        return await list_skills(agent)

    def implement(self, skill: skillpin.Skill, remote: Remote) -> skillpin.Implementation:
        """Return how to call the skill's agent, and how to compare the skill with its card."""
        exchange = Exchange(skill, remote)
        agent = self._agent(exchange.remote, skill.fault)
        from skillpin_plugins.a2a.calling import call
        from skillpin_plugins.a2a.contracts import compare
        from skillpin_plugins.a2a.extension import identity

        own_name = identity(self._root)
        call_agent = partial(call, agent, exchange, own_name)
        return exchange.remote.implementation(call_agent, probe=partial(compare, agent, exchange, own_name))
