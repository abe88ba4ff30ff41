"""The commands for writing packs and flows: `init`, `new`, `dev` and `stubs`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    if wants(app, "init", "dev", "stubs", "new"):
        import typer

        from skillpin_plugins.authoring import dev, scaffolds, stubs

        app.command(rich_help_panel="Write")(scaffolds.init)
        app.command(rich_help_panel="Write")(dev.dev)
        app.command(rich_help_panel="Write")(stubs.stubs)
        new = typer.Typer(help="Scaffold a pack, a skill or a flow.")
        for command in (scaffolds.pack, scaffolds.skill, scaffolds.flow):
            new.command()(command)
        app.add_typer(new, name="new", rich_help_panel="Write")
