"""The `skillpin` command and its built-in subcommands."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    from skillpin_plugins.cli import catalogue, checking, history, running, scaffolds, versions

    panels: dict[str, tuple[Callable[..., None], ...]] = {
        "Write": (scaffolds.init, checking.check),
        "Look": (catalogue.list_, catalogue.show),
        "Run": (running.run, history.runs),
        "Versions": (versions.lock, versions.sync, versions.diff, versions.upgrade, versions.gc),
    }
    for panel, commands in panels.items():
        for command in commands:
            app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)
