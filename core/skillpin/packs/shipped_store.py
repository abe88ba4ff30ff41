"""The folder that `SKILLPIN_STORE` names: what the lock needs, to be shipped with the project's files.

Only the commands that write the lock, and `sync`, write there, so it may be read-only where the project runs. What is
used is first copied into the state folder. An unfinished run thus keeps its code when the next release replaces this
folder.
"""

import os
import secrets
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from skillpin.disk.state_folder import StateFolder
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.packs.environments import ENVIRONMENTS, unused_environments

VARIABLE = "SKILLPIN_STORE"


class ShippedStore:
    """Snapshots by their digests, and under `envs/` the environments of isolated packs. `gc` removes nothing here."""

    def __init__(self, path: Path, state_folder: StateFolder) -> None:
        self.path = path
        self._state_folder = state_folder

    @classmethod
    def find(cls, state_folder: StateFolder) -> Self | None:
        """Return the store that the variable names, if it names one."""
        name = os.environ.get(VARIABLE)
        return cls(Path(name).resolve(), state_folder) if name else None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Create the folder, and turn the disk's refusals within the block into a `CheckError`."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            message = f"cannot add to the store that {VARIABLE} names: {error.strerror or error}"
            hint = "Run this where that folder is writable and has room, as when the image is built."
            raise CheckError(Fault("unwritable", message, hint, str(self.path))) from None

    def add_environments(self, digests: Collection[str]) -> None:
        """Copy in the state folder's environments that these snapshots use. Raises `CheckError`."""
        unused = unused_environments(self._state_folder, set(digests))
        for entry in (self._state_folder.path / ENVIRONMENTS).glob("*"):
            target = self.path / ENVIRONMENTS / entry.name
            if entry not in unused and not target.exists():
                with self.writing():
                    _copy(entry, target, scratch=self.path)

    def copy_out_environments(self) -> None:
        """Give the state folder the environments that it lacks. Raises `CheckError`."""
        for entry in (self.path / ENVIRONMENTS).glob("*"):
            target = self._state_folder.path / ENVIRONMENTS / entry.name
            if not target.exists():
                with self._state_folder.writing():
                    _copy(entry, target, scratch=self._state_folder.live)


def _copy(source: Path, target: Path, *, scratch: Path) -> None:
    """Copy a folder or a file whole or not at all, by way of `scratch`. Another process may be doing the same."""
    drafts = scratch / f".draft-{secrets.token_hex(4)}"
    draft = drafts / source.name
    try:
        drafts.mkdir()
        if source.is_dir():
            shutil.copytree(source, draft, symlinks=True)
            for folder, _, _ in os.walk(draft):  # The copy of a read-only folder must be one that `gc` can remove.
                os.chmod(folder, os.stat(folder).st_mode | stat.S_IWUSR)
        else:
            shutil.copyfile(source, draft)
        target.parent.mkdir(exist_ok=True)
        draft.rename(target)
    except OSError:
        if not target.exists():
            raise
    finally:
        shutil.rmtree(drafts, ignore_errors=True)
