"""The arguments that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from skillpin_plugins.sdk import completion

Target = Annotated[
    str,
    typer.Argument(
        metavar="FLOW|PIN", help="A flow file, pack/skill@1.2.0, or tools.py:count.", autocompletion=completion.targets
    ),
]
RunId = Annotated[str, typer.Argument(metavar="ID", help="The run.", autocompletion=completion.run_ids)]
Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH]...", help="Flows, packs, pins or folders. By default the whole project."),
]
IgnoreOption = Annotated[
    list[str] | None, typer.Option("--ignore", metavar="PATH", help="A field whose differences do not count.")
]


class Format(StrEnum):
    """How a replay is reported."""

    TEXT = "text"
    GITHUB = "github"


FormatOption = Annotated[Format, typer.Option("--format", help="github: a summary for a pull request, in Markdown.")]


def packs_named_by(target: str | None) -> list[str]:
    """Return the target as a list of packs to open, if it has the form `file.py:function`."""
    return [target] if target and target.rpartition(":")[0].endswith(".py") else []


def current_pack() -> list[str]:
    """Return `["."]` if the current folder is a pack or a pack's distribution, and otherwise `[]`.

    Whoever gives a command no path in such a folder means that pack.
    """
    for pattern in ("pack.y*ml", "src/*/pack.y*ml"):
        if any(Path().glob(pattern)):
            return ["."]
    return []
