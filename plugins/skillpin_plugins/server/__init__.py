"""What every protocol of `skillpin serve` shares: what is on offer, how it is called, and who may."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    from skillpin_plugins.server import commands

    app.command(rich_help_panel="Connect")(commands.serve)
