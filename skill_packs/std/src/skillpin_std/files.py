"""Reading, writing and finding files. Paths count from the folder where the run was started."""

import glob as globbing
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from skillpin import File, SkillError


def read_text(path: str) -> str:
    """Return the content of a UTF-8 file."""
    with _explained("read", path):
        return Path(path).expanduser().read_text(encoding="utf-8-sig")


def read_lines(path: str) -> list[str]:
    """Return the lines of a UTF-8 file, without their line ends."""
    # Not splitlines(), which also breaks at form feeds and at separators that may stand inside a line of JSON.
    text = read_text(path)
    return text.removesuffix("\n").split("\n") if text else []


def write_text(path: str, text: str) -> str:
    """Replace a file with this text, whole or not at all, and return its path."""
    with _replacing(path) as stream:
        stream.write(text.encode())
    return path


def load_file(path: str, media_type: str | None = None) -> File:
    """Return the file that is at a path now."""
    with _explained("read", path):
        return File.from_path(Path(path).expanduser(), media_type=media_type)


def save_file(file: File, folder: str | None = None, path: str | None = None) -> str:
    """Write a file into a folder or to a path, and return where it is."""
    if folder and not path:
        with _explained("write to", folder):
            return os.path.join(folder, file.save(Path(folder).expanduser()).name)
    if folder or not path:
        raise SkillError("give either `folder` or `path`", "bad-input", retry=False)
    if file.name in path and (file.name == ".." or "/" in file.name or "\\" in file.name):
        message = f'the path holds the name "{file.name}", which may lead to another folder. Give `folder` instead'
        raise SkillError(message, "FILE_ERROR", retry=False)
    with file.open() as source, _replacing(path) as stream:
        shutil.copyfileobj(source, stream)
    return path


def glob(pattern: str) -> list[str]:
    """Return the paths that match a pattern, sorted."""
    return sorted(set(globbing.glob(os.path.expanduser(pattern), recursive=True)))


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """Give a stream whose bytes replace a file after the block, whole or not at all."""
    with _explained("write", path):
        target = Path(path).expanduser().resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as stream:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists() and not target.is_file():
                raise SkillError(f"cannot write {path}: it is not a regular file", "FILE_ERROR", retry=False)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _explained(verb: str, path: str) -> Iterator[None]:
    """Turn a failure to read or write `path` into a `SkillError` that names the cause."""
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SkillError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.", "NOT_UTF8", retry=False) from None
    except FileNotFoundError:
        raise SkillError(
            f"cannot {verb} {path}: there is no such file (looked from {Path.cwd()})", "NOT_FOUND"
        ) from None
    except OSError as error:
        raise SkillError(f"cannot {verb} {path}: {error.strerror}", "FILE_ERROR") from None
