"""What a file's name says, and how it is made safe for a disk."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import count
from pathlib import PurePosixPath

UNKNOWN_TYPE = "application/octet-stream"

# Python's own table lacks these, or has them only in its later versions.
_TYPES = {
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".flac": "audio/flac",
    ".gz": "application/gzip",
    ".jsonl": "application/jsonl",
    ".log": "text/plain",
    ".m4a": "audio/mp4",
    ".md": "text/markdown",
    ".ogg": "audio/ogg",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".wav": "audio/wav",
    ".webp": "image/webp",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".xml": "application/xml",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}
# The formats that a model or a client can show, by how they start.
_SIGNATURES = {
    ".png": rb"\x89PNG\r\n\x1a\n",
    ".jpg": rb"\xff\xd8\xff",
    ".gif": rb"GIF8[79]a",
    ".webp": rb"RIFF....WEBP",
    ".wav": rb"RIFF....WAVE",
    ".mp3": rb"ID3[\x02-\x04]",
    ".pdf": rb"%PDF-",
}
HEAD_BYTES = 12

_FORBIDDEN = r'[\x00-\x1f\x7f-\x9f<>:"|?*\u202a-\u202e\u2066-\u2069\ud800-\udfff]'
_RESERVED = r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?"  # Devices, on Windows.
_MAX_NAME_BYTES = 240  # Most disks allow 255, which leaves room for a number.
_MAX_SUFFIX = 16


def media_type_of(name: str, head: bytes) -> str:
    """Return the media type that a name's suffix stands for or, failing that, the one that the first bytes show."""
    types = _types()
    return types.get(PurePosixPath(name).suffix.lower()) or types.get(suffix_of(head)) or UNKNOWN_TYPE


def suffix_of(head: bytes) -> str:
    """Return the suffix of the format that starts with these bytes, or "" if it is unknown."""
    return next((suffix for suffix, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), "")


@cache
def _types() -> dict[str, str]:
    from mimetypes import MimeTypes

    return MimeTypes().types_map[True] | _TYPES  # An instance has none of this machine's own entries.


def safe_name(name: str) -> str:
    """Return a name that means one plain, visible file in a folder, on any system."""
    name = re.split(r"[/\\]", name.rstrip("/\\"))[-1]
    name = re.sub(_FORBIDDEN, "_", name).strip(" ").rstrip(". ") or "file"
    if name[0] in ".-" or re.fullmatch(_RESERVED, name):
        name = f"_{name}"
    stem, suffix = _split(name)
    room = _MAX_NAME_BYTES - len(suffix.encode())
    return stem.encode()[:room].decode(errors="ignore") + suffix


def numbered(name: str) -> Iterator[str]:
    """Yield a name and then, for a clash, `report (2).pdf`, `report (3).pdf` and so on."""
    yield name
    stem, suffix = _split(name)
    for number in count(2):
        yield f"{stem} ({number}){suffix}"


def _split(name: str) -> tuple[str, str]:
    suffix = PurePosixPath(name).suffix
    return (name.removesuffix(suffix), suffix) if len(suffix) <= _MAX_SUFFIX else (name, "")
