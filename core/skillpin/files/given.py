"""Makes a `File` of the other things that may be given where a schema has one."""

import base64
import binascii
from pathlib import PurePath
from typing import Any

from skillpin.files.content import Folder
from skillpin.files.file import File, FileWriter, copy_of_path
from skillpin.files.names import HEAD_BYTES, suffix_of

_UPLOAD_KEYS = {"name", "media_type", "base64"}


def as_file(value: Any, stem: str, folder: Folder | None) -> Any:
    """Return bytes, a `Path` or `{name, media_type, base64}` as a file, and anything else as it is.

    A text is never taken for a path, since it may come from anybody.

    Args:
        stem: Names bytes that have no name.
        folder: Where the file keeps its bytes.

    Raises:
        ValueError: It has one of those forms, and something is wrong with it.
        SkillError: It is too large.
    """
    if isinstance(value, bytes | bytearray):
        return _of_bytes(bytes(value), stem + suffix_of(bytes(value[:HEAD_BYTES])), None, folder)
    if isinstance(value, PurePath):
        try:
            return copy_of_path(value, None, None, folder)
        except OSError as error:
            raise ValueError(f"cannot read {value}: {error.strerror}") from None
    if isinstance(value, dict) and "base64" in value:
        return _of_upload(value, folder)
    return value


def _of_upload(upload: dict[str, Any], folder: Folder | None) -> File:
    name, media_type, text = upload.get("name"), upload.get("media_type"), upload["base64"]
    has_texts = isinstance(name, str) and isinstance(text, str) and isinstance(media_type, str | None)
    if upload.keys() - _UPLOAD_KEYS or not has_texts:
        raise ValueError("a file is sent as the texts `name`, `media_type` and `base64`, and nothing else")
    try:
        data = base64.b64decode("".join(text.split()), validate=True)
    except (binascii.Error, ValueError) as error:
        raise ValueError(f"its `base64` is not valid: {error}") from None
    return _of_bytes(data, str(name), media_type, folder)


def _of_bytes(data: bytes, name: str, media_type: str | None, folder: Folder | None) -> File:
    with FileWriter(name, media_type, size=len(data), folder=folder) as writer:
        writer.write(data)
    return writer.file
