"""The command `eval`, which scores skills and flows on a data set."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's command."""
    if wants(app, "eval"):
        from skillpin_plugins.evals import commands

        app.command("eval", rich_help_panel="Improve")(commands.evaluate)
