"""Finds a project's root, and reads its skillpin.yaml."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from skillpin.errors import CheckError, FaultList
from skillpin.expressions.outcomes import ExpressionError
from skillpin.expressions.templates import Template, expressions_of, read_template
from skillpin.faults import Fault, has_errors
from skillpin.masking.secrets import Secrets
from skillpin.packs.effects import Effects
from skillpin.packs.lock import LOCK_FILE, LibraryPolicy
from skillpin.values import NotJsonError, freeze
from skillpin.workspace.providing import without_config_text
from skillpin.yaml import file_schemas
from skillpin.yaml.durations import read_duration
from skillpin.yaml.loader import read_yaml
from skillpin.yaml.nodes import Node
from skillpin.yaml.validation import FileSchema

SETTINGS_FILES = ("skillpin.yaml", "skillpin.yml")
_SECRET_KEYS = ("headers", "env", "api_key")  # In any section, a plugin's too.


def find_root(start: Path) -> Path | None:
    """Return the nearest folder from `start` upwards that holds skillpin.yaml or skillpin.lock."""
    start = start.absolute()
    for folder in (start, *start.parents):
        if any((folder / name).is_file() for name in (*SETTINGS_FILES, LOCK_FILE)):
            return folder
    return None


@dataclass(frozen=True)
class Settings:
    """The content of skillpin.yaml.

    Attributes:
        data: The whole file, with the environment's values filled in.
        packs: The folders that are, or hold, working packs.
        flows: The flow files, and the folders that hold them.
        faults: Its warnings.
        retention: In seconds.
        secrets: The values from the environment that are to be masked.
        credentials: The values that a section marks as `writeOnly`. They are masked, and no result may hold them.
        node: The file, which knows the place of each value.
    """

    data: Mapping[str, Any] = field(repr=False)
    packs: tuple[Path, ...]
    flows: tuple[Path, ...]
    durability: str
    disabled: frozenset[str]
    faults: tuple[Fault, ...] = ()
    retention: float | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False)
    node: Node | None = field(default=None, compare=False)
    credentials: tuple[str, ...] = field(default=(), repr=False)

    @property
    def isolated(self) -> dict[str, str]:
        """The requirement or the path of each pack that runs in an environment of its own."""
        return {name: what for name, what in (self.data.get("isolate") or {}).items() if not name.startswith("x-")}

    @property
    def library_policy(self) -> LibraryPolicy:
        """What is done with a locked pin whose libraries differ."""
        policy: LibraryPolicy = self.data.get("libraries") or "warn"
        return policy

    @property
    def effects(self) -> dict[str, Effects]:
        """The effects that the project declares for packs, skills and pins."""
        return {name: what for name, what in (self.data.get("effects") or {}).items() if not name.startswith("x-")}


def read_settings(root: Path, sections: dict[str, Any]) -> Settings:
    """Read a project's settings. Raise `CheckError` for any error: nothing should run on settings that were misread."""
    path = next((root / name for name in SETTINGS_FILES if (root / name).exists()), None)
    if not path:
        return Settings(
            {}, packs=(root / "skill_packs",), flows=(root / "flows",), durability="full", disabled=frozenset()
        )
    try:
        settings = _read_file(path, sections)
    except CheckError as error:
        raise CheckError(without_config_text(error.faults, path)) from None
    return replace(settings, faults=tuple(without_config_text(settings.faults, path))) if settings.faults else settings


def _read_file(path: Path, sections: dict[str, Any]) -> Settings:
    faults: list[Fault] = FaultList()
    node = read_yaml(path, faults)
    secrets = tuple(_secret_values(node, is_secret=False))
    _fill_from_environment(node, faults)
    credentials = tuple(_credentials(node, {"properties": sections}))
    if not faults:  # A value that could not be filled in would be a second fault there.
        # Compiling a schema takes time, and of a section that the file lacks only the name is needed.
        used: dict[str, Any] = {name: {} if node.get(name) is None else schema for name, schema in sections.items()}
        _schema_with(json.dumps(used)).validate(node, faults)
    retention = read_duration(node, "retention", faults, may_be_zero=True)
    hidden = Secrets([*secrets, *credentials])
    faults = [_without_secret_line(fault, hidden) for fault in faults]
    if has_errors(faults):
        raise CheckError(hidden.mask_faults(faults))
    packs = _folders(node, "packs", "skill_packs", faults)
    flows = _folders(node, "flows", "flows", faults)
    return Settings(
        node.data(),
        packs=packs,
        flows=flows,
        durability=node.plain("durability", "full"),
        disabled=frozenset(entry.value for entry in node.elements("disable")),
        faults=tuple(faults),
        retention=retention,
        secrets=secrets,
        node=node,
        credentials=credentials,
    )


@lru_cache(maxsize=4)
def _schema_with(sections: str) -> FileSchema:
    """Return the schema of skillpin.yaml, given the plugins' sections as JSON. Each reload asks for the same one."""
    return FileSchema(file_schemas.project(json.loads(sections)))


def _folders(settings: Node, key: str, default: str, faults: list[Fault]) -> tuple[Path, ...]:
    """Return the paths under `key`, or the `default` one. Warn of those that do not exist."""
    root = settings.document.path.parent
    folders = []
    for node in settings.elements(key):
        folders.append(root / os.path.expanduser(node.value))
        if not os.path.exists(folders[-1]) and node.value != default:
            hint = "Correct the path, which counts from the folder of skillpin.yaml."
            faults.append(node.fault("missing-folder", f'there is no "{node.value}"', hint, "warning"))
    return tuple(folders) if settings.plain(key) is not None else (root / default,)


def _variables(template: Template) -> list[str]:
    """Return the names of the environment variables that a value uses."""
    paths = [read.path for expression in expressions_of(template) for read in expression.reads]
    return [path[1] for path in paths if path[0] == "env" and len(path) > 1 and isinstance(path[1], str)]


def _secret_values(node: Node, *, is_secret: bool) -> Iterator[str]:
    """Yield the values of the environment variables that are used under one of `_SECRET_KEYS`."""
    if isinstance(node.value, dict):
        for key, child in node.value.items():
            yield from _secret_values(child, is_secret=is_secret or key in _SECRET_KEYS)
    elif is_secret:
        yield from (os.environ[name] for name in _variables(read_template(node, [])) if name in os.environ)


def _credentials(node: Node, schema: Any) -> Iterator[str]:
    """Yield the values at or below `node` whose schema says `writeOnly`.

    Where such a schema is near, a value that has the wrong shape or an unknown key counts too. It may be a
    credential in the wrong place, and its fault would show it.
    """
    if not _has_write_only(schema):
        return
    if schema.get("writeOnly") or not isinstance(node.value, dict):
        yield from _scalars(node.data())
        return
    for key, child in node.value.items():
        child_schema = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
        if key.startswith("x-"):
            continue
        if child_schema is False:
            yield from _scalars(child.data())
        else:
            yield from _credentials(child, child_schema)


def _has_write_only(schema: Any) -> bool:
    if not isinstance(schema, Mapping):
        return False
    below = [*schema.get("properties", {}).values(), schema.get("additionalProperties")]
    return bool(schema.get("writeOnly")) or any(map(_has_write_only, below))


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _scalars(part)
    elif value is not None and "${{" not in str(value):  # The fault of an unset variable must show its name.
        yield str(value).strip()


def _without_secret_line(fault: Fault, secrets: Secrets) -> Fault:
    """Return a fault without its line of the file, if a secret is written on that."""
    return fault if secrets.mask(fault.excerpt) == fault.excerpt else replace(fault, excerpt="")


def _fill_from_environment(node: Node, faults: list[Fault]) -> None:
    """Replace each `${{ env.NAME }}` at or below `node` by its value."""
    if isinstance(node.value, dict | list):
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            _fill_from_environment(child, faults)
    elif "${{" in node.text:
        template = read_template(node, faults)
        named = _variables(template)  # Only these, so that no message can show any other.
        try:
            value = template.render({"env": {name: os.environ[name] for name in named if name in os.environ}})
            node.fill(freeze(value)[0])
        except (ExpressionError, NotJsonError):
            unset = [name for name in named if name not in os.environ]
            message = f"the environment variable {unset[0]} is not set" if unset else "this expression has no value"
            hint = "Only `env.NAME` can be used here. Set the variable, or add `| default('...')`."
            faults.append(node.fault("missing-variable", message, hint))
        node.text = ""  # An alias of this node must not evaluate what came from the environment.
    if isinstance(node.value, str) and "\0" in node.value:  # No path, command or header can hold one.
        faults.append(node.fault("bad-value", "this text holds a NUL character", "Remove it, or write a path with /."))
