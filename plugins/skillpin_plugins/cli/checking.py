"""`check`."""

from typing import Annotated

import typer

from skillpin_plugins.cli.terminal import AsJson, count, terminal_of

Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH]...", help="Flows, packs, pins or folders. By default the whole project."),
]


def check(context: typer.Context, paths: Paths = None, as_json: AsJson = False) -> None:
    """Find every fault of packs and flows, without running a step."""
    terminal = terminal_of(context)
    with terminal.project() as project:
        faults = project.check(*paths or ())
        scope = (
            "" if paths else f" in {count(len(project.skills()), 'skill')} and {count(len(project.flows()), 'flow')}"
        )
    errors = sum(fault.severity == "error" for fault in faults)
    terminal.show_faults(faults)
    found = f"{count(errors, 'error')} and {count(len(faults) - errors, 'warning')}" if faults else "No faults"
    terminal.result(f"{found}{scope}.")
    terminal.finish({}, faults, 2 if errors else 0)
