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
_MOST_SEARCHED = 1000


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
    """The value of one column."""
    if column is None:
        return None
    return BlobReader(run_id).fetch(database, column) if column.startswith("@") else from_json(column)


class BlobReader:
    """Reads many columns of one run. A large value that they share is read once, and is one object in all of them.

    With `most`, only so many of the latest large values are remembered: for a caller that does not keep them all.
    """

    def __init__(self, run_id: str, most: int | None = None) -> None:
        self._run_id = run_id
        self._most = most
        self._known: dict[str, Any] = {}
        self._texts: dict[str, str] = {}

    def fetch(self, database: sqlite3.Connection, column: str | None) -> Any:
        if column is None:
            return None
        return self._value(database, *from_json(column[1:])) if column.startswith("@") else from_json(column)

    def _value(self, database: sqlite3.Connection, sort: str, content: Any) -> Any:
        if sort == "#":
            return self._blob(database, content)
        if sort == "{":
            return {key: self._value(database, *node) for key, node in content.items()}
        return content

    def _blob(self, database: sqlite3.Connection, hashed: str) -> Any:
        if hashed in self._known:
            value = self._known.pop(hashed)  # It goes back in as the latest.
        else:
            query = "SELECT content FROM blobs WHERE run = ? AND hash = ?"
            value = from_json(database.execute(query, (self._run_id, hashed)).fetchone()[0])
            if self._most is None:
                value = self._share_texts(value)
            elif len(self._known) >= self._most:
                del self._known[next(iter(self._known))]
        self._known[hashed] = value
        return value

    def _share_texts(self, value: Any) -> Any:
        """Make equal long texts one object. Blobs that differ may hold the same one, as `[document, item]` does."""
        if isinstance(value, str):
            return self._texts.setdefault(value, value) if len(value) >= _LARGE else value
        if isinstance(value, dict | list) and len(value) <= _MOST_SEARCHED:
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                value[key] = self._share_texts(part)
        return value
