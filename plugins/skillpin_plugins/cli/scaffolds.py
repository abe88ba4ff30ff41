"""`init`."""

from pathlib import Path
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.cli.terminal import AsJson, shown, terminal_of

_SETTINGS = """\
# This file marks the project's root. Every key is optional; these are the defaults.
packs: [skill_packs]   # folders that are, or hold, working packs
flows: [flows]
durability: full       # full: survives power loss. normal: survives a killed process
"""
_HELLO = """\
name: hello
description: Greet someone.
inputs:
  name: {type: string, default: world}
steps:
  greet:
    uses: std/template@1.0.0
    with:
      template: Hello, {{ name }}!
      values:
        name: ${{ inputs.name }}
outputs:
  text: ${{ steps.greet.outputs.text }}
examples:
  - with: {name: Ada}
    outputs: {text: "Hello, Ada!"}
"""


def init(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="[DIR]", help="Where the project goes.")] = ".",
    as_json: AsJson = False,
) -> None:
    """Start a project with a flow that runs. Files that exist are kept."""
    terminal = terminal_of(context)
    created = write_new({Path(folder, "skillpin.yaml"): _SETTINGS, Path(folder, "flows", "hello.yaml"): _HELLO})
    terminal.result("\n".join(f"created {path}" for path in created) or "The project is already there.")
    if not as_json:
        terminal.say(f"Next{'' if folder == '.' else f', in {folder}'}: skillpin run flows/hello.yaml -i name=Ada")
    terminal.finish({"created": created})


def write_new(files: dict[Path, str]) -> list[str]:
    """Write those files that do not exist, and return their names."""
    created = []
    for path, text in files.items():
        try:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
                created.append(shown(path))
        except OSError as error:
            fault = skillpin.Fault(
                "unwritable", f"cannot write: {error.strerror}", "Choose a folder that you may write to.", str(path)
            )
            raise skillpin.CheckError(fault) from None
    return created
