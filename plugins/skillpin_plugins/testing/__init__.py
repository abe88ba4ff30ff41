"""Runs the `examples` of skills and flows, with `skillpin test` and with pytest."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    if wants(app, "test"):
        from skillpin_plugins.testing import commands

        app.command(rich_help_panel="Write")(commands.test)
