"""The command `stubs`."""

import typer

from skillpin_plugins.sdk.terminal import JsonOption, display_path, get_terminal, pluralize


def stubs(context: typer.Context, as_json: JsonOption = False) -> None:
    """Write flows/pins.py, with which mypy and pyright check each `use`."""
    terminal = get_terminal(context)
    with terminal.open_project() as project:
        report = project.stubs()
    file, pins = display_path(report.data["file"]), report.data["pins"]
    terminal.result(f"{file} has {pluralize(len(pins), 'pin')}. Write `from pins import use`.")
    terminal.finish({"file": file, "pins": pins}, report.faults)
