"""What the subcommands of `import` share: their arguments, and writing the pack and reporting on it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

import skillpin
from skillpin_plugins.sdk.terminal import Terminal, display_path, table

if TYPE_CHECKING:
    from skillpin_plugins.sdk.remote.kind import Remote
    from skillpin_plugins.sdk.remote.pack_files import WrittenPack
    from skillpin_plugins.sdk.remote.packs import RemoteSkill

RemoteName = Annotated[str, typer.Argument(metavar="NAME", help="Its name in skillpin.yaml.")]
PackName = Annotated[str | None, typer.Option("--pack", metavar="PACK", help="The pack to write; NAME by default.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that were edited, too.")]


def import_pack(
    terminal: Terminal,
    project: skillpin.Project,
    remote: Remote,
    list_skills: Callable[[Remote], Coroutine[Any, Any, list[RemoteSkill]]],
    *,
    pack: str | None,
    force: bool,
) -> NoReturn:
    """Write a pack with the skills of a remote, show what was written, and end the command.

    `list_skills` raises `SkillError` if the remote does not answer.
    """
    from skillpin_plugins.sdk.remote.packs import write_pack

    hint = f"Look at `{remote.name}` under `{remote.kind}` in skillpin.yaml. Nothing was written."
    try:
        remote_skills = asyncio.run(list_skills(remote))
    except skillpin.SkillError as error:
        raise skillpin.CheckError(skillpin.Fault("remote-down", project.mask(error.message), hint)) from None
    if not remote_skills:
        raise skillpin.CheckError(skillpin.Fault("nothing-there", f"{remote} offers nothing to call", hint))
    report(terminal, write_pack(project, remote, remote_skills, pack, force=force))


def report(terminal: Terminal, written: WrittenPack, **more: Any) -> NoReturn:
    """Show what was written, and end the command. `more` are further fields of the JSON document."""
    for skill in written.skills:
        skill["file"] = display_path(skill["file"])
    terminal.result(table([(skill["status"], skill["pin"], skill["file"]) for skill in written.skills]))
    terminal.finish({"pack": written.pack, "skills": written.skills, **more}, written.faults)
