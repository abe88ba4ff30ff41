"""Says which agents a served project calls, for its card, and follows those calls in a search for a ring."""

import asyncio
from contextlib import suppress
from graphlib import TopologicalSorter
from weakref import WeakKeyDictionary

import skillpin
from skillpin_plugins.a2a.agent import Agent
from skillpin_plugins.a2a.extension import MAX_CHAIN_LENGTH, DeclaredCall
from skillpin_plugins.a2a.rings import Ring, Search, find_ring
from skillpin_plugins.sdk.remote.kind import Remote
from skillpin_plugins.sdk.terminal import has_errors
from skillpin_plugins.server.exposed import ExposedTool

_SECONDS_TO_ANSWER = 0.25  # What each agent leaves to its caller, so that one which hangs hides no other ring.


class Callees:
    """The agents that a served project calls. `identity` is that project's name in a chain."""

    def __init__(self, project: skillpin.Project, identity: str) -> None:
        self._project = project
        self._identity = identity
        self._known: WeakKeyDictionary[ExposedTool, list[DeclaredCall]] = WeakKeyDictionary()  # Until a reload.

    async def calls_of(self, tool: ExposedTool) -> list[DeclaredCall]:
        """Return the calls of agents that a tool can make, at any depth. No pack is imported."""
        if not self._project.settings.get("a2a"):
            return []
        if tool not in self._known:
            self._known[tool] = await asyncio.to_thread(self._find_calls, tool)
        return self._known[tool]

    def _find_calls(self, tool: ExposedTool) -> list[DeclaredCall]:
        try:
            flow = self._project.flow(tool.target, check=False)
        except skillpin.CheckError:
            return []
        if has_errors(flow.faults):  # It cannot run.
            return []
        certain = self._certain_pins(flow)
        calls: dict[tuple[str, str], DeclaredCall] = {}
        for skill in sorted(flow.skills, key=lambda skill: str(skill.pin) in certain):
            remote = self._remote(skill.spec["agent"]) if skill.kind == "a2a" else None
            if remote:
                calls[remote.name, skill.spec["skill"]] = DeclaredCall(
                    agent=remote.name,
                    host=self._host_to_show(remote),
                    skill=skill.spec["skill"],
                    is_certain=str(skill.pin) in certain,
                )
        return list(calls.values())

    async def find_ring(self, calls: list[DeclaredCall], search: Search) -> Ring | None:
        """Follow the calls of the skill that a search is about. A certain ring is preferred."""
        seconds = search.seconds - _SECONDS_TO_ANSWER
        if seconds <= 0 or len(search.chain) == MAX_CHAIN_LENGTH:
            return None
        followed = calls[: search.visits]
        agents = {
            name: Agent(remote) for name in {call["agent"] for call in followed} if (remote := self._remote(name))
        }

        async def follow(call: DeclaredCall) -> Ring | None:
            visits = search.visits // len(followed) - 1
            further = Search(skill=call["skill"], chain=[*search.chain, self._identity], visits=visits, seconds=seconds)
            agent = agents[call["agent"]]
            with suppress(skillpin.SkillError, TimeoutError):
                async with asyncio.timeout(seconds):
                    ring = await find_ring(agent, await agent.card(), further)
                return ring and Ring(chain=ring.chain, is_certain=ring.is_certain and call["is_certain"])
            return None

        rings = await asyncio.gather(*(follow(call) for call in followed if call["agent"] in agents))
        return max(filter(None, rings), key=lambda ring: ring.is_certain, default=None)

    def _remote(self, name: str) -> Remote | None:
        settings = (self._project.settings.get("a2a") or {}).get(name)
        return Remote("a2a", name, settings) if settings else None

    def _host_to_show(self, remote: Remote) -> str | None:
        """Return an agent's host and port, unless they may be a part of a secret."""
        is_plain = "@" not in remote.url.partition(remote.origin)[2]  # A password may have a slash in it.
        is_secret = remote.origin not in self._project.mask(remote.url)
        return remote.origin if is_plain and not is_secret else None

    def _certain_pins(self, flow: skillpin.Flow) -> set[str]:
        """Return the pins that every run of a flow comes to, unless it fails before."""
        if flow.path and flow.path.suffix == ".py":
            return set()
        graph = flow.graph()
        certain: dict[str, str] = {}
        for name in TopologicalSorter({name: step["after"] for name, step in graph.items()}).static_order():
            step = graph[name]
            has_choice = step["conditional"] or step["loops"] or "canary" in step
            if not has_choice and all(before in certain for before in step["after"]):
                certain[name] = step["uses"]
        return set(certain.values())
