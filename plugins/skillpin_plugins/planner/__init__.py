"""Turns a request, or a failed run, into an ordinary pinned flow that has passed `check`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    if wants(app, "plan"):
        from skillpin_plugins.planner import commands

        app.command(rich_help_panel="Write")(commands.plan)
