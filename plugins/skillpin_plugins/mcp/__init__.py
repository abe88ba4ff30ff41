"""MCP, in both directions: the kind `mcp: {server: name, tool: name}`, its commands, and the server of `serve`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skillpin
from skillpin_plugins.sdk.commands import wants
from skillpin_plugins.sdk.remote.settings import SHARED, mapping, section, text, texts

if TYPE_CHECKING:
    import typer
    from starlette.routing import BaseRoute

    from skillpin_plugins.server import Server


@skillpin.hookimpl
def skillpin_sections() -> dict[str, Any]:
    """Add the section `mcp`, which names the servers that skills may call."""
    about_command = "The program and its arguments, such as [mcp-server-time, --local-timezone, UTC]."
    oauth = mapping(
        "What `skillpin login` cannot find out by itself, such as {scopes: [read]}. A client needs an `issuer`.",
        scopes={"type": "array", "items": text("A scope."), "description": "The scopes to ask for, as a list."},
        issuer=SHARED["url"],
        client_id={"type": ["string", "integer"], "description": "The id of a client that you have registered."},
        client_secret=text("Its secret. Take it from the environment, as ${{ env.NAME }}."),
        redirect_uri=text("Its redirect URI, such as http://127.0.0.1:8765/callback."),
    )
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
        oauth={
            **oauth,
            "dependentRequired": {"client_id": ["issuer"], "client_secret": ["client_id"], "redirect_uri": ["issuer"]},
        },
    )
    return {"mcp": servers}


@skillpin.hookimpl
def skillpin_kinds(root: Path, settings: Mapping[str, Any]) -> list[skillpin.Kind]:
    """Add the kind `mcp`."""
    from skillpin_plugins.mcp.kind import McpKind

    return [McpKind(root, settings)]


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add the commands `login` and `logout`."""
    if wants(app, "login", "logout"):
        from skillpin_plugins.mcp import commands

        app.command(rich_help_panel="Connect")(commands.login)
        app.command(rich_help_panel="Connect")(commands.logout)


@skillpin.hookimpl(optionalhook=True)
def skillpin_routes(server: Server) -> AbstractAsyncContextManager[list[BaseRoute]]:
    """Serve MCP at /mcp."""
    from skillpin_plugins.mcp.server import McpServer

    mcp_server = McpServer(server.service, server.options)
    server.advertised["/mcp"] = "MCP"
    return mcp_server.routes()


@skillpin.hookimpl(optionalhook=True)
def skillpin_stdio(server: Server) -> Callable[[int, int], Awaitable[None]]:
    """Serve MCP on stdio."""
    from skillpin_plugins.mcp.server import McpServer

    return McpServer(server.service, server.options).serve_stdio


@skillpin.hookimpl(optionalhook=True, tryfirst=True)  # `import --help` lists it first.
def skillpin_import_commands(app: typer.Typer) -> None:
    """Add the command `import mcp`."""
    from skillpin_plugins.mcp import commands

    app.command("mcp")(commands.import_mcp)
