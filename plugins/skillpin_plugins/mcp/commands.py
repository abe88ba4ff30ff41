"""The commands `import mcp`, `login` and `logout`."""

from __future__ import annotations

import asyncio
from contextlib import closing
from typing import TYPE_CHECKING

import typer

import skillpin
from skillpin_plugins.sdk.remote.importing import Force, PackName, RemoteName, import_pack
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal

if TYPE_CHECKING:
    from skillpin_plugins.sdk.remote.kind import Remote


def import_mcp(
    context: typer.Context, name: RemoteName, pack: PackName = None, force: Force = False, as_json: JsonOption = False
) -> None:
    """A skill for each tool of an MCP server."""
    from skillpin_plugins.mcp.kind import McpKind

    terminal = get_terminal(context)
    with terminal.open_project() as project, closing(McpKind(project.root, project.settings)) as kind:
        import_pack(terminal, project, kind.remote(name), kind.list_skills, pack=pack, force=force)


def login(context: typer.Context, name: RemoteName, as_json: JsonOption = False) -> None:
    """Sign in to an MCP server with OAuth, in a browser."""
    from skillpin_plugins.mcp import oauth

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        remote = _server_at_url(project, name)
        if oauth.has_own_credentials(remote):
            message = f"{remote} has credentials in skillpin.yaml, so a token would never be sent"
            hint = "Take out its `Authorization` header, or the user and the password in its `url`."
            raise skillpin.CheckError(skillpin.Fault("login-failed", message, hint))
        scopes = asyncio.run(oauth.sign_in(remote))
    terminal.result(f"Signed in to {remote} ({remote.origin}).")
    terminal.finish({"server": name, "scopes": scopes})


def logout(context: typer.Context, name: RemoteName, as_json: JsonOption = False) -> None:
    """Delete and revoke the tokens of an MCP server."""
    from skillpin_plugins.mcp import oauth

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        remote = _server_at_url(project, name)
        deleted, revoked = asyncio.run(oauth.sign_out(remote))
    terminal.result(f"Signed out of {remote}." if deleted else f"You were not signed in to {remote}.")
    if deleted and not revoked:
        terminal.message("The tokens are deleted here, but were not revoked. A copy would work until it expires.")
    terminal.finish({"server": name, "deleted": deleted, "revoked": revoked})


def _server_at_url(project: skillpin.Project, name: str) -> Remote:
    """Return the server of that name, or raise `CheckError` if it has no `url`."""
    from skillpin_plugins.mcp.kind import McpKind

    remote = McpKind(project.root, project.settings).remote(name)
    if not remote.url:
        hint = "A server that is a `command` takes its keys from `env`."
        raise skillpin.CheckError(skillpin.Fault("login-failed", f"{remote} has no `url` to sign in to", hint))
    return remote
