"""The group of commands `import`, each of which writes a pack from what a remote offers. Other plugins add them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import skillpin

if TYPE_CHECKING:
    import typer
    from typer.models import CommandInfo


@skillpin.hookimpl
def skillpin_hookspecs() -> list[object]:
    """Add the hook `skillpin_import_commands`."""
    from skillpin_plugins.importer import hooks

    return [hooks]


@skillpin.hookimpl
def skillpin_commands(app: typer.Typer, plugins: skillpin.Plugins) -> None:
    """Add the group `import`, with the subcommands that other plugins give."""
    import typer

    group = typer.Typer(help="Write a pack from what a remote offers.")
    plugins.call("skillpin_import_commands", app=group)
    group.registered_commands = _without_duplicates(group.registered_commands, plugins.faults)
    app.add_typer(group, name="import", rich_help_panel="Connect")


def _without_duplicates(commands: list[CommandInfo], faults: list[skillpin.Fault]) -> list[CommandInfo]:
    """Return one command of each name, built-in ones first, and add a fault for each other. Typer keeps the last."""
    by_name: dict[str, CommandInfo] = {}
    for command in sorted(commands, key=lambda command: not _module(command).startswith("skillpin_plugins.")):
        name = command.name or getattr(command.callback, "__name__", "").replace("_", "-")
        if name in by_name:
            message = f'{_module(command)} adds a second command "import {name}"'
            faults.append(skillpin.Fault("duplicate-command", message, "It is left out. Uninstall that plugin."))
        else:
            by_name[name] = command
    return list(by_name.values())


def _module(command: CommandInfo) -> str:
    return getattr(command.callback, "__module__", "")
