"""skillpin.yaml: where the project is, and what it says."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skillpin.errors import CheckError, FaultList
from skillpin.expressions.outcomes import ExpressionError
from skillpin.expressions.templates import Template, expressions_of, read_template
from skillpin.faults import Fault, has_errors
from skillpin.masking.secrets import Secrets
from skillpin.packs.lock import LOCK_FILE
from skillpin.values import NotJsonError, freeze
from skillpin.yaml import file_schemas
from skillpin.yaml.durations import read_duration
from skillpin.yaml.loader import read_yaml
from skillpin.yaml.nodes import Node
from skillpin.yaml.validation import FileSchema

SETTINGS_FILES = ("skillpin.yaml", "skillpin.yml")


def find_root(start: Path) -> Path | None:
    """The nearest folder upwards that holds skillpin.yaml or skillpin.lock."""
    start = start.absolute()
    marks = (*SETTINGS_FILES, LOCK_FILE)
    return next(
        (folder for folder in (start, *start.parents) if any((folder / mark).is_file() for mark in marks)), None
    )


@dataclass(frozen=True)
class Settings:
    """`data` is the whole file, with the environment's values filled in. `faults` holds only warnings.

    `secrets` are those of the values that are to be masked.
    """

    data: Mapping[str, Any]
    packs: tuple[Path, ...]
    flows: tuple[Path, ...]
    durability: str
    disabled: frozenset[str]
    faults: tuple[Fault, ...] = ()
    retention: float | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False)

    @property
    def isolated(self) -> dict[str, str]:
        return {name: what for name, what in (self.data.get("isolate") or {}).items() if not name.startswith("x-")}


def read_settings(root: Path, sections: dict[str, Any]) -> Settings:
    """Raises `CheckError`: nothing should run on settings that were misread."""
    path = next((root / name for name in SETTINGS_FILES if (root / name).exists()), None)
    if not path:
        return Settings({}, (root / "skill_packs",), (root / "flows",), "full", frozenset())
    faults: list[Fault] = FaultList()
    node = read_yaml(path, faults)
    secrets = tuple(_secrets(node, False))
    _fill_from_environment(node, faults)
    if not faults:  # A value that could not be filled in would be a second fault there.
        FileSchema(file_schemas.project(sections)).validate(node, faults)
    retention = read_duration(node, "retention", faults, may_be_zero=True)
    if has_errors(faults):
        raise CheckError(Secrets(secrets).mask_faults(faults))
    packs, flows = _folders(node, "packs", "skill_packs", faults), _folders(node, "flows", "flows", faults)
    disabled = frozenset(each.value for each in node.elements("disable"))
    durability = node.plain("durability", "full")
    return Settings(node.data(), packs, flows, durability, disabled, tuple(faults), retention, secrets)


def _folders(settings: Node, key: str, default: str, faults: list[Fault]) -> tuple[Path, ...]:
    root = settings.document.path.parent
    folders = []
    for node in settings.elements(key):
        folders.append(root / os.path.expanduser(node.value))
        if not os.path.exists(folders[-1]) and node.value != default:
            hint = "Correct the path, which counts from the folder of skillpin.yaml."
            faults.append(node.fault("missing-folder", f'there is no "{node.value}"', hint, "warning"))
    return tuple(folders) if settings.plain(key) is not None else (root / default,)


def _variables(template: Template) -> list[str]:
    paths = [read.path for expression in expressions_of(template) for read in expression.reads]
    return [path[1] for path in paths if path[0] == "env" and len(path) > 1 and isinstance(path[1], str)]


def _secrets(node: Node, is_secret: bool) -> Iterator[str]:
    if isinstance(node.value, dict):
        for key, child in node.value.items():
            yield from _secrets(child, is_secret or key in ("headers", "env", "api_key"))
    elif is_secret:
        yield from (os.environ[name] for name in _variables(read_template(node, [])) if name in os.environ)


def _fill_from_environment(node: Node, faults: list[Fault]) -> None:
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
