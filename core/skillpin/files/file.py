"""`File`: a picture, a PDF or any other bytes with a name, as skills take and give them."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import stat
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, Protocol, Self

from skillpin import limits
from skillpin.context import current_context
from skillpin.errors import SkillError
from skillpin.files.content import CHUNK_BYTES, Content, Folder, sha256_of
from skillpin.files.names import HEAD_BYTES, media_type_of, numbered, safe_name, suffix_of
from skillpin.files.schema import KEY, file_schema

__tracebackhide__ = True

_MEDIA_TYPE = r"[\w!#$&^.+-]{1,127}/[\w!#$&^.+-]{1,127}( *;[ -~]{0,255})?"
_MAX_NAME = 1024
_in_use: list[Content] = []  # Those whose path has been handed out beyond any attempt.


class Origin(Protocol):
    """Where a stored file gets its bytes from."""

    def fetch(self, file: File) -> Content:
        """Return the bytes of a file. Raises `SkillError`."""


class File(dict[str, Any]):
    """A file that a skill takes or gives. Make one with `from_bytes`, `from_path` or `writer`.

    It cannot be changed. It is also its own JSON, `{"$file": SHA256, "name", "media_type", "size"}`, so two files are
    equal if their bytes, names and media types are. Reading one raises `SkillError` if the store has lost it.
    """

    __slots__ = ("_content", "_lock", "_origin")

    def __init__(
        self, fields: Mapping[str, Any], *, content: Content | None = None, origin: Origin | None = None
    ) -> None:
        if not content and not origin:
            raise TypeError("make a File with File.from_bytes, File.from_path or File.writer")
        super().__init__({key: fields[key] for key in (KEY, "name", "media_type", "size")})
        self._content = content
        self._origin = origin
        self._lock = threading.Lock()
        if content:
            self._join_attempt()

    @classmethod
    def from_bytes(cls, data: bytes, *, name: str, media_type: str | None = None) -> File:
        """Make a file of these bytes. The media type follows from the name or the bytes, unless it is given.

        A name that ends in `.*` gets the suffix that the bytes show, if any.
        """
        if name.endswith(".*"):
            name = name.removesuffix(".*") + suffix_of(data[:HEAD_BYTES])
        with FileWriter(name, media_type, size=len(data)) as writer:
            writer.write(data)
        return writer.file

    @classmethod
    def from_path(cls, path: Folder, *, name: str | None = None, media_type: str | None = None) -> File:
        """Make a file of what a path holds now. It is copied, so the path may then be written again, or deleted."""
        return copy_of_path(path, name, media_type)

    @classmethod
    def writer(cls, *, name: str, media_type: str | None = None, size: int | None = None) -> FileWriter:
        """Start a file that is written piece by piece. An expected `size` that is past the limit is refused at once."""
        return FileWriter(name, media_type, size=size)

    @classmethod
    def from_handle(cls, handle: Mapping[str, Any]) -> File:
        """Take over a file from another process of this machine, without copying it. The handle is trusted."""
        return File(handle, content=Content.linked(Path(handle["path"]), handle["name"], _drafts()))

    @property
    def name(self) -> str:
        """Its name, such as `report.pdf`. That is only a name, and anybody may have chosen it: see `save`."""
        name: str = self["name"]
        return name

    @property
    def media_type(self) -> str:
        """Its media type, such as `application/pdf`."""
        media_type: str = self["media_type"]
        return media_type

    @property
    def size(self) -> int:
        """Its length in bytes."""
        return int(self["size"])

    @property
    def sha256(self) -> str:
        """The SHA-256 of its bytes, in hexadecimal."""
        sha256: str = self[KEY]
        return sha256

    @property
    def path(self) -> Path:
        """A read-only path to its bytes. It lasts as long as the attempt or, outside a skill, the process."""
        content = self._fetched()
        if not self._join_attempt() and content not in _in_use:
            _in_use.append(content)
        return content.path

    def open(self) -> BinaryIO:
        """Open it for reading bytes."""
        return self._fetched().path.open("rb")

    def read_bytes(self) -> bytes:
        """Return all of its bytes."""
        return self._fetched().path.read_bytes()

    def save(self, folder: Folder) -> Path:
        """Write it into a folder, which is made if need be, and return the path. No other file is ever replaced.

        Its name is made safe, and gets a number if it is taken. If the same bytes are already there, that is the path.
        """
        source = self._fetched().path
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name in numbered(safe_name(self.name)):
            target = Path(folder, name)
            if _copy_unless_taken(source, target) or self._is_at(target):
                break
        return target

    def to_handle(self) -> dict[str, Any]:
        """Return JSON for `from_handle`, which works for as long as `path` does."""
        return {**self, "path": str(self.path)}

    def _fetched(self) -> Content:
        with self._lock:
            if not self._content:
                assert self._origin
                self._content = self._origin.fetch(self)
        if not self._content.is_intact():
            message = f'the file "{self.name}" was changed or moved through its `path`, which is only for reading'
            raise SkillError(f"{message}. Work on a copy, such as one from `save`", "changed-file", retry=False)
        return self._content

    def _join_attempt(self) -> bool:
        """Have the running attempt, if there is one, keep this file. It may reach the result as plain JSON."""
        context = current_context.get()
        return context is not None and context._backend.add_file(self)

    def _is_at(self, path: Path) -> bool:
        status = path.lstat()
        return stat.S_ISREG(status.st_mode) and status.st_size == self.size and sha256_of(path) == self.sha256

    def _refuse_change(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a File cannot be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse_change

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.sha256)

    def __repr__(self) -> str:
        return f"File(name={self.name!r}, media_type={self.media_type!r}, size={self.size})"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return File.from_handle, (self.to_handle(),)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        written = core_schema.plain_serializer_function_ser_schema(_written, when_used="json")
        return core_schema.no_info_after_validator_function(_validated, core_schema.any_schema(), serialization=written)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        return handler(schema) | file_schema()  # The handler gives what a `Field` says, such as its description.

    @classmethod
    def __get_validators__(cls) -> Iterator[Callable[[Any], File]]:
        """Validate for pydantic 1, which an isolated pack may have."""
        yield _validated


class FileWriter:
    """Makes a `File` piece by piece, in a `with` block. After the block, `file` is the result."""

    file: File

    def __init__(self, name: str, media_type: str | None, *, size: int | None, folder: Folder | None = None) -> None:
        if not isinstance(name, str) or not name or len(name) > _MAX_NAME:
            raise ValueError(f"a file's name is a text of 1 to {_MAX_NAME:,} characters")
        if media_type and not re.fullmatch(_MEDIA_TYPE, media_type, re.ASCII):
            raise ValueError("a file's media type is written like image/png")
        self._name = re.sub("[\ud800-\udfff]", "\ufffd", name)  # What Python makes of a name that is not UTF-8.
        self._media_type = media_type
        self._refuse_past_limit(size or 0)
        self._content = Content(name, folder or _drafts())
        self._stream = self._content.path.open("wb")
        self._hash = hashlib.sha256()
        self._head = b""
        self._size = 0

    def write(self, data: bytes) -> int:
        """Add bytes, and return how many. Raises `SkillError` with the code `limit` if the file grows too large."""
        self._refuse_past_limit(self._size + len(data))
        self._hash.update(data)
        self._head += data[: HEAD_BYTES - len(self._head)]
        self._size += len(data)
        return self._stream.write(data)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *rest: object) -> None:
        if error_type:
            with suppress(OSError):
                self._stream.close()
            self._content.path.unlink(missing_ok=True)
            return
        self._stream.close()
        self._content.seal()
        media_type = self._media_type or media_type_of(self._name, self._head)
        fields = {KEY: self._hash.hexdigest(), "name": self._name, "media_type": media_type, "size": self._size}
        self.file = File(fields, content=self._content)

    def _refuse_past_limit(self, size: int) -> None:
        if size > limits.FILE_BYTES:
            message = f'the file "{self._name}" is over {limits.FILE_BYTES // limits.GB} GB. Split it, or pass its path'
            raise SkillError(message, "limit", retry=False)


def copy_of_path(path: Folder, name: str | None, media_type: str | None, folder: Folder | None = None) -> File:
    """Do what `File.from_path` does, with the copy in this folder."""
    with open(path, "rb") as source:
        size = os.fstat(source.fileno()).st_size
        with FileWriter(name or Path(path).name, media_type, size=size, folder=folder) as writer:
            while chunk := source.read(CHUNK_BYTES):
                writer.write(chunk)
    return writer.file


def _drafts() -> Folder | None:
    context = current_context.get()
    return context._backend.drafts() if context else None


def _copy_unless_taken(source: Path, target: Path) -> bool:
    """Copy a file to a path at which there is nothing, not even a link. Return whether there was room."""
    try:
        copy = target.open("xb")
    except FileExistsError:
        return False
    try:
        with copy, source.open("rb") as original:
            shutil.copyfileobj(original, copy, CHUNK_BYTES)
    except BaseException:
        target.unlink(missing_ok=True)
        raise
    return True


def _validated(value: Any) -> File:
    if not isinstance(value, File):
        raise ValueError("expected a skillpin.File")
    return value


def _written(value: Any) -> Any:
    if isinstance(value, File):
        value._join_attempt()
        return dict(value)
    return value
