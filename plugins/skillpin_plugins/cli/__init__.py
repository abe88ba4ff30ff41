"""The `skillpin` command, and its subcommands for checking, running and versioning.

The console script is in `main`. It runs the commands of other plugins even if this one is switched off.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin
from skillpin_plugins.sdk.commands import wants

if TYPE_CHECKING:
    import typer


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer) -> None:
    """Add this plugin's commands."""
    if wants(app, "check", "schema"):
        from skillpin_plugins.cli import checking

        app.command(rich_help_panel="Write")(checking.check)
        app.command(rich_help_panel="Write")(checking.schema)

    if wants(app, "list", "show"):
        from skillpin_plugins.cli import catalog

        app.command("list", rich_help_panel="Look")(catalog.list_skills)
        app.command(rich_help_panel="Look")(catalog.show)

    if wants(app, "run", "resume", "rerun", "answer", "cancel"):
        from skillpin_plugins.cli import running

        app.command(rich_help_panel="Run")(running.run)
        app.command(rich_help_panel="Run")(running.resume)
        app.command(rich_help_panel="Run")(running.rerun)
        # An answer may be a negative number, which looks like an option.
        app.command(rich_help_panel="Run", context_settings={"ignore_unknown_options": True})(running.answer)
        app.command(rich_help_panel="Run")(running.cancel)

    if wants(app, "runs"):
        from skillpin_plugins.cli import history

        app.command(rich_help_panel="Run")(history.runs)

    if wants(app, "lock", "sync", "diff", "upgrade", "gc"):
        from skillpin_plugins.cli import versions

        for command in (versions.lock, versions.sync, versions.diff, versions.upgrade, versions.gc):
            app.command(rich_help_panel="Versions")(command)
