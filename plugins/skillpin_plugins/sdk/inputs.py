"""Reads a run's inputs from `-i name=value` and `--inputs FILE`, and answers as people type them."""

from __future__ import annotations

import os
import sys
from functools import partial
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk.files import as_path_schema
from skillpin_plugins.sdk.syntax import load_either, load_json
from skillpin_plugins.sdk.typed_values import convert, fits

Pairs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="NAME=VALUE",
        help="An input, converted by its schema. Lists and objects as JSON; files as paths.",
    ),
]
InputsFile = Annotated[
    str | None, typer.Option("--inputs", metavar="FILE", help="Inputs as JSON or YAML; - for stdin. -i overrides them.")
]

_MAX_FILE_MB = 256
_PASS_A_PATH = "Keep large data in a file of its own, and pass its path to an input of the type `file`."
_YES_AND_NO = {"yes": True, "y": True, "no": False, "n": False}


def read_inputs(
    project: skillpin.Project, fields: skillpin.Fields, pairs: list[str] | None, file: str | None
) -> dict[str, Any]:
    """Return the inputs of the file, overridden by the `name=value` pairs. Raises `CheckError`."""
    from_pairs = _read_pairs(fields, pairs or [])
    from_file = _read_inputs_file(file) if file else {}
    return take_files(project, fields, from_file | from_pairs)


def take_files(project: skillpin.Project, fields: skillpin.Fields, inputs: dict[str, Any]) -> dict[str, Any]:
    """Return the inputs of a command with a `File` for each path, and for the JSON of each stored file."""

    def take(value: Any, place: tuple[str | int, ...]) -> Any:
        where = f'input "{".".join(map(str, place))}"'
        try:
            if isinstance(value, str):
                return project.files.from_path(os.path.expanduser(value))
            is_stored = type(value) is dict and "$file" in value
            return project.files.get(value) if is_stored else value
        except skillpin.SkillError as error:
            fault = skillpin.Fault(error.code, f"{where}: {error.message}", "Give the path of a file.")
        except (OSError, ValueError) as error:
            message = f'{where}: cannot read "{value}": {getattr(error, "strerror", error)}'
            fault = skillpin.Fault("unreadable-file", message, "Give the path of a file, from the current folder.")
        raise skillpin.CheckError(fault)

    return fields.replace_files(inputs, take) if fields.has_files else inputs


def read_answer(text: str, schema: Any) -> Any:
    """Convert a typed answer by the question's schema. "yes" and "no" are booleans, unless they fit as text."""
    word = text.strip().lower()
    if word in _YES_AND_NO and not fits(schema, text):
        return _YES_AND_NO[word]
    return convert(text, partial(fits, schema), "the answer")


def read_file_argument(name: str, *, max_mb: int = _MAX_FILE_MB, hint: str = _PASS_A_PATH) -> bytes:
    """Return the content of a file that the command line names, or of stdin for `-`.

    Raises:
        CheckError: It is too large. The fault has this `hint`.
        OSError: It cannot be read.
    """
    max_bytes = max_mb * 2**20
    if name == "-":
        content = sys.stdin.buffer.read(max_bytes + 1)
    else:
        with open(name, "rb") as file:
            content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise skillpin.CheckError(skillpin.Fault("limit", f"the file is over {max_mb} MB", hint, name))
    return content


def _read_pairs(fields: skillpin.Fields, pairs: list[str]) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    faults = []
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            faults.append(skillpin.Fault("bad-input", f'"{pair}" has no value', f"Write -i {pair}=VALUE."))
        elif name in inputs:
            hint = f'For a list write -i \'{name}=["a", "b"]\'.'
            faults.append(skillpin.Fault("bad-input", f'input "{name}" is given twice', hint))
        else:
            try:
                inputs[name] = convert(text, partial(_accepts, fields, name), f'input "{name}"')
            except skillpin.CheckError as error:
                faults += error.faults
    if faults:
        raise skillpin.CheckError(faults)
    return inputs


def _accepts(fields: skillpin.Fields, name: str, value: Any) -> bool:
    return fits(as_path_schema(fields.field(name)), value) if fields.has_files else fields.accepts(name, value)


def _read_inputs_file(name: str) -> dict[str, Any]:
    try:
        content = read_file_argument(name)
    except OSError as error:
        fault = skillpin.Fault("unreadable-file", f"cannot read the inputs: {error.strerror}", "Check the path.", name)
        raise skillpin.CheckError(fault) from None
    load = load_json if name.lower().endswith(".json") else load_either
    inputs = load(content, name)
    if inputs is None:
        return {}
    if not isinstance(inputs, dict):
        fault = skillpin.Fault("bad-input", "the inputs must be a mapping", "Write `name: value`.", name)
        raise skillpin.CheckError(fault)
    return inputs
