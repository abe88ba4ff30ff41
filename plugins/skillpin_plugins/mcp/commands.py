"""The command `import mcp`."""

from contextlib import closing

import typer

from skillpin_plugins.sdk.remote.importing import Force, PackName, RemoteName, import_pack
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal


def import_mcp(
    context: typer.Context, name: RemoteName, pack: PackName = None, force: Force = False, as_json: JsonOption = False
) -> None:
    """A skill for each tool of an MCP server."""
    from skillpin_plugins.mcp.kind import McpKind

    terminal = get_terminal(context)
    with terminal.open_project() as project, closing(McpKind(project.root, project.settings)) as kind:
        import_pack(terminal, project, kind.remote(name), kind.list_skills, pack=pack, force=force)
