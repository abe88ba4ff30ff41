"""Replaces several files, all or none, even if the process is killed half way."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from skillpin.disk.state_folder import StateFolder
from skillpin.errors import CheckError
from skillpin.faults import Fault


@contextmanager
def editing(home: StateFolder) -> Iterator[None]:
    """While this process alone may rewrite the project's files."""
    with home.exclusively("project"):
        _finish(home)
        yield


def recover(home: StateFolder) -> None:
    """Complete a rewrite that is under way or was cut off, so that nothing reads it half done."""
    if _intent(home).exists():
        with editing(home):
            pass


def rewrite(home: StateFolder, files: Mapping[Path, bytes]) -> None:
    """Call it while `editing`.

    Every new file is written beside its old one, and the intent recorded, before any moves.
    """
    changed = {
        path.resolve(): content for path, content in files.items() if _hash(path) != hashlib.sha256(content).hexdigest()
    }
    intent = json.dumps({str(path): _hash(path) for path in changed}).encode()
    for path, content in {**changed, _intent(home): intent}.items():
        try:
            with _draft(path).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(path, _draft(path))
        except OSError as error:
            for each in changed:
                with suppress(OSError):
                    _draft(each).unlink()
            hint = "Make room on the disk, or make the folder writable. Nothing was changed."
            raise CheckError(Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))) from None
    _draft(_intent(home)).replace(_intent(home))
    _finish(home)


def _finish(home: StateFolder) -> None:
    if _intent(home).exists():
        with home.writing():
            for name, before in json.loads(_intent(home).read_bytes()).items():
                path = Path(name)
                if _draft(path).exists() and _hash(path) == before:  # An edit made since then is not overwritten.
                    _draft(path).replace(path)
                _draft(path).unlink(missing_ok=True)
            _intent(home).unlink()


def _intent(home: StateFolder) -> Path:
    return home.path / "rewrite.json"


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.tmp")


def _hash(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None
