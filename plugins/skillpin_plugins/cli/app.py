"""Builds the `skillpin` command from the commands that plugins add."""

import os
from collections.abc import Iterator
from importlib.metadata import distribution, version
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperGroup
from typer.main import get_command, get_command_name, solve_typer_info_defaults

import skillpin
from skillpin_plugins.cli.plain_values import pass_plain_values

HELP_FLAGS = ["-h", "--help"]
_PANELS = ["Write", "Look", "Run", "Improve", "Connect", "Versions"]  # Other panels follow these.
_DISABLE_VARIABLE = "SKILLPIN_DISABLE_PLUGINS"


def build_command(plugins: skillpin.Plugins, first_argument: str = "") -> Any:
    """Return the root command. The faults of plugins' commands are added to `plugins.faults`.

    If `first_argument` names a command, only that one is built. Loading the others would slow every start.
    """
    app = _App(cls=_RootGroup, pretty_exceptions_enable=False, context_settings={"help_option_names": HELP_FLAGS})
    if not first_argument.startswith("-"):
        app.given_command = first_argument
    app.callback()(_root_options)
    plugins.call("skillpin_commands", app=app)
    plugins.faults.extend(_remove_duplicates(app))
    _keep_only(app, first_argument)
    command: Any = get_command(app)
    _hide_flag_metavars(command)
    pass_plain_values(_parameters(command))
    for added in _registrations(app):
        if added.is_built_in:
            pass_plain_values(_parameters(command.commands[added.name]))
    return command


class _App(typer.Typer):
    """The app to which plugins add their commands. `sdk.commands.wants` reads which one was given, if any."""

    given_command = ""


class _RootGroup(TyperGroup):
    """The root command. It orders the panels of the help, and explains a command whose plugin is switched off."""

    def list_commands(self, ctx: Any) -> list[str]:
        """Return the names of the commands by panel, and within a panel in the order in which they were added."""
        return sorted(self.commands, key=lambda name: _panel_rank(self.commands[name]))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Find the command that the first argument names."""
        try:
            return super().resolve_command(ctx, args)
        except typer.TyperException as error:
            hint = _switched_off_hint(args[0])
            if not hint:
                raise
            raise skillpin.CheckError(skillpin.Fault("usage", error.format_message(), hint)) from None


class _Registration(NamedTuple):
    """A command or a group that a plugin has added.

    Attributes:
        name: The word that follows `skillpin`.
        module: The module that defines it.
        info: Typer's record of it.
        registry: The list in which Typer keeps that record.
    """

    name: str
    module: str
    info: object
    registry: list[Any]

    @property
    def is_built_in(self) -> bool:
        """Whether it comes with skillpin."""
        return self.module.startswith("skillpin_plugins.")


def _registrations(app: typer.Typer) -> Iterator[_Registration]:
    """Yield the commands and groups of an app."""
    for command in app.registered_commands:
        name = command.name or get_command_name(getattr(command.callback, "__name__", ""))
        yield _Registration(name, command.callback.__module__, command, app.registered_commands)
    for group in app.registered_groups:
        assert group.typer_instance
        members = list(_registrations(group.typer_instance))
        group_name = solve_typer_info_defaults(group).name
        if group_name:
            module = members[0].module if members else "a plugin"
            yield _Registration(group_name, module, group, app.registered_groups)
        else:  # Typer puts the commands of a group without a name at the top.
            yield from members


def _keep_only(app: typer.Typer, name: str) -> None:
    """Remove every other command, if one has this name."""
    registrations = list(_registrations(app))
    if any(added.name == name for added in registrations):
        for added in registrations:
            if added.name != name:
                added.registry.remove(added.info)


def _remove_duplicates(app: typer.Typer) -> list[skillpin.Fault]:
    """Leave one command of each name, and return a fault for each other. A built-in wins, and otherwise the first."""
    faults = []
    taken = set()
    for added in sorted(_registrations(app), key=lambda added: not added.is_built_in):
        if added.name in taken:
            added.registry.remove(added.info)
            message = f'{added.module} adds a second command "{added.name}"'
            faults.append(skillpin.Fault("duplicate-command", message, "It is left out. Uninstall that plugin."))
        taken.add(added.name)
    return faults


def _switched_off_hint(command_name: str) -> str | None:
    """Say which plugin that is switched off has, or may have, a command of this name.

    Only built-in plugins are asked. Another may be switched off because it does harm when it is imported.
    """
    built_ins = distribution("skillpin").entry_points.select(group="skillpin.plugins")
    switched_off = os.environ.get(_DISABLE_VARIABLE, "").replace(",", " ").split()
    for name in switched_off:
        if name in built_ins.names and command_name in _command_names(built_ins[name].load()):
            return f'It belongs to the plugin "{name}", which is switched off. Take that out of {_DISABLE_VARIABLE}.'
    others = [name for name in switched_off if name not in built_ins.names]
    if others:
        return f"It may belong to a plugin that {_DISABLE_VARIABLE} switches off: {', '.join(others)}."
    return None


def _command_names(plugin: Any) -> set[str]:
    app = typer.Typer()
    if hasattr(plugin, "skillpin_commands"):
        plugin.skillpin_commands(app)
    return {added.name for added in _registrations(app)}


def _panel_rank(command: object) -> int:
    panel = getattr(command, "rich_help_panel", None)
    return _PANELS.index(panel) if panel in _PANELS else len(_PANELS)


def _parameters(command: Any) -> list[Any]:
    """Return a command's arguments and options, with `--help`."""
    return list(command.get_params(typer.Context(command, help_option_names=HELP_FLAGS)))


def _hide_flag_metavars(command: Any) -> None:
    """Take away the `<bool>` that Typer's help puts after a flag, as if it took a value."""
    for parameter in _parameters(command):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _hide_flag_metavars(subcommand)


def _print_version(is_given: bool) -> None:
    if is_given:
        print(f"skillpin {version('skillpin')}")
        raise typer.Exit


def _root_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Run flows of versioned skills: pip install a pack, edit a skill while it serves, pin versions per flow."""
