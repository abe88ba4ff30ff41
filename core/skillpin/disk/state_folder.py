"""The folder `.skillpin/`, and how processes that share it keep out of each other's way."""

import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from skillpin.errors import CheckError
from skillpin.faults import Fault

_PATIENCE = 600


class _Life(NamedTuple):
    """A process's folder under `live/`, and the lock that it holds on a file there."""

    folder: Path
    file: str
    lock: sqlite3.Connection


class StateFolder:
    """Holds the store, the journal, and under `live/` a folder for each process that is using them.

    Nothing is written until something is needed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._held: _Life | None = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Around code that writes here: creates the folder, and turns the disk's refusals into a fault."""
        try:
            if not (self.path / ".gitignore").exists():
                self.path.mkdir(parents=True, exist_ok=True)
                (self.path / ".gitignore").write_bytes(b"*\n")
            yield
        except (OSError, sqlite3.OperationalError) as error:
            hint = "Make room on the disk or make the folder writable, or set SKILLPIN_HOME to another one."
            message = f"cannot write skillpin's state: {getattr(error, 'strerror', None) or error}"
            raise CheckError(Fault("unwritable", message, hint, str(self.path))) from None

    @contextmanager
    def exclusively(self, name: str) -> Iterator[None]:
        """As `writing`, while no other process or thread is in a block of the same name."""
        with self.writing():
            held = take_lock(self.path / f"{name}.lock")
        with closing(held):
            yield

    @property
    def live(self) -> Path:
        """This process's own folder. Its name is the token by which others can tell that the process is alive.

        If it was removed it is made again, under the same name.
        """
        if not self._is_held():
            with self.exclusively("live"), self.writing():
                if not self._is_held():
                    self._come_alive()
        assert self._held
        return self._held.folder

    def stay_alive(self) -> None:
        """Make this process's folder again if it was removed, so that others do not take over its runs."""
        with suppress(CheckError):
            _ = self._held and self.live

    def _is_held(self) -> bool:
        return self._held is not None and os.access(self._held.file, os.F_OK)

    def _come_alive(self) -> None:
        earlier = self._held
        folder = earlier.folder if earlier else self.path / "live" / f"{os.getpid()}-{secrets.token_hex(4)}"
        for other in folder.parent.glob("*"):
            if other != folder and not self.is_alive(other.name):
                shutil.rmtree(other, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / "alive.lock"
        self._held = _Life(folder, str(file), take_lock(file))
        if earlier:
            earlier.lock.close()

    def is_own(self, token: str) -> bool:
        return self._held is not None and self._held.folder.name == token

    def is_alive(self, token: str) -> bool:
        uri = (self.path / "live" / token / "alive.lock").as_uri()
        try:
            with closing(sqlite3.connect(f"{uri}?mode=ro", timeout=0, uri=True)) as probe:
                probe.execute("PRAGMA user_version")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False

    def close(self) -> None:
        if self._held:
            held, self._held = self._held, None
            held.lock.close()
            shutil.rmtree(held.folder, ignore_errors=True)


def take_lock(path: Path) -> sqlite3.Connection:
    """Lock a file until the connection is closed or the process dies.

    SQLite's lock works on every system and between threads, and a forked child does not inherit it.
    """
    connection = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
    except BaseException:
        connection.close()
        raise
    return connection
