"""The command `replay`, which shows what other code does to recorded results."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    if wants(app, "replay"):
        from skillpin_plugins.replay import commands

        app.command(rich_help_panel="Versions")(commands.replay)
