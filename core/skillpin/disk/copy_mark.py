"""Tells whether the state folder is a copy, as after the restore of a backup.

A file in the folder holds its own inode number and the folder's. A copy has the same text under other numbers.
"""

import json
from contextlib import suppress
from pathlib import Path


def last_copied(folder: Path) -> float:
    """Return when the folder was last put in place as a copy, or 0 if it never was. Raises `OSError`.

    Call it under a lock, since it brings the file up to date.
    """
    mark = folder / "identity"
    with mark.open("ab"):  # Creates it if need be, and keeps its times otherwise.
        status = mark.stat()
    inodes = [folder.stat().st_ino, status.st_ino]
    copied = 0.0
    with suppress(ValueError, KeyError, TypeError):  # It is new, or a crash cut its write short.
        written = json.loads(mark.read_bytes())
        if written["inodes"] == inodes:
            return float(written["copied"])
        copied = status.st_ctime  # No program that copies files can keep this time.
    mark.write_bytes(json.dumps({"inodes": inodes, "copied": copied}).encode())
    return copied
