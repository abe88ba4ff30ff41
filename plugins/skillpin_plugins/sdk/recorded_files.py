"""Keeps the bytes of the files in a recording's replies beside it, so that it plays back with an empty store."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import skillpin

_HASH = re.compile("[0-9a-f]{64}")


class RecordedFiles:
    """The folder `skill.files` beside the recording `skill.json`. Each file is there under its hash."""

    def __init__(self, recording: Path) -> None:
        self._folder = recording.with_suffix(".files")

    def get(self, recorded: Any) -> skillpin.File | None:
        """Return the file that a reply's JSON stands for, or None if its bytes are gone or have changed."""
        with suppress(OSError, LookupError, TypeError, ValueError):
            if _HASH.fullmatch(recorded["$file"]):
                path = self._folder / recorded["$file"]
                file = skillpin.File.from_path(path, name=recorded["name"], media_type=recorded["media_type"])
                return file if file == recorded else None
        return None

    def add(self, files: Iterable[skillpin.File]) -> None:
        """Copy files in. Raise `CheckError` if that fails."""
        with self._writing():
            for file in files:
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / ".gitattributes").write_text("* binary\n")  # Git must not change their line ends.
                shutil.copyfile(file.path, self._folder / file.sha256)

    def keep_only(self, recording: str) -> None:
        """Remove the files that the text of the recording does not name."""
        named = set(_HASH.findall(recording))
        with self._writing():
            stored = {path.name for path in self._folder.glob("*") if _HASH.fullmatch(path.name)}
            for name in stored - named:
                (self._folder / name).unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            hint = "Make the folder writable."
            fault = skillpin.Fault("unwritable", f"cannot write: {error.strerror}", hint, str(self._folder))
            raise skillpin.CheckError(fault) from None
