"""The kind `mcp`. The SDK is imported when a server is first needed."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.remote.background import Background
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.kind import OPTIONS, Remote, RemoteKind
from skillpin_plugins.sdk.remote.settings import Json, mapping, text

if TYPE_CHECKING:
    from mcp.types import Tool

    from skillpin_plugins.mcp.connection import Connection
    from skillpin_plugins.sdk.remote.packs import RemoteSkill


class McpKind(RemoteKind):
    key = "mcp"
    example = "command: [the-program, an-argument]    # or url: https://example.org/mcp"
    schema = mapping(
        "A tool on an MCP server, as {server: name, tool: name}.",
        ("server", "tool"),
        server=text("A name under `mcp` in skillpin.yaml."),
        tool=text("The server's name for the tool."),
        **OPTIONS,
    )

    def __init__(self, root: Path, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._root = root
        self._connections: dict[Remote, Connection] = {}  # Used on the background's thread alone.
        self._background = Background(self._disconnect)

    def implement(self, skill: skillpin.Skill, remote: Remote) -> skillpin.Implementation:
        exchange, compared = Exchange(skill, self._reachable(remote)), _Compared()

        async def call(inputs: Json, attempt: skillpin.Attempt) -> Json:
            return await self._background.run(self._call(exchange, inputs, attempt))

        async def probe() -> list[skillpin.Fault]:
            from skillpin_plugins.sdk.remote.drift import down

            try:
                return compared.faults(exchange, await self._background.run(self._tools(remote)))
            except skillpin.SkillError as error:
                return [down(exchange, error.message)]

        return remote.implementation(call, probe=probe)

    async def list_skills(self, remote: Remote) -> list[RemoteSkill]:
        """The server's tools. Raises `SkillError` if it does not list them."""
        from skillpin_plugins.sdk.remote.packs import RemoteSkill

        tools = await self._background.run(self._tools(self._reachable(remote)))
        return [
            RemoteSkill(
                name,
                each.description or each.title or "",
                {"server": remote.name, "tool": name},
                each.input_schema,
                each.output_schema,
            )
            for name, each in tools.items()
        ]

    def close(self) -> None:
        self._background.close()

    def _reachable(self, remote: Remote) -> Remote:
        way, others = ("url", ("command", "env", "cwd")) if remote.url else ("command", ("headers", "transport"))
        if way not in remote.settings:
            cause, hint = "has neither `command` nor `url`", f"Add: {self.example}"
        elif wrong := next((key for key in others if key in remote.settings), None):
            cause, hint = f"has `{wrong}`, which does not go with `{way}`", "Remove one of them."
        else:
            return remote
        raise skillpin.CheckError(
            skillpin.Fault("bad-value", f"{remote} {cause}", hint, str(self._root / "skillpin.yaml"))
        )

    def _connection(self, remote: Remote) -> Connection:
        from skillpin_plugins.mcp.connection import Connection

        if remote not in self._connections:
            self._connections[remote] = Connection(remote, self._root)
        return self._connections[remote]

    async def _tools(self, remote: Remote) -> dict[str, Tool]:
        return await self._connection(remote).tools()

    async def _call(self, exchange: Exchange, inputs: Json, attempt: skillpin.Attempt) -> Json:
        from skillpin_plugins.mcp.calling import call_tool

        return await call_tool(self._connection(exchange.remote), exchange, inputs, attempt)

    async def _disconnect(self) -> None:
        connections, self._connections = self._connections, {}
        await asyncio.gather(*(each.close() for each in connections.values()))


class _Compared:
    """A skill's drift, worked out again only when its tool has changed."""

    def __init__(self) -> None:
        self._last: tuple[Tool | None, list[skillpin.Fault]] = None, []

    def faults(self, exchange: Exchange, tools: dict[str, Tool]) -> list[skillpin.Fault]:
        from skillpin_plugins.sdk.remote.drift import drift, drifted

        name, (known, faults) = exchange.skill.spec["tool"], self._last
        if name not in tools:
            guess = "".join(f', but has "{each}"' for each in get_close_matches(name, tools, n=1))
            return [drifted(exchange, f'it has no tool "{name}"{guess}', ("mcp", "tool"))]
        if (tool := tools[name]) is not known and tool != known:
            faults = drift(exchange, tool.input_schema, tool.output_schema)
        self._last = tool, faults
        return faults
