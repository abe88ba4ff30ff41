"""Writes a skill's contract from a function's signature and docstring."""

import json
import re
import secrets
from pathlib import Path
from typing import Any

import skillpin
from skillpin_plugins.python.contract import field_yaml, fields_of
from skillpin_plugins.python.importer import Generation
from skillpin_plugins.python.loading import LoadError, load_function

# A parameter's description in the Sphinx, the Google and the NumPy style.
_STYLES = (
    r"^:param (?:\S+ )?{}: *(.+(?:\n +.+)*)",
    r"^( +){}(?: \(.*?\))?: *(.+(?:\n\1 +.+)*)",
    r"^{} :.*\n(.+(?:\n +.+)*)",
)
_SECTION = re.compile(r"\n\s*\n|\n(?=:\w|Args:|Arguments:|Returns:|Parameters\n)")


def contract_for(folder: Path, package: str | None, file: Path, name: str) -> str:
    """The `description`, `inputs` and `outputs` as YAML. `file` is imported as a module of the pack in `folder`."""
    generation = Generation(f"_pack_new_{secrets.token_hex(6)}", str(folder), package, str(folder)).install()
    try:
        signature = load_function(generation.load, str(folder), file.relative_to(folder).as_posix(), name).describe({})
    except LoadError as error:
        facts = error.facts
        if facts.get("missing"):
            facts["hint"] = (
                "Install it. If it is a file of yours, move both into the pack and import it with `from . import`."
            )
        place = str(folder / facts.get("file", file))
        raise skillpin.CheckError(
            skillpin.Fault(facts["code"], facts["message"], facts["hint"], place, facts.get("line"))
        ) from None
    finally:
        generation.unload()
    doc = signature["doc"]
    inputs = [
        field_yaml(next(iter(parameter["aliases"]), key), _described(parameter, key, doc))
        for key, parameter in signature["parameters"].items()
    ]
    summary = " ".join(_SECTION.split(doc)[0].split())
    lines = [f"description: {json.dumps(summary, ensure_ascii=False)}"] if summary else []
    for side, fields in (("inputs", inputs), ("outputs", _outputs(signature["result"]))):
        lines += [f"{side}:", *(f"  {field}" for field in fields)] if fields else []
    return "\n".join(lines) + "\n"


def _outputs(result: dict[str, Any]) -> list[str]:
    fields = fields_of(result["schema"]) if result["shape"] == "fields" else None
    if fields is not None:
        return [field_yaml(key, field) for key, field in fields.items()]
    if result["shape"] == "value":
        return [field_yaml("result", result)]
    if result["shape"] == "nothing":
        return []
    return ["# The return annotation names no fields. List them here, as in `text: string`."]


def _described(parameter: dict[str, Any], name: str, doc: str) -> dict[str, Any]:
    found = next(filter(None, (re.search(style.format(name), doc, re.MULTILINE) for style in _STYLES)), None)
    return (
        {**parameter, "schema": {**(parameter["schema"] or {}), "description": " ".join(found.groups()[-1].split())}}
        if found
        else parameter
    )
