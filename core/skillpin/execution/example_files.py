"""The files of an example, which it names by their paths."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skillpin.file_store.store import FileStore
from skillpin.files.file import File, copy_of_path
from skillpin.files.finding import is_reference
from skillpin.schemas.fields import Fields

SAVED_FILES = "skillpin.files"  # Beside a data set that `replay` has saved: the bytes of its files, by their hashes.


class ExampleFiles:
    """Finds the files of the examples that are written in a file of this `folder`."""

    def __init__(self, folder: Path, store: FileStore) -> None:
        self._folder = folder
        self._store = store

    def resolve(self, fields: Fields, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return inputs or mocked outputs with a `Path` or a `File` for each file."""
        return fields.replace_files(values, lambda value, _: self._resolve(value))

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._folder / value
        if isinstance(value, File) or not is_reference(value):
            return value
        saved = self._folder / SAVED_FILES / value["$file"]
        if not saved.is_file():
            return File(value, origin=self._store)
        return copy_of_path(saved, value["name"], value["media_type"], self._store.drafts)
