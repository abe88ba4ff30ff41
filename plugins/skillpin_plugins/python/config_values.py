"""Makes an instance of a pack's `Config` class from the project's values, with pydantic 1 or 2."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from skillpin_plugins.python.conversion import as_json, field_values
from skillpin_plugins.python.description import ConfigProblem
from skillpin_plugins.python.hints import has_fields
from skillpin_plugins.python.preparing import prepare

Json = dict[str, Any]

_PATH_FORMATS = ("path", "file-path", "directory-path")
_MIN_HIDDEN = 4  # Hiding a shorter value would garble a message.


class ReadConfig(NamedTuple):
    """The outcome of reading the values.

    Attributes:
        instance: The config, or None if there are problems.
        names: The keys that the class takes.
        settings: Its values as JSON, without secrets, and with paths from the project's root.
    """

    instance: Any
    names: list[str]
    problems: Sequence[ConfigProblem] = ()
    secrets: Sequence[str] = ()
    settings: Any = None


def read_config(cls: Any, given: Json, root: Path) -> ReadConfig:
    """Validate the values that a class takes. The others may be meant for another class, or another version."""
    prepare(cls)
    is_version_2 = hasattr(cls, "model_validate_json")
    names = _names(cls, given)
    values = {name: value for name, value in given.items() if name in names}
    with suppress(Exception):  # A class that has no JSON Schema gets its paths anchored only below.
        schema = cls.model_json_schema() if is_version_2 else cls.schema()
        values = _anchor_given(values, schema, schema, root)
    try:
        instance = cls.model_validate_json(json.dumps(values)) if is_version_2 else cls.parse_obj(values)
    except Exception as error:
        return ReadConfig(None, names, list(_problems(error, values)))
    _anchor_defaults(instance, root)
    secrets: list[str] = []
    settings = _settings(instance, root, secrets.append)
    return ReadConfig(instance, names, secrets=secrets, settings=settings)


def _names(cls: Any, given: Json) -> list[str]:
    if hasattr(cls, "model_fields"):
        fields, extra = cls.model_fields, cls.model_config.get("extra")
    else:
        fields, extra = cls.__fields__, cls.__config__.extra
    names = list(given) if extra == "allow" else []
    for name, field in fields.items():
        alias = getattr(field, "validation_alias", None) or field.alias or name
        names += [name, *(getattr(choice, "path", [choice])[0] for choice in getattr(alias, "choices", [alias]))]
    return list(dict.fromkeys(names))


def _anchored(path: str | PurePath, root: Path) -> Path:
    return root / os.path.expanduser(path)


def _anchor_given(value: Any, schema: Any, document: Json, root: Path) -> Any:
    """Make each path whole before it is validated, since `FilePath` and validators look for it on the disk."""
    rules = list(_alternatives(schema, document))
    if isinstance(value, str):
        formats = [rule.get("format") for rule in rules if rule.get("type") == "string"]
        is_path = formats and all(name in _PATH_FORMATS for name in formats)
        return str(_anchored(value, root)) if is_path else value

    def within(part: Any, schemas: list[Any]) -> Any:
        return _anchor_given(part, {"anyOf": schemas}, document, root)

    if isinstance(value, list):
        return [within(part, [rule.get("items") for rule in rules]) for part in value]
    if isinstance(value, dict):
        return {
            key: within(part, [rule.get("properties", {}).get(key, rule.get("additionalProperties")) for rule in rules])
            for key, part in value.items()
        }
    return value


def _alternatives(schema: Any, document: Json) -> Iterator[Json]:
    if not isinstance(schema, dict):
        return
    yield schema
    if "$ref" in schema:
        _, section, name = schema["$ref"].split("/")
        yield from _alternatives(document[section][name], document)
    for keyword in ("anyOf", "oneOf", "allOf"):
        for member in schema.get(keyword, ()):
            yield from _alternatives(member, document)


def _anchor_defaults(value: Any, root: Path) -> Any:
    """Make whole the paths that no value gave, such as defaults. Models are changed in place, although frozen."""
    if isinstance(value, Path):
        return _anchored(value, root)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(_anchor_defaults(part, root) for part in value)
    if type(value) is dict:
        return {key: _anchor_defaults(part, root) for key, part in value.items()}
    if has_fields(type(value)) and not dataclasses.is_dataclass(value):
        vars(value).update({name: _anchor_defaults(part, root) for name, part in vars(value).items()})
    return value


def _settings(value: Any, root: Path, note_secret: Callable[[str], None]) -> Any:
    """Return a value as JSON that is the same in every process and in every checkout, and note its secrets."""
    if hasattr(value, "get_secret_value"):
        secret = value.get_secret_value()
        note_secret(secret.decode(errors="replace") if isinstance(secret, bytes) else str(secret))
        return None
    if isinstance(value, PurePath):
        return (value.relative_to(root) if value.is_relative_to(root) else value).as_posix()
    if has_fields(type(value)) or hasattr(value, "model_fields_set"):
        value = field_values(value)
    if isinstance(value, Mapping):
        return [[str(key), _settings(part, root, note_secret)] for key, part in value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        parts = [_settings(part, root, note_secret) for part in value]
        return sorted(parts, key=json.dumps) if isinstance(value, set | frozenset) else parts
    return as_json(value, repr)


def _problems(error: Any, values: Json) -> Iterator[ConfigProblem]:
    """Describe what validation raised. No value is shown, since it is not yet known which are secrets."""
    if not hasattr(error, "errors"):  # A validator has raised what pydantic does not catch.
        message = _without_values(f"{type(error).__name__}: {error}", values)
        yield ConfigProblem(path=[], message=message, is_missing=False)
        return
    places = set()
    for found in error.errors():
        is_missing = found["type"] in ("missing", "value_error.missing")
        path = _existing_part(found["loc"], values)
        if is_missing:
            path.append(found["loc"][-1])
        message = found["msg"]
        if "error" in found["type"] or found["type"] == "union_tag_invalid":  # These may quote the value.
            message = _without_values(message.removeprefix("Value error, "), values)
        if tuple(path) not in places:  # A union has one error for each of its members.
            places.add(tuple(path))
            yield ConfigProblem(path=path, message=message, is_missing=is_missing)


def _existing_part(location: Sequence[str | int], values: Any) -> list[str | int]:
    """Return the keys of pydantic's location that are in the values. It also names the members of unions."""
    path = []
    for key in location:
        if isinstance(values, dict | list):
            with suppress(LookupError, TypeError):
                values = values[key]  # type: ignore[index]
                path.append(key)
    return path


def _without_values(message: str, value: Any) -> str:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            message = _without_values(message, part)
    elif isinstance(value, str) and len(value) >= _MIN_HIDDEN:
        message = message.replace(value, "***").replace(repr(value)[1:-1], "***")
    return message
