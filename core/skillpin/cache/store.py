"""The folder `cache/` of the state folder, with one file for each result.

A file is written under another name and then renamed, so processes share the folder without any lock. Its time of
modification is the time at which it expires, so `gc` need not open it.
"""

import hashlib
import os
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from pydantic_core import to_json

from skillpin import limits
from skillpin.disk.state_folder import StateFolder
from skillpin.records import Json
from skillpin.values import from_json

_FORMAT = 1
_DRAFT_LIFETIME = 3600  # Seconds after which a file that was never renamed is taken for that of a killed process.


class Entry(TypedDict):
    """One cached result."""

    run: str  # The id of the run that made it.
    created: float
    outputs: Json
    files: dict[str, str | None]  # The paths that its inner steps were given, each with its stamp, or None if missing.
    stored: NotRequired[list[str]]  # The hashes of the files among its outputs, which it holds in the file store.


class Swept(TypedDict):
    """How many entries `gc` has dropped and kept, and the bytes of those that it kept."""

    dropped: int
    kept: int
    bytes: int


class _File(NamedTuple):
    expires: float
    size: int
    path: Path


class CacheStore:
    """Reads and writes cached results. Every method blocks, and may raise `OSError`."""

    def __init__(self, state_folder: StateFolder) -> None:
        self._state_folder = state_folder
        self._path = state_folder.path / "cache"

    def get(self, key: str, max_age: float) -> Entry | None:
        """Return the entry with this key, unless there is none, or it is damaged or older than `max_age` seconds."""
        try:
            header, _, body = self._file(key).read_bytes().partition(b"\n")
        except FileNotFoundError:
            return None
        if header != _header(key, body):
            return None
        entry: Entry = from_json(body)
        return entry if 0 <= time.time() - entry["created"] < max_age else None

    def put(self, key: str, entry: Entry, lifetime: float) -> None:
        """Store an entry, which `gc` drops after `lifetime` seconds. Raises `CheckError` or `OSError`."""
        body = to_json(entry)
        file = self._file(key)
        draft = file.with_suffix(f".{secrets.token_hex(4)}")
        self._state_folder.create()
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_header(key, body) + b"\n" + body)
            os.utime(draft, (entry["created"], entry["created"] + lifetime))
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)

    def has(self, key: str) -> bool:
        """Return whether there is an entry with this key."""
        return self._file(key).exists()

    def sweep(self, stored_bytes: Mapping[str, int]) -> Swept:
        """Drop the entries that have expired, and then those that expire next, until the rest is within the limit.

        `stored_bytes` is what each holds in the file store, by its key. That counts as its own.
        """
        files = sorted(file._replace(size=file.size + stored_bytes.get(file.path.name, 0)) for file in self._list())
        size = sum(file.size for file in files)
        now = time.time()
        dropped = 0
        for file in files:
            if file.expires > now and size <= limits.CACHE_BYTES:
                break
            with suppress(OSError):
                file.path.unlink(missing_ok=True)
                size -= file.size
                dropped += 1
        return {"dropped": dropped, "kept": len(files) - dropped, "bytes": size}

    def _list(self) -> list[_File]:
        files = []
        for path in self._path.glob("*/*"):
            with suppress(OSError):  # Another process has dropped it.
                status = path.stat()
                expires = status.st_ctime + _DRAFT_LIFETIME if path.suffix else status.st_mtime
                files.append(_File(expires, status.st_size, path))
        return files

    def _file(self, key: str) -> Path:
        return self._path / key[:2] / key


def _header(key: str, body: bytes) -> bytes:
    """Return the first line of a file. It shows that the rest is whole, is of this format, and has this key."""
    return f"skillpin-cache {_FORMAT} {key} {hashlib.sha256(body).hexdigest()}".encode()
