"""contracts.json: the derived contracts of a pack's decorated skills, which are read from there without an import."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from skillpin.errors import CheckError
from skillpin.faults import Fault
from skillpin.pins import Pin
from skillpin.schemas.schema import nodes_of
from skillpin.yaml.fields import reachable_defs

Json = dict[str, Any]

CONTRACTS_FILE = "contracts.json"
# It tells the file from a pack's own data of the same name.
MARK = b"Written by `skillpin check --fix`"
FIX_HINT = "Run `skillpin check --fix`, and commit the file."
_FORMAT = 1
_REFERENCE = "#/$defs/"


@dataclass(frozen=True)
class DerivedContract:
    """A contract that comes from an implementation. Fields and types are written as in skill.yaml and pack.yaml.

    Attributes:
        inputs: The inputs by name.
        outputs: The outputs by name.
        types: The named types, to which fields refer by `{"$ref": "#/$defs/NAME"}`.
        docstring: The implementation's own documentation.
    """

    inputs: Json
    outputs: Json
    types: Json = field(default_factory=dict)
    docstring: str = ""


class Contracts(NamedTuple):
    """The content of the contracts file, whose path in the pack is `file`.

    `skills` is keyed by a skill's name, with its version only where the pack has several. So a bump changes nothing.
    """

    file: str
    types: Json
    skills: dict[str, Json]

    def key_of(self, pin: Pin) -> str | None:
        """Return the key of a skill's entry, if it has one."""
        return next((key for key in (f"{pin.skill}@{pin.version}", pin.skill) if key in self.skills), None)

    def contract(self, key: str) -> DerivedContract:
        """Return one entry, with the types that it uses."""
        entry = self.skills[key]
        types = reachable_defs(entry, self.types)
        return DerivedContract(entry["inputs"], entry["outputs"], types, entry.get("docstring", ""))


def read_contracts(files: Mapping[str, str], read: Callable[[str], bytes], folder: Path) -> Contracts | None:
    """Read the contracts file among a pack's `files`, if it has one. May raise `CheckError`."""
    for name in files:
        if name.endswith(CONTRACTS_FILE) and "/" not in name and MARK in (content := read(name)):
            return _parse(name, content, folder / name)
    return None


def _parse(name: str, content: bytes, path: Path) -> Contracts:
    hint = "Do not edit it. `skillpin check --fix` writes it anew."
    try:
        data = json.loads(content)
        if data["format"] != _FORMAT:
            message = f"its format is {data['format']}, and this skillpin reads only {_FORMAT}"
            raise CheckError(Fault("newer-format", message, "Upgrade skillpin.", str(path)))
        sides = [entry[side] for entry in data["skills"].values() for side in ("inputs", "outputs")]
        if all(isinstance(part, dict) for part in (data["types"], *sides)):
            return Contracts(name, data["types"], data["skills"])
    except json.JSONDecodeError as error:
        raise CheckError(
            Fault("bad-contracts", f"this is not JSON: {error.msg}", hint, str(path), error.lineno)
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise CheckError(Fault("bad-contracts", "this is not as skillpin wrote it", hint, str(path)))


def write_contracts(contracts: Mapping[str, DerivedContract]) -> bytes:
    """Return the content of a contracts file. A type that several skills use stands in it once."""
    types: Json = {}
    skills: dict[str, Json] = {}
    for key in sorted(contracts):
        contract = contracts[key]
        names = _share_types(contract.types, types)
        skills[key] = {
            "inputs": _renamed_fields(contract.inputs, names),
            "outputs": _renamed_fields(contract.outputs, names),
        }
        if contract.docstring:
            skills[key]["docstring"] = contract.docstring
    data = {
        "$comment": f"{MARK.decode()}. Commit it, and do not edit it.",
        "format": _FORMAT,
        "types": dict(sorted(types.items())),
        "skills": skills,
    }
    return (json.dumps(data, indent=2, ensure_ascii=False) + "\n").encode()


def _share_types(own: Json, shared: Json) -> dict[str, str]:
    """Add a skill's types to the pack's, and return the name that each has there. Another `Item` becomes `Item2`."""
    names = {name: name for name in own}
    numbers = {name: count(2) for name in own}
    while True:
        renamed = {name: _renamed(schema, names) for name, schema in own.items()}
        clash = next((name for name in own if shared.get(names[name], renamed[name]) != renamed[name]), None)
        if not clash:
            shared |= {names[name]: schema for name, schema in renamed.items()}
            return names
        candidates = (f"{clash}{number}" for number in numbers[clash])
        names[clash] = next(name for name in candidates if name not in names.values())


def _renamed_fields(fields: Json, names: Mapping[str, str]) -> Json:
    return {name: _renamed(schema, names) for name, schema in fields.items()}


def _renamed(schema: Any, names: Mapping[str, str]) -> Any:
    """Return a copy whose references use the new names."""
    copy = json.loads(json.dumps(schema))  # Unlike a deep copy, it has no part twice.
    for node in nodes_of(copy):
        name = unquote(str(node.get("$ref", "")).removeprefix(_REFERENCE))
        if name in names:
            node["$ref"] = _REFERENCE + quote(names[name])
    return copy
