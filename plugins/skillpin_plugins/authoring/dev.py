"""The command `dev`."""

import asyncio
import logging
from typing import Annotated

import typer

from skillpin_plugins.sdk import completion
from skillpin_plugins.sdk.inputs import InputsFile, Pairs
from skillpin_plugins.sdk.logs import LogFormat, LogHandler
from skillpin_plugins.sdk.terminal import get_terminal


def dev(
    context: typer.Context,
    target: Annotated[
        str | None,
        typer.Argument(metavar="[FLOW|PIN]", help="Run this after each save.", autocompletion=completion.targets),
    ] = None,
    pairs: Pairs = None,
    inputs_file: InputsFile = None,
) -> None:
    """Watch the project. On each save: check, run the examples that it touches, and run the flow again."""
    from skillpin_plugins.authoring.session import DevSession

    terminal = get_terminal(context)
    logging.getLogger("skillpin.reload").setLevel(logging.ERROR)  # The session reports reloads itself.
    LogHandler(terminal, LogFormat.TEXT)
    session = DevSession(terminal, target=target, pairs=pairs, inputs_file=inputs_file)
    try:
        asyncio.run(session.watch())
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    except asyncio.CancelledError:  # SIGTERM.
        raise typer.Exit(143) from None
