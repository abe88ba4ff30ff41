"""The file of `gc --archive`: a line of JSON for each run, in a gzip member for each `gc`.

A reader stops at the first byte that is no part of a whole member, so such bytes are taken out before runs are added.
"""

import codecs
import gzip
import json
import os
import re
import shutil
import sqlite3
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
_MOST_JUNK = 1 << 18  # What a failed write can leave in a new file: one buffer.
# The start of a line, which tells one ending of one run from any other. An id can be used again once it is dropped.
_HEAD = re.compile(rb'\{"id":"([^"]*)".*?,"started_at":"([^"]*)","ended_at":"([^"]*)","inputs":')
_LONGEST_HEAD = 1 << 14
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


@dataclass
class _Survey:
    """What an archive holds: the ranges of its whole members and of all else, and the runs that were looked for."""

    members: list[range] = field(default_factory=list)
    junk: list[range] = field(default_factory=list)
    runs: set[tuple[str | None, ...]] = field(default_factory=set)


def add_to_archive(archive: Path, run_ids: list[str], read_run: Callable[[str], Run]) -> list[Fault]:
    """Add the runs that the archive lacks, and return any warnings. On return, all are safely on the disk."""
    path = archive.resolve()
    try:
        with closing(take_lock(path.with_name(f".{path.name}.lock"))):  # Projects may share an archive.
            survey = _survey(path, set(run_ids)) if path.is_file() else _Survey()
            warnings = [_take_out_junk(path, survey)] if survey.junk else []
            runs = map(read_run, run_ids)
            if run_ids:
                _append(path, (run for run in runs if (run.id, run.started_at, run.ended_at) not in survey.runs))
    except (OSError, sqlite3.OperationalError) as error:
        message = f"cannot write the archive: {getattr(error, 'strerror', None) or error}"
        hint = "Make room on the disk, or name a file in a folder that you may write to. No run was dropped."
        raise CheckError(Fault("unwritable", message, hint, str(archive))) from None
    return warnings


def _append(path: Path, runs: Iterable[Run]) -> None:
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


def _survey(path: Path, wanted: set[str]) -> _Survey:
    survey, start, size = _Survey(), 0, path.stat().st_size
    with path.open("rb") as file:
        while start < size:
            file.seek(start)
            try:
                heads = filter(None, map(_HEAD.match, _line_starts(_unpack_member(file))))
                runs = (tuple(map(bytes.decode, head.groups())) for head in heads)
                survey.runs |= {run for run in runs if run[0] in wanted}
                end = file.tell()
                survey.members.append(range(start, end))
            except (zlib.error, EOFError, UnicodeDecodeError):
                end = _next_member(file, start + 1)
                survey.junk.append(range(start, end))
            start = end
    return survey


def _unpack_member(file: BinaryIO) -> Iterator[bytes]:
    """Yield the content of the gzip member that starts here, and leave the file at its end."""
    unpacker = zlib.decompressobj(wbits=31)
    while not unpacker.eof:
        packed = unpacker.unconsumed_tail or file.read(_CHUNK)
        content = unpacker.decompress(packed, _CHUNK)
        if not (packed or content or unpacker.eof):
            raise EOFError
        yield content
    file.seek(-len(unpacker.unused_data), os.SEEK_CUR)


def _line_starts(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the start of each line, without holding a long one."""
    unfinished = b""
    for chunk in chunks:
        *lines, rest = (unfinished + chunk).split(b"\n")
        yield from (line[:_LONGEST_HEAD] for line in lines)
        unfinished = rest[:_LONGEST_HEAD]


def _next_member(file: BinaryIO, start: int) -> int:
    """The next place where a member may start, or else the end of the file."""
    while True:
        file.seek(start)
        chunk = file.read(_CHUNK)
        if (found := chunk.find(_GZIP_START)) >= 0:
            return start + found
        if len(chunk) < _CHUNK:
            return start + len(chunk)
        start += _CHUNK - len(_GZIP_START)


def _take_out_junk(path: Path, survey: _Survey) -> Fault:
    """Move what cannot be read to a file beside the archive. It may be all that is left of some runs."""
    if not survey.members and _is_another_file(path):
        hint = "Name a new file, or one that `gc --archive` wrote. No run was dropped."
        raise CheckError(Fault("not-an-archive", "this file is not an archive of runs", hint, str(path)))
    aside = path.with_name(f"{path.name}.unreadable-{time.time_ns()}")
    _copy_ranges(path, survey.junk, aside)
    readable = sum(map(len, survey.members))
    if survey.junk[0].start == readable:
        os.truncate(path, readable)
    else:
        draft = path.with_name(f".{path.name}.draft")
        _copy_ranges(path, survey.members, draft)
        draft.replace(path)
    message = f"{sum(map(len, survey.junk)):,} unreadable bytes of the archive were moved to {aside.name}"
    hint = "If an earlier `gc` failed or was killed, it left them and lost no run: delete that file."
    return Fault("archive-mended", message, hint, str(path), severity="warning")


def _is_another_file(path: Path) -> bool:
    """Whether a file without a whole member is something other than the remains of a failed `gc`."""
    with path.open("rb") as file:
        start = file.read(_MOST_JUNK)
    if _GZIP_START.startswith(start[: len(_GZIP_START)]):
        return False
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return len(start) == _MOST_JUNK
    return True


def _copy_ranges(source: Path, ranges: list[range], target: Path) -> None:
    try:
        with source.open("rb") as reading, target.open("wb") as writing:
            shutil.copymode(source, target)
            for each in ranges:
                reading.seek(each.start)
                for start in each[::_CHUNK]:
                    writing.write(reading.read(min(_CHUNK, each.stop - start)))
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
