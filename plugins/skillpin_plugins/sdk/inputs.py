"""A run's inputs from `-i name=value` and `--inputs FILE`, and answers as people type them."""

import sys
from contextlib import nullcontext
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

_MOST_MB = 256


def read_inputs(fields: skillpin.Fields, pairs: list[str] | None, file: str | None) -> dict[str, Any]:
    given: dict[str, Any] = {}
    faults = []
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals:
            faults.append(skillpin.Fault("bad-input", f'"{pair}" has no value', f"Write -i {pair}=VALUE."))
        elif name in given:
            hint = f'For a list write -i \'{name}=["a", "b"]\'.'
            faults.append(skillpin.Fault("bad-input", f'input "{name}" is given twice', hint))
        else:
            try:
                given[name] = convert(text, partial(fields.accepts, name), f'input "{name}"')
            except skillpin.CheckError as error:
                faults += error.faults
    if faults:
        raise skillpin.CheckError(faults)
    return {**(_read_file(file) if file else {}), **given}


def read_answer(text: str, schema: Any) -> Any:
    words = {"yes": True, "y": True, "no": False, "n": False}
    if text.strip().lower() in words and not fits(schema, text):
        return words[text.strip().lower()]
    return convert(text, partial(fits, schema), "the answer")


def read_file_argument(name: str) -> bytes:
    """Of a file that the command line names, or of stdin for `-`."""
    with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
        content = file.read(_MOST_MB * 2**20 + 1)
    if len(content) > _MOST_MB * 2**20:
        hint = "Keep large data in a file of its own, and pass its path."
        raise skillpin.CheckError(skillpin.Fault("limit", f"the file is over {_MOST_MB} MB", hint, name))
    return content


def _read_file(name: str) -> dict[str, Any]:
    load = load_json if name.lower().endswith(".json") else load_either
    try:
        data = load(read_file_argument(name), name)
    except OSError as error:
        raise skillpin.CheckError(
            skillpin.Fault("unreadable-file", f"cannot read the inputs: {error.strerror}", "Check the path.", name)
        ) from None
    if not isinstance(data, dict | None):
        raise skillpin.CheckError(
            skillpin.Fault("bad-input", "the inputs must be a mapping", "Write `name: value`.", name)
        )
    return data or {}
