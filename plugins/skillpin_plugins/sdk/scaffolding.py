"""Writes new files into a project, and points editors at their schemas."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import skillpin
from skillpin_plugins.sdk.terminal import display_path

_FileKind = Literal["flow", "skill", "pack", "project"]
_KINDS: dict[str, _FileKind] = {"skillpin.yaml": "project", "pack.yaml": "pack", "skill.yaml": "skill"}


def scaffold(project: skillpin.Project, files: Mapping[Path, str | Path], *, force: bool = False) -> list[str]:
    """Write files, and return their paths for display.

    Each YAML file gets a first line that points editors at its schema, which is written to `.schemas/`.

    Args:
        project: The project that gives the schemas.
        files: For each new file, its text or a file to copy.
        force: Replace files that exist. Otherwise nothing is written if one does.

    Raises:
        CheckError: A file exists, or cannot be written.
    """
    existing = [path for path in files if path.exists()]
    if existing and not force:
        message = f"{display_path(existing[0])} is already there"
        raise skillpin.CheckError(skillpin.Fault("exists", message, "Choose another name. Nothing was written."))

    to_write = dict(files)
    for path, content in files.items():
        if path.suffix in (".yaml", ".yml"):
            kind = _KINDS.get(path.name, "flow")
            schema_path = project.root / ".schemas" / f"skillpin-{kind}.json"
            link = Path(os.path.relpath(schema_path, path.parent)).as_posix()
            to_write[schema_path] = json.dumps(project.schema(kind), indent=2) + "\n"
            to_write[path] = f"# yaml-language-server: $schema={link}\n{content}"
    for path, content in to_write.items():
        _write(path, content)
    return [display_path(path) for path in files]


def make_folder(path: Path) -> None:
    """Make a folder and those above it. Raises `CheckError`."""
    with _writing(path):
        path.mkdir(parents=True, exist_ok=True)


def _write(path: Path, content: str | Path) -> None:
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copy(content, path)
        else:
            path.write_text(content, encoding="utf-8")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into a fault of the path."""
    try:
        yield
    except OSError as error:
        hint = "Choose a folder that you may write to."
        fault = skillpin.Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))
        raise skillpin.CheckError(fault) from None
