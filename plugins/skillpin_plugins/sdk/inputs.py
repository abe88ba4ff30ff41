"""Reads a run's inputs from `-i name=value` and `--inputs FILE`, and answers as people type them."""

from __future__ import annotations

import sys
from functools import partial
from typing import Annotated, Any

import typer

import skillpin
from skillpin_plugins.sdk.syntax import load_either, load_json
from skillpin_plugins.sdk.typed_values import convert, fits

Pairs = Annotated[
    list[str] | None,
    typer.Option(
        "--input", "-i", metavar="NAME=VALUE", help="An input, converted by its schema. Lists and objects as JSON."
    ),
]
InputsFile = Annotated[
    str | None, typer.Option("--inputs", metavar="FILE", help="Inputs as JSON or YAML; - for stdin. -i overrides them.")
]

_MAX_FILE_MB = 256
_PASS_A_PATH = "Keep large data in a file of its own, and pass its path."
_YES_AND_NO = {"yes": True, "y": True, "no": False, "n": False}


def read_inputs(fields: skillpin.Fields, pairs: list[str] | None, file: str | None) -> dict[str, Any]:
    """Return the inputs of the file, overridden by the `name=value` pairs. Raises `CheckError`."""
    from_pairs = _read_pairs(fields, pairs or [])
    from_file = _read_inputs_file(file) if file else {}
    return from_file | from_pairs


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
                inputs[name] = convert(text, partial(fields.accepts, name), f'input "{name}"')
            except skillpin.CheckError as error:
                faults += error.faults
    if faults:
        raise skillpin.CheckError(faults)
    return inputs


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
