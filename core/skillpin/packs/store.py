"""The store: each snapshot in a folder named by its digest."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from skillpin.errors import CheckError
from skillpin.home import Home
from skillpin.packs.snapshot import Snapshot, take_snapshot


class Store:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.path = home.path / "store"

    def put(self, snapshot: Snapshot) -> Path:
        """The snapshot's folder, written unless a faithful copy is there. An entry that was changed is replaced."""
        folder = self.path / snapshot.digest
        if self._is_faithful(folder):
            return folder
        # A process that is killed leaves its draft in its live folder, which the next one sweeps.
        draft = self.home.live / f"draft-{secrets.token_hex(4)}"
        with self.home.writing():
            write_snapshot(snapshot, draft)
            self.path.mkdir(exist_ok=True)
            with self.home.exclusively("store"):
                if not self._is_faithful(folder):
                    with suppress(FileNotFoundError):
                        folder.rename(draft.with_suffix(".spoilt"))
                    draft.rename(folder)
        for leftover in (draft, draft.with_suffix(".spoilt")):
            shutil.rmtree(leftover, ignore_errors=True)
        return folder

    @staticmethod
    def _is_faithful(folder: Path) -> bool:
        try:
            return take_snapshot(folder).digest == folder.name
        except CheckError:
            return False


def write_snapshot(snapshot: Snapshot, folder: Path) -> None:
    for parent in sorted({os.path.dirname(name) for name in snapshot.contents}):
        os.makedirs(os.path.join(folder, parent), exist_ok=True)
    for name, content in snapshot.contents.items():
        with open(path := os.path.join(folder, name), "wb") as file:
            file.write(content)
        if name in snapshot.executables:
            os.chmod(path, 0o755)
