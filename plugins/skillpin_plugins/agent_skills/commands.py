"""The command `export`."""

from pathlib import Path
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk import completion
from skillpin_plugins.sdk.terminal import JsonOption, display_path, get_terminal, has_errors


def export(
    context: typer.Context,
    pin: Annotated[str, typer.Argument(metavar="PIN", help="pack/skill@1.2.0.", autocompletion=completion.targets)],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the agent keeps its skills.")],
    force: Annotated[bool, typer.Option("--force", help="Replace a SKILL.md that someone wrote or edited.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write a SKILL.md folder that tells an agent how to run a skill."""
    from skillpin_plugins.agent_skills import exporting
    from skillpin_plugins.sdk.descriptions import describe_skill

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        skill = project.skill(pin)
        if has_errors(skill.faults):
            raise skillpin.CheckError(skill.faults)
        path = exporting.export(skill, describe_skill(skill), root=project.root, into=folder, force=force)
    terminal.result(display_path(path))
    terminal.finish({"pin": str(skill.pin), "name": path.parent.name, "file": display_path(path)}, skill.faults)
