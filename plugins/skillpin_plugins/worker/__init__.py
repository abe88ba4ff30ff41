"""The command `worker`, which runs the tasks that plugins give it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    if wants(app, "worker"):
        from skillpin_plugins.worker import commands

        app.command(rich_help_panel="Connect")(commands.worker)


@skillpin.hookimpl
def skillpin_hookspecs() -> list[object]:
    """Add the hook `skillpin_worker_tasks`."""
    from skillpin_plugins.worker import hooks

    return [hooks]
