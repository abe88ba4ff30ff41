"""What a plugin implements to store files elsewhere."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class StoredObject(NamedTuple):
    """One entry of a `FileStorage`: its key, its length in bytes, and when it was put, in seconds since 1970."""

    key: str
    size: int
    time: float


class FileStorage(ABC):
    """Keeps bytes under keys such as `content/3f/3f9a…`. A key is ASCII, and `/` separates its parts.

    - Any thread may call any method. They block, and raise `OSError` if they fail.
    - Once a `put` or a `delete` has returned, every process sees its effect, in listings too.
    - `str()` of it names the place, for messages. It holds no secret.
    """

    @abstractmethod
    def put(self, key: str, source: Path | None) -> None:
        """Durably store a file's bytes, or none, in place of any under this key. Nobody ever sees a part of them."""

    @abstractmethod
    def get(self, key: str, target: Path) -> None:
        """Write the bytes to a new file. Raise `FileNotFoundError` if there is no such key."""

    @abstractmethod
    def size(self, key: str) -> int | None:
        """Return the length of the bytes, or None if there is no such key."""

    @abstractmethod
    def list(self, folder: str) -> Iterator[StoredObject]:
        """Yield the entries whose keys start with `folder` and a `/`, in any order."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete an entry, if it is there."""
