"""The text of a log file, a block of whole lines at a time."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import Any

from skillpin import SkillError

from .counts import File

_BLOCK = 1 << 16
_COLOURS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# Truncating a log under a running program leaves NULs before the next line that it writes.
_HOLES = re.compile(r"^\0+", re.MULTILINE)


class _Start(io.RawIOBase):
    """The first `size` bytes of a file, so that every step sees the same lines of a log that is still growing."""

    def __init__(self, file: io.BufferedReader, size: int) -> None:
        self._file = file
        self._left = size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        read = self._file.readinto(memoryview(buffer)[: self._left])
        self._left -= read
        return read


def blocks(file: File) -> Iterator[str]:
    """Lines end in \\n, and have no colours, byte-order marks or no-break spaces. An invalid byte is U+FFFD."""
    path = file["path"]
    try:
        with open(path, "rb") as raw:
            start = io.BufferedReader(_Start(raw, file["size"]))
            data = gzip.GzipFile(fileobj=start) if path.lower().endswith(".gz") else start
            with io.TextIOWrapper(data, encoding="utf-8", errors="replace") as text:
                while block := text.read(_BLOCK):
                    yield _clean(block + text.readline(), path)
    except EOFError:
        message = f"{path} is cut short: its gzip data ends early. Copy it again, or save what is left with `zcat`."
        raise SkillError(message, "BAD_GZIP", retry=False) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        message = f"{path} is not valid gzip data ({error}). Copy it again or, if it is text, drop .gz from its name."
        raise SkillError(message, "BAD_GZIP", retry=False) from None
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: str, error: OSError) -> SkillError:
    return SkillError(f"cannot read {path}: {error.strerror}. Check the path and its permissions.", "FILE_ERROR")


def _clean(block: str, path: str) -> str:
    if "\0" in block:
        block = _HOLES.sub("", block)
        if "\0" in block and block.count("\0") + block.count("\ufffd") > len(block) / 4:
            message = (
                f"{path} is not UTF-8 text: it looks like UTF-16, an archive or other binary data. "
                "Save it as UTF-8, or unpack it. The name of a gzip file must end in .gz."
            )
            raise SkillError(message, "NOT_TEXT", retry=False)
    if "\x1b" in block:
        block = _COLOURS.sub("", block)
    # A byte-order mark may be anywhere, since files get joined with `cat`.
    return block.replace("\ufeff", "").replace("\xa0", " ")
