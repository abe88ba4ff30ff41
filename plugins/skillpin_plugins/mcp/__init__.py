"""MCP, in both directions: the kind `mcp: {server: name, tool: name}`, `import mcp`, and the server of `serve`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.remote.settings import section, text, texts

if TYPE_CHECKING:
    import typer
    from starlette.routing import BaseRoute

    from skillpin_plugins.server import Server


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Any]:
    """Add the section `mcp`, which names the servers that skills may call."""
    about_command = "The program and its arguments, such as [mcp-server-time, --local-timezone, UTC]."
    servers = section(
        "MCP servers by name, each with a `command` or a `url`.",
        (),
        command={
            "type": ["array", "string"],
            "items": {"type": ["string", "number"], "description": about_command},
            "minItems": 1,
            "pattern": r"\S",
            "description": about_command,
        },
        env=texts("Environment variables for the command. Take a secret from yours, as ${{ env.NAME }}."),
        cwd=text("The command's folder, by a path from skillpin.yaml."),
        transport={
            "enum": ["http", "sse"],
            "description": "How `url` is spoken to. sse if it ends in /sse, or else http.",
        },
    )
    return {"mcp": servers}


@skillpin.hookimpl
def skillpin_kinds(root: Path, settings: Mapping[str, Any]) -> list[skillpin.Kind]:
    """Add the kind `mcp`."""
    from skillpin_plugins.mcp.kind import McpKind

    return [McpKind(root, settings)]


@skillpin.hookimpl(optionalhook=True)
def skillpin_routes(server: Server) -> AbstractAsyncContextManager[list[BaseRoute]]:
    """Serve MCP at /mcp."""
    from skillpin_plugins.mcp.server import McpServer

    mcp_server = McpServer(server.service, catalog=server.options.catalog)
    server.advertised["/mcp"] = "MCP"
    return mcp_server.routes()


@skillpin.hookimpl(optionalhook=True)
def skillpin_stdio(server: Server) -> Callable[[int, int], Awaitable[None]]:
    """Serve MCP on stdio."""
    from skillpin_plugins.mcp.server import McpServer

    return McpServer(server.service, catalog=server.options.catalog).serve_stdio


@skillpin.hookimpl(optionalhook=True, tryfirst=True)  # `import --help` lists it first.
def skillpin_import_commands(app: typer.Typer) -> None:
    """Add the command `import mcp`."""
    from skillpin_plugins.mcp import commands

    app.command("mcp")(commands.import_mcp)
