"""The command `import`, which writes a pack from what a remote offers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    import typer

    from skillpin_plugins.importer import commands

    imports = typer.Typer(help="Write a pack from what a remote offers.")
    imports.command()(commands.mcp)
    imports.command()(commands.a2a)
    app.add_typer(imports, name="import", rich_help_panel="Connect")
