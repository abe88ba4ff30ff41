"""The `skillpin` command, and its subcommands for checking, running and versioning.

The console script is in `main`. It runs the commands of other plugins even if this one is switched off.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    from skillpin_plugins.cli import catalog, checking, history, running, versions

    app.command(rich_help_panel="Write")(checking.check)
    app.command(rich_help_panel="Write")(checking.schema)

    app.command("list", rich_help_panel="Look")(catalog.list_skills)
    app.command(rich_help_panel="Look")(catalog.show)

    app.command(rich_help_panel="Run")(running.run)
    app.command(rich_help_panel="Run")(running.resume)
    app.command(rich_help_panel="Run")(running.rerun)
    # An answer may be a negative number, which looks like an option.
    app.command(rich_help_panel="Run", context_settings={"ignore_unknown_options": True})(running.answer)
    app.command(rich_help_panel="Run")(running.cancel)
    app.command(rich_help_panel="Run")(history.runs)

    for command in (versions.lock, versions.sync, versions.diff, versions.upgrade, versions.gc):
        app.command(rich_help_panel="Versions")(command)
