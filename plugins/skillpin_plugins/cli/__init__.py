"""The `skillpin` command and its built-in subcommands."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    from skillpin_plugins.cli import catalog, checking, history, running, versions

    panels: dict[str, tuple[Callable[..., None], ...]] = {
        "Write": (checking.check, checking.schema),
        "Look": (catalog.list_, catalog.show),
        "Run": (running.run, running.resume, running.answer, running.cancel, history.runs),
        "Versions": (versions.lock, versions.sync, versions.diff, versions.upgrade, versions.gc),
    }
    for panel, commands in panels.items():
        for command in commands:
            # An answer may be a negative number.
            settings = {"ignore_unknown_options": command is running.answer}
            app.command(command.__name__.rstrip("_"), rich_help_panel=panel, context_settings=settings)(command)
