"""Turns a request, or a failed run, into an ordinary pinned flow that has passed `check`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    from skillpin_plugins.planner import commands

    app.command(rich_help_panel="Write")(commands.plan)
