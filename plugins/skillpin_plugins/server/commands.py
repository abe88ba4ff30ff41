"""The command `serve`."""

import asyncio
import logging
import os
from pathlib import Path
from typing import Annotated

import typer

import skillpin
from skillpin_plugins.sdk.logs import LogFormat, LogHandler, LogOption
from skillpin_plugins.sdk.run_folders import enter_root
from skillpin_plugins.sdk.stopping import DrainOption, parse_drain
from skillpin_plugins.sdk.terminal import get_terminal

_LOOPBACK = "127.0.0.1"


def serve(
    context: typer.Context,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="Python files with skills, or pack folders. Only they are offered."),
    ] = None,
    expose: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Offer only these packs, skills, pins or flows. By default, all but std."),
    ] = None,
    http: Annotated[
        int | None,
        typer.Option(metavar="PORT", min=0, max=65535, help="Serve MCP at /mcp, A2A and the web view, not stdio."),
    ] = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs `access` or SKILLPIN_TOKEN.")
    ] = _LOOPBACK,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name by which others reach this server.")
    ] = None,
    catalog: Annotated[bool, typer.Option("--catalog", help="Offer three tools: search, describe and call.")] = False,
    wait: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Let a longer or paused MCP call return its run's id, for run_result."),
    ] = None,
    caller_approves: Annotated[bool, typer.Option("--caller-approves", help="Let callers give approvals.")] = False,
    no_web: Annotated[bool, typer.Option("--no-web", help="Leave out the web view, and its approvals.")] = False,
    locked: Annotated[bool, typer.Option("--locked", help="Offer only what the lock names, and never reload.")] = False,
    drain: DrainOption = None,
    worker: Annotated[bool, typer.Option("--worker", help="Also do the work of `skillpin worker`.")] = False,
    project: Annotated[
        str | None, typer.Option(metavar="DIR", help="Go to this folder first, for clients that cannot.")
    ] = None,
    log_format: LogOption = LogFormat.TEXT,
) -> None:
    """Offer skills and flows to agents, over MCP on stdio or, with --http, over MCP and A2A, with a web view."""
    from skillpin_plugins.server.lifecycle import Lifecycle
    from skillpin_plugins.server.options import Address, Options

    terminal = get_terminal(context)
    log = LogHandler(terminal, log_format)
    _change_folder(project)
    if http is None and (allow_host or host != _LOOPBACK):
        raise skillpin.CheckError(skillpin.Fault("usage", "--host and --allow-host are for HTTP", "Add --http PORT."))
    exposed = list(expose or ())
    options = Options(
        address=None if http is None else Address.with_token(host, http, allow_host or []),
        expose=exposed,
        catalog=catalog,
        wait=None if wait is None else _parse_wait(wait),
        caller_approves=caller_approves,
        no_web=no_web,
        drain=parse_drain(drain),
        worker=worker,
    )
    lifecycle = Lifecycle(terminal, options)
    logging.getLogger("skillpin").setLevel(logging.INFO)
    plugins: list[object] = [lifecycle]
    if log_format is LogFormat.JSON:
        plugins.append(log)
    with terminal.open_project(watch=not locked, locked=locked, packs=files or (), plugins=plugins) as opened:
        names = [name for file in files or () for name in _packs_at(opened, file)]
        if not expose:
            exposed += names
        if worker:
            enter_root(opened)
        raise typer.Exit(asyncio.run(lifecycle.run(opened)))


def _parse_wait(text: str) -> float:
    """Return the seconds of `--wait`."""
    seconds = skillpin.parse_duration(text)
    if seconds is None:
        hint = "Write it as 25s or 2m, a little below the timeout of the clients."
        raise skillpin.CheckError(skillpin.Fault("bad-duration", f'--wait "{text}" is not a length of time', hint))
    return seconds


def _packs_at(project: skillpin.Project, file: str) -> list[str]:
    """Return the names of the packs that an argument stands for. Raises `CheckError` if there are none."""
    path = Path(file).parent.resolve() / Path(file).name
    places = ((pack.name, pack.source.path) for pack in project.packs())
    names = [name for name, place in places if path.is_relative_to(place) or place.is_relative_to(path.resolve())]
    if not names:
        message = "no function here has `@skillpin.skill`" if path.exists() else "there is no such file"
        hint = "Give a Python file with skills, or a pack's folder. To offer only some flows, use --expose."
        raise skillpin.CheckError(skillpin.Fault("missing-pack", message, hint, file))
    return names


def _change_folder(folder: str | None) -> None:
    """Go to the folder that `--project` names."""
    try:
        os.chdir(os.path.expanduser(folder or "."))
    except OSError as error:
        fault = skillpin.Fault("missing-folder", f"cannot go there: {error.strerror}", "Check --project.", folder)
        raise skillpin.CheckError(fault) from None
