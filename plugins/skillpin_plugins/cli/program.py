"""Runs a command, and turns whatever ends it into output and an exit code."""

import sys

import typer

import skillpin
from skillpin_plugins.cli.app import HELP_FLAGS, build_command
from skillpin_plugins.cli.collector import without_garbage_collection
from skillpin_plugins.cli.shutdown import limit_shutdown, reset_sigterm_in_forks
from skillpin_plugins.sdk.terminal import Terminal


def run_and_exit() -> None:
    """Run the command that `sys.argv` names, and exit."""
    arguments = sys.argv[1:]
    terminal = Terminal(as_json="--json" in arguments)
    reset_sigterm_in_forks()
    exit_code = _run(terminal, arguments or ["--help"])
    limit_shutdown(terminal, exit_code)
    sys.exit(exit_code)


def _run(terminal: Terminal, arguments: list[str]) -> int:
    """Run the command that `arguments` name, and return its exit code."""
    wants_help = any(flag in arguments for flag in HELP_FLAGS)
    try:
        # A plugin may print as it is imported.
        with terminal.stdout_to_stderr(), without_garbage_collection():
            plugins = skillpin.Plugins()
            command = build_command(plugins, arguments[0])
            if arguments[0] in command.commands and not wants_help:
                _ = skillpin.Project  # This imports the core, which costs less here than when the command does it.
        terminal.plugin_faults = plugins.faults
        if wants_help:
            terminal.show_faults(plugins.faults)
        return command(arguments, "skillpin", standalone_mode=False, obj=terminal) or 0
    except typer.TyperException as error:
        terminal.write_outcome({}, [_usage_fault(error)])
        return 2
    except skillpin.SkillpinError as error:
        run = getattr(error, "run", None)
        faults = getattr(error, "faults", None) or [skillpin.Fault("failed", str(error))]
        terminal.write_outcome(run.to_json() if run else {}, faults)
        return 2 if isinstance(error, skillpin.CheckError) else 1
    except (KeyboardInterrupt, typer.Abort):
        terminal.write_outcome({}, [skillpin.Fault("interrupted", "stopped by Ctrl-C")])
        return 130


def _usage_fault(error: typer.TyperException) -> skillpin.Fault:
    context = getattr(error, "ctx", None)
    command_path = context.command_path if context else "skillpin"
    message = error.format_message()
    hint = f"See `{command_path} --help`."
    takes_inputs = context and any("-i" in parameter.opts for parameter in context.command.params)
    if takes_inputs and "extra argument" in message and "=" in message:
        hint = f"Put -i before each input, as in `-i name=value`. {hint}"
    return skillpin.Fault("usage", message, hint)
