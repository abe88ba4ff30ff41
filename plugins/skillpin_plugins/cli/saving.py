"""`--out`: writes the files among a run's outputs to a folder."""

import os
import shlex
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

import skillpin
from skillpin_plugins.sdk.files import files_in
from skillpin_plugins.sdk.terminal import Terminal, display_path

Out = Annotated[
    str | None, typer.Option("--out", metavar="DIR", help="Write the file outputs there, under their names.")
]
_MAX_SHOWN = 20


class Saved(NamedTuple):
    """The paths that were written, and the faults of the files that were not."""

    paths: list[str]
    faults: list[skillpin.Fault]


def find_folder(out: str | None) -> Path | None:
    """Return the folder as an absolute path. Raises `CheckError` if it cannot be written, before anything runs."""
    if out is None:
        return None
    folder = Path(out).expanduser().absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        message = f"{display_path(nearest)} is not a folder that you may write to"
        raise skillpin.CheckError(skillpin.Fault("unwritable", message, "Give --out another one."))
    return folder


def save_outputs(terminal: Terminal, run: skillpin.Run | None, folder: Path | None) -> Saved:
    """Write each file of a run's outputs, and say where. With no folder, say how to get them."""
    saved = Saved([], [])
    files = list(dict.fromkeys(file for _, file in files_in(run.outputs))) if run else []
    if not run or (terminal.as_json and not folder):
        return saved
    command = f"skillpin runs {shlex.quote(run.id)} --out DIR"
    if not folder:
        if files:
            terminal.message(f"Save its files with `{command}`.")
        return saved
    if not files and not run.error:
        later = f" Once it has succeeded, save them with `{command}`." if run.status in ("running", "paused") else ""
        terminal.message(f"The run has no file outputs, so nothing is saved.{later}")

    for file in files:
        try:
            saved.paths.append(str(file.save(folder)))
        except skillpin.SkillError as error:
            saved.faults.append(skillpin.Fault(error.code, error.message, f"Then try `{command}`."))
        except OSError as error:
            message = f'cannot save "{file.name}": {error.strerror}'
            saved.faults.append(skillpin.Fault("unwritable", message, f"It is still stored. Try `{command}`."))
    if not terminal.as_json:
        for path in saved.paths[:_MAX_SHOWN]:
            terminal.message(f"Saved {display_path(Path(path))}")
        if len(saved.paths) > _MAX_SHOWN:
            terminal.message(f"Saved {len(saved.paths) - _MAX_SHOWN:,} more.")
    return saved
