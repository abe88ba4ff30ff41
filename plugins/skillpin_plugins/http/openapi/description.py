"""Reads an OpenAPI description, and follows its references. None is ever fetched."""

import codecs
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import skillpin
from skillpin_plugins.sdk.remote.settings import Json

MAX_BYTES = 128 * 2**20

Pointer = tuple[str, ...]

_JSON_START = re.compile(rb'\s*\{\s*"')


class UnsupportedError(Exception):
    """An operation cannot be imported rightly. The text is the cause, as in "its body is of multipart/mixed"."""


class Description:
    """An OpenAPI description.

    Attributes:
        path: Its file.
        data: Its content.
        is_3_0: Whether it is of version 3.0, in which a rule beside a `$ref` does not count.

    Raises:
        CheckError: The file cannot be read, or is no description of version 3.0 or 3.1.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        data = self._parse(self._read())
        self.data: Json = data if isinstance(data, dict) else {}
        self.is_3_0 = self._version() == "3.0"

    def fault(self, code: str, message: str, hint: str, line: int | None = None) -> skillpin.Fault:
        """Return a fault in its file."""
        return skillpin.Fault(code, message, hint, str(self.path), line)

    def section(self, *keys: str) -> Json:
        """Return the mapping at a path of keys, or an empty one."""
        node = self.data
        for key in keys:
            child = node.get(key)
            node = child if isinstance(child, dict) else {}
        return node

    def at(self, pointer: Pointer) -> Any:
        """Return what a pointer leads to. Raise `UnsupportedError` if there is nothing."""
        node: Any = self.data
        for token in pointer:
            if isinstance(node, dict) and token in node:
                node = node[token]
            elif isinstance(node, list) and token in map(str, range(len(node))):
                node = node[int(token)]
            else:
                raise UnsupportedError(f'its reference "#/{"/".join(pointer)}" leads nowhere')
        return node

    def resolve(self, node: Any, what: str) -> Json:
        """Return a mapping, or the one that it refers to. `what` names it in the `UnsupportedError` if it is none."""
        seen = set()
        while isinstance(node, dict) and "$ref" in node:
            pointer = pointer_of(node["$ref"])
            if pointer in seen:
                raise UnsupportedError(f"{what} refers to itself")
            seen.add(pointer)
            target = self.at(pointer)
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = target | beside if isinstance(target, dict) else target
        return mapping(node, what)

    def _read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                is_too_large = self.path.stat().st_size > MAX_BYTES
                content = b"" if is_too_large else file.read(MAX_BYTES + 1)  # A pipe has no size.
        except OSError as error:
            hint = "Check the path, and that you may read it."
            if self.path.parts[:1] in (("http:",), ("https:",)):
                hint = "skillpin fetches no description. Download it, and give the file."
            message = f"cannot read the file: {error.strerror}"
            raise skillpin.CheckError(self.fault("unreadable-file", message, hint)) from None
        if is_too_large or len(content) > MAX_BYTES:
            hint = "Use its form with `$ref`s, if it has one, or take out the paths that you do not need."
            raise skillpin.CheckError(self.fault("limit", f"the description is over {MAX_BYTES // 2**20} MB", hint))
        return content.removeprefix(codecs.BOM_UTF8)

    def _parse(self, content: bytes) -> Any:
        """Parse the content. JSON is also YAML, but its own parser takes a tenth of the time and the memory."""
        if _JSON_START.match(content):
            try:
                return json.loads(content, object_pairs_hook=_without_duplicates)
            except json.JSONDecodeError as error:
                message = f"this is not valid JSON: {error.msg}"
                fault = self.fault("yaml-syntax", message, "Correct it, or download it again.", error.lineno)
                raise skillpin.CheckError(fault) from None
            except (ValueError, RecursionError):
                pass  # The other parser gives the cause with its place.
        return skillpin.load_yaml(content, str(self.path), any_size=True)

    def _version(self) -> str:
        stated = str(self.data.get("openapi", "")).strip()
        if found := re.match(r"3\.[01](?![0-9])", stated):
            return found[0]
        if stated:
            message = f"this is OpenAPI {stated[:20]}, and skillpin reads 3.0 and 3.1"
            hint = "Export it as 3.1."
        elif "swagger" in self.data or "swaggerVersion" in self.data:
            message = "this is a Swagger 2.0 description, or an older one, and skillpin reads OpenAPI 3.0 and 3.1"
            hint = "Convert it first, as with `npx swagger2openapi FILE -o openapi.json`."
        else:
            message = "this is no OpenAPI description: it has no key `openapi` at its top"
            hint = "Give the description itself, which is often at /openapi.json, and not a page that shows it."
        raise skillpin.CheckError(self.fault("wrong-format", message, hint))


def pointer_of(reference: Any) -> Pointer:
    """Return the keys that a `$ref` names. Raise `UnsupportedError` unless it points into the description."""
    if not isinstance(reference, str) or not reference.startswith("#"):
        raise UnsupportedError(f'it refers to "{reference}", and other files and addresses are never read')
    if not reference.startswith("#/"):
        raise UnsupportedError(f'its reference "{reference}" is no path in the description')
    return tuple(token.replace("~1", "/").replace("~0", "~") for token in unquote(reference).split("/")[1:])


def mapping(node: Any, what: str) -> Json:
    """Return a mapping, for which null may stand. Raise `UnsupportedError` for any other value."""
    if node is not None and not isinstance(node, dict):
        raise UnsupportedError(f"{what} is no mapping")
    return node or {}


def sequence(node: Any, what: str) -> list[Any]:
    """Return a list, for which null may stand. Raise `UnsupportedError` for any other value."""
    if node is not None and not isinstance(node, list):
        raise UnsupportedError(f"{what} is no list")
    return node or []


def words(node: Any) -> str:
    """Return a text of the description as a file can hold it. Any other value gives nothing."""
    return node.encode(errors="replace").decode().strip() if isinstance(node, str) else ""


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    """Return a JSON object. Raise `ValueError` if it gives a key two values, of which one would be lost."""
    found = dict(pairs)
    if len(found) < len(pairs) and any(found[key] != value for key, value in pairs):
        raise ValueError
    return found
