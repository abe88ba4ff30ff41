"""Lists the files in a folder of reports."""

import os
from pathlib import Path
from typing import TypedDict

from skillpin import SkillError

_HIDDEN = (".", "~$", "__MACOSX")


class Listed(TypedDict):
    folder: str
    names: list[str]
    gaps: list[str]


def find(folder: str) -> Listed:
    root = Path(os.path.expanduser(folder)).absolute()
    if not folder or not os.path.isdir(root):
        message = f'"{folder}" is not a folder (looked from {Path.cwd()}). Give the folder that holds the reports.'
        raise SkillError(message, "NOT_FOUND", retry=False)
    names, gaps = [], []

    def shown(path: str | Path) -> str:
        return os.fsencode(Path(path).relative_to(root).as_posix()).decode(errors="backslashreplace")

    def note(error: OSError) -> None:
        gaps.append(f"{shown(error.filename)}: not read: {error.strerror}. Check its permissions.")

    for parent, folders, files in os.walk(root, onerror=note):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
        for path in (Path(parent, name) for name in (*folders, *files) if not name.startswith(_HIDDEN)):
            if not os.path.isdir(path):
                names.append(shown(path))
            elif path.is_symlink():
                gaps.append(f"{shown(path)}: not read: it is a link to a folder. Copy its reports in.")
    return {"folder": str(root), "names": sorted(names), "gaps": sorted(gaps)}
