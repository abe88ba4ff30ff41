"""Large values are stored once for a run, under their hash, however many steps pass them on.

A column holds plain JSON, or `@` and a tree whose nodes are `["=", value]`, `["#", hash]`, or `["{", {key: node}]`.
"""

import hashlib
import sqlite3
from typing import Any

from pydantic_core import to_json

from skillpin.values import from_json

_LARGE = 4096
_MOST_KEYS = 64
_DEEPEST = 3


def stow(value: Any, text: bytes | None, run_id: str, blobs: dict[tuple[str, str], bytes]) -> str | None:
    """What goes in the column for a value whose JSON is `text`. Its large parts are added to `blobs`."""
    if text is None or len(text) < _LARGE:
        return text.decode() if text else None
    return "@" + to_json(_node(value, 0, run_id, blobs)).decode()


def _node(part: Any, depth: int, run_id: str, blobs: dict[tuple[str, str], bytes]) -> list[Any]:
    if isinstance(part, dict) and len(part) <= _MOST_KEYS and depth < _DEEPEST:
        return ["{", {key: _node(each, depth + 1, run_id, blobs) for key, each in part.items()}]
    if len(content := to_json(part)) < _LARGE:
        return ["=", part]
    hashed = hashlib.sha256(content).hexdigest()
    blobs.setdefault((run_id, hashed), content)
    return ["#", hashed]


def fetch(database: sqlite3.Connection, run_id: str, column: str | None) -> Any:
    if column is None:
        return None
    return _value(database, run_id, *from_json(column[1:])) if column.startswith("@") else from_json(column)


def _value(database: sqlite3.Connection, run_id: str, sort: str, content: Any) -> Any:
    if sort == "#":
        row = database.execute("SELECT content FROM blobs WHERE run = ? AND hash = ?", (run_id, content)).fetchone()
        return from_json(row[0])
    return {key: _value(database, run_id, *node) for key, node in content.items()} if sort == "{" else content
