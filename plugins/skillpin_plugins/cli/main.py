"""Starts the command, and turns whatever ends it into output and an exit code."""

import sys
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.cli.shutdown import exit_soon, let_forks_be_terminated
from skillpin_plugins.sdk.terminal import Terminal

_HELP_FLAGS = ["-h", "--help"]


def main() -> None:
    arguments = sys.argv[1:]
    terminal = Terminal(as_json="--json" in arguments)
    let_forks_be_terminated()
    code = _run(terminal, arguments)
    exit_soon(terminal, code)
    sys.exit(code)


def _run(terminal: Terminal, arguments: list[str]) -> int:
    """Run the command that `arguments` name, and return its exit code."""
    try:
        command = typer.main.get_command(_app(terminal))
        _show_flags_plainly(command)
        return command(arguments or ["--help"], "skillpin", standalone_mode=False, obj=terminal) or 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path if context else 'skillpin'} --help`."
        terminal.write_outcome({}, [skillpin.Fault("usage", error.format_message(), hint)])
        return 2
    except skillpin.SkillpinError as error:
        run = getattr(error, "run", None)
        faults = getattr(error, "faults", None) or [skillpin.Fault("failed", str(error))]
        terminal.write_outcome(run.to_json() if run else {}, faults)
        return 2 if isinstance(error, skillpin.CheckError) else 1
    except (KeyboardInterrupt, typer.Abort):
        terminal.write_outcome({}, [skillpin.Fault("interrupted", "stopped by Ctrl-C")])
        return 130


def _app(terminal: Terminal) -> typer.Typer:
    app = typer.Typer(pretty_exceptions_enable=False, context_settings={"help_option_names": _HELP_FLAGS})

    @app.callback()
    def options(
        version: Annotated[
            bool, typer.Option("--version", help="Show the version.", callback=_version, is_eager=True)
        ] = False,
    ) -> None:
        """Run flows of versioned skills: pip install a pack, edit a skill while it serves, pin versions per flow."""

    with terminal.stdout_to_stderr():
        plugins = skillpin.Plugins()
        plugins.call("skillpin_commands", app=app)
    terminal.plugin_faults = plugins.faults
    names = [
        command.name or getattr(command.callback, "__name__", "").replace("_", "-")
        for command in app.registered_commands
    ]
    for index in reversed([index for index, name in enumerate(names) if name in names[:index]]):
        message = f'{app.registered_commands.pop(index).callback.__module__} adds a second command "{names[index]}"'
        plugins.faults.append(skillpin.Fault("duplicate-command", message, "It is left out. Uninstall that plugin."))
    if not sys.argv[1:] or set(_HELP_FLAGS) & set(sys.argv):
        terminal.show_faults(plugins.faults)
    return app


def _show_flags_plainly(command: Any) -> None:
    """Take away the `<bool>` that Typer's help puts after a flag, as if it took a value."""
    for parameter in command.get_params(typer.Context(command, help_option_names=_HELP_FLAGS)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for below in getattr(command, "commands", {}).values():
        _show_flags_plainly(below)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"skillpin {version('skillpin')}")
        raise typer.Exit
