"""The state folder, `.skillpin/`, and the file locks with which the processes that share it take turns."""

import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from skillpin.disk.copy_mark import last_copied
from skillpin.errors import CheckError
from skillpin.faults import Fault

_LOCK_TIMEOUT = 600  # Seconds.


class _Presence(NamedTuple):
    """A process's folder under `live/`, and the lock that it holds there. `copied` is as in `StateFolder`."""

    folder: Path
    lock_file: str
    lock: sqlite3.Connection
    copied: float


class StateFolder:
    """The folder that holds a project's store and journal. It is created when something is first written.

    Under `live/` it has a folder for each process that is using it. A lock there shows that the process is alive.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._presence: _Presence | None = None

    def create(self) -> None:
        """Create the folder, with its `.gitignore`, if it is missing. Raises `CheckError` if the disk refuses."""
        with self.writing():
            pass

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Create the folder, and turn the disk's refusals within the block into a `CheckError`."""
        try:
            if not (self.path / ".gitignore").exists():
                self.path.mkdir(parents=True, exist_ok=True)
                (self.path / ".gitignore").write_bytes(b"*\n")
            yield
        except OSError as error:
            hint = "Make room on the disk or make the folder writable, or set SKILLPIN_HOME to another one."
            message = f"cannot write skillpin's state: {error.strerror or error}"
            raise CheckError(Fault("unwritable", message, hint, str(self.path))) from None

    @contextmanager
    def exclusively(self, name: str) -> Iterator[None]:
        """Hold the lock of this name, which one thread of one process can have at a time."""
        with self.writing():
            lock = take_lock(self.path / f"{name}.lock")
        with closing(lock):
            yield

    @property
    def live(self) -> Path:
        """This process's own folder. Its name is the token by which others can tell that the process is alive.

        If it was removed it is created again, under the same name.
        """
        return self._ensure_presence().folder

    @property
    def copied(self) -> float:
        """When the folder was last put in place as a copy, as from a backup, or 0 if it never was."""
        return self._ensure_presence().copied

    def stay_alive(self) -> None:
        """Create this process's folder again if it was removed, so that others do not take over its runs."""
        if self._presence:
            with suppress(CheckError):
                self._ensure_presence()

    def is_own(self, token: str) -> bool:
        """Return whether the token is this object's."""
        return self._presence is not None and self._presence.folder.name == token

    def is_alive(self, token: str) -> bool:
        """Return whether the process with this token still holds its lock. This never waits."""
        uri = (self.path / "live" / token / "alive.lock").as_uri()
        try:
            with closing(sqlite3.connect(f"{uri}?mode=ro", timeout=0, uri=True)) as probe:
                probe.execute("PRAGMA user_version")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False

    def close(self) -> None:
        """Release this process's lock, and remove its folder."""
        presence = self._presence
        self._presence = None
        if presence:
            presence.lock.close()
            shutil.rmtree(presence.folder, ignore_errors=True)

    def _ensure_presence(self) -> _Presence:
        if not self._is_present():
            with self.exclusively("live"), self.writing():
                if not self._is_present():
                    self._create_presence()
        assert self._presence
        return self._presence

    def _is_present(self) -> bool:
        return self._presence is not None and os.access(self._presence.lock_file, os.F_OK)

    def _create_presence(self) -> None:
        """Create this process's folder, and remove those of the processes that have died."""
        earlier = self._presence
        folder = earlier.folder if earlier else self.path / "live" / f"{os.getpid()}-{secrets.token_hex(4)}"
        for other in folder.parent.glob("*"):
            if other != folder and not self.is_alive(other.name):
                shutil.rmtree(other, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        lock_file = folder / "alive.lock"
        copied = last_copied(self.path)
        self._presence = _Presence(folder, str(lock_file), take_lock(lock_file), copied)
        if earlier:
            earlier.lock.close()


def take_lock(path: Path) -> sqlite3.Connection:
    """Lock a file until the result is closed or the process dies. Raises `OSError`.

    It is SQLite's lock, which works on every system and between threads, and which a forked child does not inherit.
    """
    try:
        connection = sqlite3.connect(path, timeout=_LOCK_TIMEOUT, isolation_level=None, check_same_thread=False)
        try:
            connection.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
        except BaseException:
            connection.close()
            raise
    except sqlite3.OperationalError as error:
        raise OSError(str(error)) from None
    return connection
