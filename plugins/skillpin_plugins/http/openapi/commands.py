"""The command `import openapi`."""

from pathlib import Path
from typing import Annotated

import typer

from skillpin_plugins.sdk.remote.importing import Force, report
from skillpin_plugins.sdk.terminal import JsonOption, get_terminal

File = Annotated[Path, typer.Argument(metavar="FILE", help="An OpenAPI 3.0 or 3.1 description, in JSON or YAML.")]
Pack = Annotated[str, typer.Option("--pack", metavar="NAME", help="The pack to write, and the service that it calls.")]
Tags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="TAG", help="Only operations with this tag. May be repeated.")
]
Server = Annotated[
    str | None, typer.Option("--server", metavar="URL", help="Only operations of this server, where they differ.")
]


def import_openapi(
    context: typer.Context,
    file: File,
    pack: Pack,
    tags: Tags = None,
    server: Server = None,
    force: Force = False,
    as_json: JsonOption = False,
) -> None:
    """A skill for each operation of an OpenAPI description."""
    from skillpin_plugins.http.openapi.importing import import_description

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        imported = import_description(project, file, pack, tags=tags or (), server=server, force=force)
        report(terminal, imported.written, left_out=imported.left_out, settings=imported.settings)
