"""The files that a model has been given, and that it may pass on to its tools."""

from collections.abc import Iterable
from typing import Any

import skillpin
from skillpin_plugins.prompt.messages import dumps
from skillpin_plugins.sdk.files import files_in, is_file_schema

HOW_TO_PASS_FILES = "To pass a file that you were given to a tool, give its name or, if several have that, its $file."
_MAX_LISTED = 50


class UnknownFileError(Exception):
    """A model has named a file that it was not given, or a name that several have. The message is for the model."""


class GivenFiles:
    """The files of one conversation: those of its inputs, and those that its tools have returned."""

    def __init__(self, of_inputs: Iterable[skillpin.File]) -> None:
        self._files = dict.fromkeys(of_inputs)  # A set that keeps its order.

    def add(self, files: Iterable[skillpin.File]) -> None:
        """Let the model name these files from now on."""
        self._files |= dict.fromkeys(files)

    def find(self, value: Any, path: tuple[str | int, ...]) -> skillpin.File:
        """Return the file that a model means by a name, a hash or a file's JSON. Raises `UnknownFileError`."""
        meant = value.get("$file", value) if isinstance(value, dict) else value
        found = [file for file in self._files if file == value]
        found = found or [file for file in self._files if meant in (file.name, file.sha256)]
        place = ".".join(map(str, path))
        if not found:
            names = dumps([file.name for file in self._files][:_MAX_LISTED])
            raise UnknownFileError(f"{place}: you were given no file {dumps(meant):.200}, only {names}")
        if len({file.sha256 for file in found}) > 1:
            raise UnknownFileError(f"{place}: give the $file of the one that you mean: {dumps(found[:_MAX_LISTED])}")
        return found[0]


def files_of(value: Any) -> list[skillpin.File]:
    """Return the files in inputs or outputs, each once."""
    return list(dict.fromkeys(file for _, file in files_in(value)))


def with_files_by_name(schema: Any) -> Any:
    """Return a tool's schema as a model is to follow it, with a file's name in the place of each file."""
    if is_file_schema(schema):
        return {"type": "string", "description": f"A file's name. {schema.get('description', '')}".strip()}
    if isinstance(schema, dict):
        return {key: with_files_by_name(part) for key, part in schema.items()}
    return [with_files_by_name(part) for part in schema] if isinstance(schema, list) else schema
