"""`import`: a working pack from what a remote offers."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

import skillpin
from skillpin_plugins.sdk.terminal import JsonOption, Terminal, display_path, get_terminal, table

if TYPE_CHECKING:
    from skillpin_plugins.sdk.remote.kind import Remote
    from skillpin_plugins.sdk.remote.packs import RemoteSkill

Name = Annotated[str, typer.Argument(metavar="NAME", help="Its name in skillpin.yaml.")]
PackName = Annotated[str | None, typer.Option("--pack", metavar="PACK", help="The pack to write; NAME by default.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that were edited, too.")]


def mcp(
    context: typer.Context, name: Name, pack: PackName = None, force: Force = False, as_json: JsonOption = False
) -> None:
    """A skill for each tool of an MCP server."""
    from skillpin_plugins.mcp.kind import McpKind

    terminal = get_terminal(context)
    with terminal.open_project() as project, closing(McpKind(project.root, project.settings)) as kind:
        _import(terminal, project, kind.remote(name), kind.offers, pack, force)


def a2a(
    context: typer.Context, name: Name, pack: PackName = None, force: Force = False, as_json: JsonOption = False
) -> None:
    """A skill for each one in the card of an A2A agent."""
    from skillpin_plugins.a2a.kind import A2aKind

    terminal = get_terminal(context)
    with terminal.open_project() as project:
        kind = A2aKind(project.root, project.settings)
        _import(terminal, project, kind.remote(name), kind.offers, pack, force)


def _import(
    terminal: Terminal,
    project: skillpin.Project,
    remote: Remote,
    offers_of: Callable[[Remote], Coroutine[Any, Any, list[RemoteSkill]]],
    pack: str | None,
    force: bool,
) -> NoReturn:
    """`offers_of` raises `SkillError` if the remote does not tell."""
    from skillpin_plugins.sdk.remote.packs import write_pack

    hint = f"Look at `{remote.name}` under `{remote.kind}` in skillpin.yaml. Nothing was written."
    try:
        offers = asyncio.run(offers_of(remote))
    except skillpin.SkillError as error:
        raise skillpin.CheckError(skillpin.Fault("remote-down", project.mask(error.message), hint)) from None
    if not offers:
        raise skillpin.CheckError(skillpin.Fault("nothing-there", f"{remote} offers nothing to call", hint))
    written = write_pack(project, remote, offers, pack, force)
    skills = [{**each, "file": display_path(each["file"])} for each in written.skills]
    terminal.result(table([(each["status"], each["pin"], each["file"]) for each in skills]))
    terminal.finish({"pack": written.pack, "skills": skills}, written.faults)
