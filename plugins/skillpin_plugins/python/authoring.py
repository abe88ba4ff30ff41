"""Writes a skill's contract from a function's signature and docstring."""

import json
import re
import secrets
from pathlib import Path

import skillpin
from skillpin_plugins.python.contract import ResultField, fields_of, input_yaml, output_yaml
from skillpin_plugins.python.description import FunctionDescription, ParameterDescription, ResultDescription
from skillpin_plugins.python.importer import Generation, Location
from skillpin_plugins.python.loading import LoadError, LoadFailure, load_function

# A parameter's description in the Sphinx, the Google and the NumPy style. It is the last group of each.
_PARAMETER_STYLES = (
    r"^:param (?:\S+ )?{}: *(.+(?:\n +.+)*)",
    r"^( +){}(?: \(.*?\))?: *(.+(?:\n\1 +.+)*)",
    r"^{} :.*\n(.+(?:\n +.+)*)",
)
_END_OF_SUMMARY = re.compile(r"\n\s*\n|\n(?=:\w|Args:|Arguments:|Returns:|Parameters\n)")


def contract_for(folder: Path, package: str | None, file: Path, name: str) -> str:
    """Return the `description`, `inputs` and `outputs` of a function as YAML. Raises `CheckError`.

    `file` is imported as a module of the pack in `folder`, which imports itself as `package`.
    """
    function = _describe(folder, package, file, name)
    lines = []
    summary = _on_one_line(_END_OF_SUMMARY.split(function["doc"])[0])
    if summary:
        lines.append(f"description: {json.dumps(summary, ensure_ascii=False)}")
    for heading, fields in (("inputs", _inputs(function)), ("outputs", _outputs(function["result"]))):
        if fields:
            lines.append(f"{heading}:")
            lines += [f"  {field}" for field in fields]
    return "\n".join(lines) + "\n"


def _describe(folder: Path, package: str | None, file: Path, name: str) -> FunctionDescription:
    alias = f"_pack_new_{secrets.token_hex(6)}"
    generation = Generation(Location(alias, folder=str(folder), package=package, display_folder=str(folder))).install()
    try:
        function = load_function(generation.load, str(folder), file.relative_to(folder).as_posix(), name)
        return function.describe({})
    except LoadError as error:
        raise skillpin.CheckError(_load_fault(error.failure, folder, file)) from None
    finally:
        generation.unload()


def _load_fault(failure: LoadFailure, folder: Path, file: Path) -> skillpin.Fault:
    hint = failure.hint
    if failure.missing_module:
        hint = "Install it. If it is a file of yours, move both into the pack and import it with `from . import`."
    path = folder / (failure.file or file)
    return skillpin.Fault(failure.code, failure.message, hint, str(path), failure.line)


def _inputs(function: FunctionDescription) -> list[str]:
    lines = []
    for name, parameter in function["parameters"].items():
        input_name = parameter["aliases"][0] if parameter["aliases"] else name
        lines.append(input_yaml(input_name, _with_description(parameter, name, function["doc"])))
    return lines


def _outputs(result: ResultDescription) -> list[str]:
    if result["shape"] == "nothing":
        return []
    if result["shape"] == "value":
        return [output_yaml("result", ResultField(result["schema"]))]
    fields = fields_of(result["schema"]) if result["shape"] == "fields" else None
    if fields is None:
        return ["# The return annotation names no fields. List them here, as in `text: string`."]
    return [output_yaml(name, field) for name, field in fields.items()]


def _with_description(parameter: ParameterDescription, name: str, doc: str) -> ParameterDescription:
    """Add to a parameter's schema what the docstring says of it."""
    for style in _PARAMETER_STYLES:
        match = re.search(style.format(name), doc, re.MULTILINE)
        if match:
            schema = {**(parameter["schema"] or {}), "description": _on_one_line(match.groups()[-1])}
            return {**parameter, "schema": schema}
    return parameter


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
