"""Writes pins.py, which tells type checkers the pins of a project and their contracts."""

import hashlib
import json
import keyword
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillpin.disk.atomic_write import editing, rewrite
from skillpin.errors import CheckError
from skillpin.faults import Fault, has_errors
from skillpin.files.schema import is_file_schema
from skillpin.packs.flow_files import STUBS_FILE, STUBS_MARK
from skillpin.packs.pack import Skill
from skillpin.pins import Pin
from skillpin.schemas.schema import Schema
from skillpin.workspace.workspace import Workspace

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# What an input may be besides text, since it is turned into that on its way.
_FORMATS = {"date": "datetime.date", "date-time": "datetime.datetime", "path": "pathlib.Path", "uuid": "uuid.UUID"}
_MAX_DEPTH = 8  # Of a type that holds itself, too.
_HEAD = '''\
"""The pins of this project, for type checkers. Write `from pins import use`."""

# {mark}. Do not edit it.
# Contracts: {fingerprint}
# ruff: noqa
# fmt: off

import datetime
import pathlib
import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Protocol, TypedDict, Unpack, overload

from skillpin import File

'''
_TAIL = """\
    def use(pin: Any, /, **options: Any) -> Any: ...
else:
    from skillpin import use as use
"""


def stubs_file(workspace: Workspace) -> Path:
    """Return where the stubs belong: in the project's first folder of flows."""
    folders = (path for path in workspace.settings.flows if not os.path.isfile(path))
    return next(folders, workspace.root / "flows") / STUBS_FILE


def write_stubs(workspace: Workspace) -> tuple[Path, list[str]]:
    """Write the stubs, unless they are up to date. Return their file and their pins. Raises `CheckError`."""
    path, skills = stubs_file(workspace), _skills(workspace)
    if path.exists() and _written(path) is None:
        hint = "Rename that file, or delete it."
        raise CheckError(Fault("exists", "this file is not one that `skillpin stubs` wrote", hint, str(path)))
    fingerprint, text = _render(skills)
    if fingerprint not in (_written(path) or ""):
        with suppress(OSError):  # Writing the file then says why.
            path.parent.mkdir(parents=True, exist_ok=True)
        with editing(workspace.store.state_folder):
            rewrite(workspace.store.state_folder, {path: text.encode()})
    return path, [str(skill.pin) for skill in skills]


def staleness(workspace: Workspace) -> Iterator[Fault]:
    """Yield a warning if the project has stubs, and they are not those of today's pins."""
    path = stubs_file(workspace)
    written = _written(path)
    if written is not None and _render(_skills(workspace))[0] not in written:
        message = "the pins or their contracts have changed since this was written"
        yield Fault("stale-stubs", message, "Run `skillpin stubs`.", str(path), severity="warning")


def has_stubs(workspace: Workspace) -> bool:
    """Return whether `skillpin stubs` has been run in this project."""
    return _written(stubs_file(workspace)) is not None


def _written(path: Path) -> str | None:
    with suppress(OSError):
        text = path.read_text(encoding="utf-8", errors="replace")
        return text if STUBS_MARK in text else None
    return None


def _skills(workspace: Workspace) -> list[Skill]:
    """Return, for each pin that can be used, the skill that it would run."""
    compiler = workspace.compiler(load=False)
    pins: dict[Pin, None] = dict.fromkeys(skill.pin for skill in workspace.registry.skills())
    skills = (compiler.resolve(str(pin), Fault) for pin in pins)
    return [skill for skill in skills if skill and not has_errors(skill.faults)]


def _render(skills: list[Skill]) -> tuple[str, str]:
    """Return a hash of what the stubs say, which outlasts a formatter, and their text."""
    types = _Types()
    overloads = ["if TYPE_CHECKING:\n    from skillpin import UseOptions\n\n"]
    for skill in skills:
        caller = types.caller(skill)
        signature = f"def use(pin: Literal[{_quoted(str(skill.pin))}], /, **options: Unpack[UseOptions]) -> {caller}"
        overloads.append(f"    @overload\n    {signature}: ...\n")
    if len(skills) < 2:  # An overload may not stand alone.
        overloads += ["    @overload\n    def use(pin: None, /) -> None: ...\n"] * (2 - len(skills))
    body = "\n".join([*types.definitions, "".join(overloads) + _TAIL])
    fingerprint = hashlib.sha256(body.encode(errors="backslashreplace")).hexdigest()[:16]
    return fingerprint, _HEAD.format(mark=STUBS_MARK, fingerprint=fingerprint) + body


class _Types:
    """Turns schemas into Python types, and collects the `definitions` that those need."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: set[str] = set()
        self._by_fields: dict[str, str] = {}
        self._enclosing: set[int] = set()

    def caller(self, skill: Skill) -> str:
        """Define the type of what `use` returns for a skill, and return its name."""
        name = self._new_name(_camel_case(skill.pin.name) + "_" + re.sub(r"\W", "_", skill.pin.version))
        outputs = self._record(skill.outputs.filled, f"{name}_Outputs", depth=0, is_shared=False)
        inputs = Schema.of(skill.inputs.schema)
        if all(field.isidentifier() and not keyword.iskeyword(field) for field in skill.inputs.names):
            parameters = [
                f"{field}: {self._input(inputs.part(field), f'{name}_{_camel_case(field)}')}"
                + ("" if field in skill.inputs.required else " = ...")
                for field in skill.inputs.names
            ]
            written = ", ".join(["__self", "/", "*", *parameters] if parameters else ["self"])
        else:
            written = f"self, /, **inputs: Unpack[{self._record(inputs, f'{name}_Inputs', depth=0)}]"
        docstring = _quoted(skill.description or str(skill.pin))
        method = f"    async def __call__({written}) -> {outputs}:\n        {docstring}\n        ...\n"
        self.definitions.append(f"class {name}(Protocol):\n{method}")
        return name

    def _input(self, schema: Schema, name: str) -> str:
        """Return the type of a parameter, which admits more than the JSON that its value becomes."""
        types = []
        for branch in schema.branches():
            exact = self._branch(branch, name, depth=1)
            if exact.startswith("list[") and not re.search(r"\b(str|Any)\b", exact):  # A text is a sequence of those.
                exact = f"Sequence{exact.removeprefix('list')}"
            elif exact == "dict[str, Any]":
                exact = "Mapping[str, Any]"
            types.append(exact)
            if exact == "File":
                types += ["bytes", "pathlib.Path"]
            if branch.type == "string" and branch.node.get("format") in _FORMATS:
                types.append(_FORMATS[branch.node["format"]])
        return _union(types)

    def _type(self, schema: Schema, name: str, depth: int) -> str:
        if depth > _MAX_DEPTH:
            return "Any"
        return _union([self._branch(branch, name, depth) for branch in schema.branches()])

    def _branch(self, schema: Schema, name: str, depth: int) -> str:
        node: dict[str, Any] = schema.node
        values = [node["const"]] if "const" in node else node.get("enum")
        if values and all(value is None or isinstance(value, str | int) for value in values):
            return f"Literal[{', '.join(_quoted(value) if isinstance(value, str) else str(value) for value in values)}]"
        if is_file_schema(node):
            return "File"
        if schema.type == "array":
            return "list[Any]" if "prefixItems" in node else f"list[{self._type(schema.part(None), name, depth + 1)}]"
        if schema.type != "object":
            return _SCALARS.get(schema.type or "", "Any")
        others = node.get("additionalProperties")
        if schema.properties and not others:
            return self._record(schema, name, depth)
        if isinstance(others, dict) and not schema.properties:
            return f"dict[str, {self._type(schema.at(others), name, depth + 1)}]"
        return "dict[str, Any]"

    def _record(self, schema: Schema, name: str, depth: int, *, is_shared: bool = True) -> str:
        """Define a `TypedDict`, unless one with these fields `is_shared` already. Return its name."""
        if id(schema.properties) in self._enclosing and schema.properties:
            return "Any"
        self._enclosing.add(id(schema.properties))
        fields = []
        for field in schema.properties:
            written = self._type(schema.part(field), f"{name}_{_camel_case(field)}", depth + 1)
            is_required = field in schema.node.get("required", ())
            fields.append(f"{_quoted(field)}: {written if is_required else f'NotRequired[{written}]'}")
        self._enclosing.discard(id(schema.properties))
        text = ", ".join(fields)
        if is_shared and text in self._by_fields:
            return self._by_fields[text]
        name = self._new_name(name)
        self._by_fields.setdefault(text, name)
        self.definitions.append(f'{name} = TypedDict("{name}", {{{text}}})')
        return name

    def _new_name(self, name: str) -> str:
        name = name if name[0].isalpha() else f"Pack{name}"
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def _union(types: list[str]) -> str:
    distinct = sorted(dict.fromkeys(types), key=lambda each: each == "None")
    return "Any" if "Any" in distinct or not distinct else " | ".join(distinct)


def _camel_case(text: str) -> str:
    return "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", text))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
