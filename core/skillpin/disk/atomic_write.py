"""Replaces several files, all or none, even if the process is killed half way.

Each new content is first written to a draft beside its file. Then an intent file lists them, and only then are the
drafts moved into place. Whoever finds an intent file completes the moves.
"""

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
def editing(state: StateFolder) -> Iterator[None]:
    """Hold the lock under which this process alone may rewrite the project's files."""
    with state.exclusively("project"):
        _finish(state)
        yield


def recover(state: StateFolder) -> None:
    """Complete a rewrite that is under way or was cut off, so that nothing reads it half done."""
    if _intent_file(state).exists():
        with state.exclusively("project"):
            _finish(state)


def rewrite(state: StateFolder, files: Mapping[Path, bytes]) -> None:
    """Give these files new contents, all or none. Call this while `editing`."""
    changed = {
        path.resolve(): content for path, content in files.items() if _hash(path) != hashlib.sha256(content).hexdigest()
    }
    intent_file = _intent_file(state)
    intent = json.dumps({str(path): _hash(path) for path in changed}).encode()
    for path, content in {**changed, intent_file: intent}.items():
        try:
            _write_draft(path, content)
        except OSError as error:
            for other in changed:
                with suppress(OSError):
                    _draft_of(other).unlink()
            hint = "Make room on the disk, or make the folder writable. Nothing was changed."
            raise CheckError(Fault("unwritable", f"cannot write: {error.strerror}", hint, str(path))) from None
    _draft_of(intent_file).replace(intent_file)
    _finish(state)


def _write_draft(path: Path, content: bytes) -> None:
    with _draft_of(path).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    with suppress(FileNotFoundError):
        shutil.copymode(path, _draft_of(path))


def _finish(state: StateFolder) -> None:
    """Move into place the drafts that the intent file lists."""
    if _intent_file(state).exists():
        with state.writing():
            for name, before in json.loads(_intent_file(state).read_bytes()).items():
                path = Path(name)
                if _draft_of(path).exists() and _hash(path) == before:  # An edit made since then is not overwritten.
                    _draft_of(path).replace(path)
                _draft_of(path).unlink(missing_ok=True)
            _intent_file(state).unlink()


def _intent_file(state: StateFolder) -> Path:
    return state.path / "rewrite.json"


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.tmp")


def _hash(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None
