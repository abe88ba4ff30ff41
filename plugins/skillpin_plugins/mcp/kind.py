"""The kind `mcp`. The SDK is imported when a server is first needed."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.mcp.contracts import CONTENT, content_outputs, with_content
from skillpin_plugins.mcp.remote_runs import RemoteRun
from skillpin_plugins.sdk.remote.background import Background
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.kind import OPTIONS, Remote, RemoteKind
from skillpin_plugins.sdk.remote.settings import Json, mapping, text

if TYPE_CHECKING:
    from mcp.types import Tool

    from skillpin_plugins.mcp.connection import Connection
    from skillpin_plugins.sdk.remote.packs import RemoteSkill

_CONFLICTING_KEYS = {"url": ("command", "env", "cwd"), "command": ("headers", "transport", "oauth")}


class McpKind(RemoteKind):
    """Skills that call a tool of an MCP server. All runs share one connection to each server."""

    key = "mcp"
    example = "command: [the-program, an-argument]    # or url: https://example.org/mcp"
    schema = mapping(
        "A tool on an MCP server, as {server: name, tool: name}.",
        ("server", "tool"),
        server=text("A name under `mcp` in skillpin.yaml."),
        tool=text("The server's name for the tool."),
        read_only={"type": "boolean", "description": "What the server hints: true if the tool changes nothing."},
        content=CONTENT,
        **OPTIONS,
    )

    def __init__(self, root: Path, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._root = root
        self._connections: dict[Remote, Connection] = {}  # Used only on the background thread.
        self._background = Background(self._disconnect)
        self._tokens: set[str] = set()  # Those of sign-ins, as they are met.
        self._add_secret: Callable[[str], object] = lambda token: None  # The project's, from the first skill on.

    def effects(self, skill: skillpin.Skill) -> skillpin.Effects:
        """Go by the server's hint, as `import mcp` has kept it."""
        if "read_only" not in skill.spec:
            return "undeclared"
        return "reads" if skill.spec["read_only"] else "writes"

    def implement(self, skill: skillpin.Skill, remote: Remote) -> skillpin.Implementation:
        """Return how to call the skill's tool, and how to compare the skill with it."""
        self._validate(remote)
        self._add_secret = skill.pack.provided.add_secret
        exchange = Exchange(skill, remote, content_outputs(skill))
        drift = _DriftCache(exchange)

        async def call(inputs: Json, attempt: skillpin.Attempt) -> Json:
            remote_run = RemoteRun(attempt, inputs)
            try:
                return await self._background.run(self._call(exchange, inputs, attempt, remote_run))
            except asyncio.CancelledError:
                if remote_run.id and attempt.is_given_up:
                    await self._background.run(self._cancel(remote, remote_run))
                raise

        async def probe() -> list[skillpin.Fault]:
            from skillpin_plugins.sdk.remote.drift import down_warning

            try:
                return drift.faults(await self._background.run(self._tools(remote)))
            except skillpin.SkillError as error:
                return [down_warning(exchange, error.message)]

        return remote.implementation(call, probe=probe)

    async def list_skills(self, remote: Remote) -> list[RemoteSkill]:
        """Return the server's tools, or raise `SkillError` if it does not list them."""
        from skillpin_plugins.sdk.remote.packs import RemoteSkill

        self._validate(remote)
        try:
            tools = await self._background.run(self._tools(remote))
        except skillpin.SkillError as error:  # With no skill, the project has not been told of the tokens.
            message = error.message
            for token in self._tokens:
                message = message.replace(token, "***")
            raise skillpin.SkillError(message, error.code) from None
        return [
            RemoteSkill(
                name=name,
                description=tool.description or tool.title or "",
                spec={"server": remote.name, "tool": name, **_hint_of(tool)},
                inputs=tool.input_schema,
                outputs=tool.output_schema,
                finish=partial(with_content, has_output_schema=tool.output_schema is not None),
            )
            for name, tool in tools.items()
        ]

    def close(self) -> None:
        """Close the connections, and end the servers that were started."""
        self._background.close()

    def _validate(self, remote: Remote) -> None:
        """Raise `CheckError` unless a server has a `url` or a `command`, and only the keys that go with it."""
        key = "url" if remote.url else "command"
        conflicting = [other for other in _CONFLICTING_KEYS[key] if other in remote.settings]
        if key not in remote.settings:
            cause = "has neither `command` nor `url`"
            hint = f"Add: {self.example}"
        elif conflicting:
            cause = f"has `{conflicting[0]}`, which does not go with `{key}`"
            hint = "Remove one of them."
        else:
            if "oauth" in remote.settings:
                from skillpin_plugins.mcp.oauth import user_auth

                user_auth(remote)  # It refuses what the SDK cannot use.
            return
        file = str(self._root / "skillpin.yaml")
        raise skillpin.CheckError(skillpin.Fault("bad-value", f"{remote} {cause}", hint, file))

    def _connection(self, remote: Remote) -> Connection:
        from skillpin_plugins.mcp.connection import Connection

        if remote not in self._connections:
            self._connections[remote] = Connection(remote, self._root, self._note_token)
        return self._connections[remote]

    def _note_token(self, token: str) -> None:
        self._tokens.add(token)
        self._add_secret(token)

    async def _tools(self, remote: Remote) -> dict[str, Tool]:
        return await self._connection(remote).tools()

    async def _call(self, exchange: Exchange, inputs: Json, attempt: skillpin.Attempt, remote_run: RemoteRun) -> Json:
        from skillpin_plugins.mcp.calling import call_tool

        return await call_tool(self._connection(exchange.remote), exchange, inputs, attempt, remote_run)

    async def _cancel(self, remote: Remote, remote_run: RemoteRun) -> None:
        await remote_run.cancel(self._connection(remote))

    async def _disconnect(self) -> None:
        connections, self._connections = self._connections, {}
        await asyncio.gather(*(connection.close() for connection in connections.values()))


def _hint_of(tool: Tool) -> dict[str, bool]:
    """Return `read_only`, if a tool says whether it changes anything."""
    hints = tool.annotations
    if hints and hints.read_only_hint is not None:
        return {"read_only": hints.read_only_hint}
    if hints and (hints.destructive_hint is not None or hints.idempotent_hint is not None):
        return {"read_only": False}  # MCP gives these two a meaning only for a tool that writes.
    return {}


class _DriftCache:
    """A skill's drift, which is worked out again only when its tool has changed."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._last: tuple[Tool | None, list[skillpin.Fault]] = (None, [])  # One value, since any thread may set it.

    def faults(self, tools: dict[str, Tool]) -> list[skillpin.Fault]:
        """Return where the skill does not fit the server's tools."""
        from skillpin_plugins.sdk.remote.drift import drift_fault, find_drift

        name = self._exchange.skill.spec["tool"]
        if name not in tools:
            guess = "".join(f', but has "{close}"' for close in get_close_matches(name, tools, n=1))
            return [drift_fault(self._exchange, f'it has no tool "{name}"{guess}', ("mcp", "tool"))]
        tool = tools[name]
        last_tool, faults = self._last
        if tool is not last_tool and tool != last_tool:
            faults = find_drift(self._exchange, tool.input_schema, tool.output_schema)
            if self._exchange.skill.spec.get("read_only") and not _hint_of(tool).get("read_only"):
                message = "it no longer says that the tool is read-only"
                faults.append(drift_fault(self._exchange, message, ("mcp", "read_only"), is_certain=False))
        self._last = (tool, faults)
        return faults
