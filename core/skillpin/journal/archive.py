"""Writes the file of `gc --archive`: a line of JSON for each run, in a gzip member for each `gc`.

A reader stops at the first byte that is no part of a whole member, so such junk is moved out before runs are added.
"""

import codecs
import gzip
import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from io import BufferedWriter
from pathlib import Path
from typing import BinaryIO

from skillpin.disk.state_folder import take_lock
from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.records import Run

_GZIP_START = b"\x1f\x8b\x08"
_CHUNK = 1 << 16
_MAX_JUNK = 1 << 18  # What a failed write can leave in a new file: one buffer.
# The start of a line, which tells one ending of one run from any other. An id can be used again once it is dropped.
_HEAD = re.compile(rb'\{"id":"([^"]*)".*?,"started_at":"([^"]*)","ended_at":"([^"]*)","inputs":')
_MAX_HEAD = 1 << 14
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


@dataclass
class _Contents:
    """What an archive holds: the ranges of its whole members and of all else, and the runs that were looked for."""

    members: list[range] = field(default_factory=list)
    junk: list[range] = field(default_factory=list)
    runs: set[tuple[str | None, ...]] = field(default_factory=set)


def add_to_archive(archive: Path, run_ids: list[str], read_run: Callable[[str], Run]) -> list[Fault]:
    """Add the runs that the archive lacks, and return any warnings. On return, all are safely on the disk."""
    path = archive.resolve()
    warnings = []
    try:
        with closing(take_lock(path.with_name(f".{path.name}.lock"))):  # Projects may share an archive.
            contents = _read_contents(path, set(run_ids)) if path.is_file() else _Contents()
            if contents.junk:
                warnings.append(_move_junk_out(path, contents))
            runs = map(read_run, run_ids)
            if run_ids:
                _append(path, (run for run in runs if (run.id, run.started_at, run.ended_at) not in contents.runs))
    except OSError as error:
        message = f"cannot write the archive: {error.strerror or error}"
        hint = "Make room on the disk, or name a file in a folder that you may write to. No run was dropped."
        raise CheckError(Fault("unwritable", message, hint, str(archive))) from None
    return warnings


def _append(path: Path, runs: Iterable[Run]) -> None:
    """Add the runs as one gzip member. If that fails, the file is cut back to what it was."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=6) as packed, BufferedWriter(packed) as lines:
                for run in runs:
                    for piece in _ENCODER.iterencode(run.to_json()):
                        lines.write(piece.encode())
                    lines.write(b"\n")
            _sync(file)
        _sync_folder(path.parent)
    except BaseException:
        with suppress(OSError):  # Only now, since closing the file writes what is left in its buffer.
            os.truncate(path, size)
        raise


def _read_contents(path: Path, wanted: set[str]) -> _Contents:
    """Read the whole archive, to find its members, its junk, and the runs in it that have the `wanted` ids."""
    contents = _Contents()
    size = path.stat().st_size
    start = 0
    with path.open("rb") as file:
        while start < size:
            file.seek(start)
            try:
                heads = filter(None, map(_HEAD.match, _line_starts(_decompress_member(file))))
                runs = (tuple(map(bytes.decode, head.groups())) for head in heads)
                contents.runs |= {run for run in runs if run[0] in wanted}
                end = file.tell()
                contents.members.append(range(start, end))
            except (zlib.error, EOFError, UnicodeDecodeError):
                end = _next_member(file, start + 1)
                contents.junk.append(range(start, end))
            start = end
    return contents


def _decompress_member(file: BinaryIO) -> Iterator[bytes]:
    """Yield the content of the gzip member that starts here, and leave the file at its end."""
    decompressor = zlib.decompressobj(wbits=31)
    while not decompressor.eof:
        packed = decompressor.unconsumed_tail or file.read(_CHUNK)
        content = decompressor.decompress(packed, _CHUNK)
        if not (packed or content or decompressor.eof):
            raise EOFError
        yield content
    file.seek(-len(decompressor.unused_data), os.SEEK_CUR)


def _line_starts(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the start of each line, without holding a long one."""
    unfinished = b""
    for chunk in chunks:
        *lines, rest = (unfinished + chunk).split(b"\n")
        yield from (line[:_MAX_HEAD] for line in lines)
        unfinished = rest[:_MAX_HEAD]


def _next_member(file: BinaryIO, start: int) -> int:
    """Return the next place where a member may start, or else the end of the file."""
    while True:
        file.seek(start)
        chunk = file.read(_CHUNK)
        found = chunk.find(_GZIP_START)
        if found >= 0:
            return start + found
        if len(chunk) < _CHUNK:
            return start + len(chunk)
        start += _CHUNK - len(_GZIP_START)


def _move_junk_out(path: Path, contents: _Contents) -> Fault:
    """Move what cannot be read to a file beside the archive. It may be all that is left of some runs."""
    if not contents.members and _is_another_file(path):
        hint = "Name a new file, or one that `gc --archive` wrote. No run was dropped."
        raise CheckError(Fault("not-an-archive", "this file is not an archive of runs", hint, str(path)))
    junk_file = path.with_name(f"{path.name}.unreadable-{time.time_ns()}")
    _copy_ranges(path, contents.junk, junk_file)
    readable = sum(map(len, contents.members))
    if contents.junk[0].start == readable:
        os.truncate(path, readable)
    else:
        draft = path.with_name(f".{path.name}.draft")
        _copy_ranges(path, contents.members, draft)
        draft.replace(path)
    message = f"{sum(map(len, contents.junk)):,} unreadable bytes of the archive were moved to {junk_file.name}"
    hint = "If an earlier `gc` failed or was killed, it left them and lost no run: delete that file."
    return Fault("archive-mended", message, hint, str(path), severity="warning")


def _is_another_file(path: Path) -> bool:
    """Return whether a file without a whole member is something other than the remains of a failed `gc`."""
    with path.open("rb") as file:
        start = file.read(_MAX_JUNK)
    if _GZIP_START.startswith(start[: len(_GZIP_START)]):
        return False
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return len(start) == _MAX_JUNK
    return True


def _copy_ranges(source: Path, ranges: list[range], target: Path) -> None:
    """Write these ranges of bytes to a new file, durably. If that fails, the new file is removed."""
    try:
        with source.open("rb") as reading, target.open("wb") as writing:
            shutil.copymode(source, target)
            for span in ranges:
                reading.seek(span.start)
                for start in span[::_CHUNK]:
                    writing.write(reading.read(min(_CHUNK, span.stop - start)))
            _sync(writing)
    except BaseException:
        target.unlink(missing_ok=True)
        raise


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    """Make a new name in the folder durable, on the systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
