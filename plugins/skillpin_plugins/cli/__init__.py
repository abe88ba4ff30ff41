"""The `skillpin` command and its built-in subcommands."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    import typer

    from skillpin_plugins.cli import (
        catalogue,
        checking,
        dev,
        events,
        examples,
        exporting,
        history,
        importing,
        improving,
        planning,
        running,
        scaffolds,
        serve,
        stats,
        versions,
        worker,
    )

    panels: dict[str, tuple[Callable[..., None], ...]] = {
        "Write": (scaffolds.init, planning.plan, dev.dev, checking.check, examples.test, checking.schema),
        "Look": (catalogue.list_, catalogue.show, stats.stats),
        "Run": (running.run, running.resume, running.answer, running.cancel, history.runs, events.events),
        "Improve": (improving.feedback, improving.improve),
        "Connect": (serve.serve, worker.worker, exporting.export),
        "Versions": (versions.lock, versions.sync, versions.diff, versions.upgrade, versions.gc),
    }
    for panel, commands in panels.items():
        for command in commands:
            # An answer may be a negative number.
            settings = {"ignore_unknown_options": command is running.answer}
            app.command(command.__name__.rstrip("_"), rich_help_panel=panel, context_settings=settings)(command)
    new = typer.Typer(help="Scaffold a pack, a skill or a flow.")
    for command in (scaffolds.pack, scaffolds.skill, scaffolds.flow):
        new.command()(command)
    app.add_typer(new, name="new", rich_help_panel="Write")
    imports = typer.Typer(help="Write a pack from what a remote offers.")
    imports.command()(importing.mcp)
    imports.command()(importing.a2a)
    app.add_typer(imports, name="import", rich_help_panel="Connect")
