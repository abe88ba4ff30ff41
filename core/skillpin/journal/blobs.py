"""Splits large values off as blobs, so that a run stores each once, however many steps pass it on.

A column of inputs or outputs holds plain JSON, or `@` and a tree in JSON. A node of the tree is one of:

- `["=", value]`: a small value;
- `["#", hash]`: the blob with that hash;
- `["{", {key: node}]`: an object.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

from pydantic_core import to_json

from skillpin.faults import Fault
from skillpin.journal.interface import Journal, JournalBusyError
from skillpin.values import from_json

_MIN_BLOB_BYTES = 4096
_MAX_KEYS = 64  # An object with more keys is not split.
_MAX_DEPTH = 3
_MAX_SEARCHED = 1000  # A list or an object with more parts is not searched for long texts.
_REFERENCE = re.compile(r'\["#","([0-9a-f]{64})"\]')


def encode_value(value: Any, text: bytes | None, blobs: dict[str, bytes]) -> str | None:
    """Return the column for a value whose JSON is `text`, and add its large parts to `blobs`."""
    if not text:
        return None
    if len(text) < _MIN_BLOB_BYTES:
        return text.decode()
    return "@" + to_json(_encode_node(value, 0, blobs)).decode()


def _encode_node(value: Any, depth: int, blobs: dict[str, bytes]) -> list[Any]:
    if isinstance(value, dict) and len(value) <= _MAX_KEYS and depth < _MAX_DEPTH:
        return ["{", {key: _encode_node(part, depth + 1, blobs) for key, part in value.items()}]
    content = to_json(value)
    if len(content) < _MIN_BLOB_BYTES:
        return ["=", value]
    blob_hash = hashlib.sha256(content).hexdigest()
    blobs.setdefault(blob_hash, content)
    return ["#", blob_hash]


def referenced_hashes(columns: Iterable[str | None]) -> list[str]:
    """Return the hashes of the blobs that these columns refer to, each once."""
    trees = (column for column in columns if column and column.startswith("@"))
    return list(dict.fromkeys(blob_hash for tree in trees for blob_hash in _REFERENCE.findall(tree)))


def require_blob(journal: Journal, run_id: str, blob_hash: str) -> bytes:
    """Return a blob that a row refers to."""
    content = journal.get_blob(run_id, blob_hash)
    if content is None:
        raise changed_while_read(run_id)
    return content


def changed_while_read(run_id: str) -> JournalBusyError:
    """Return the error for two reads of a run that do not agree.

    A writer, such as `gc`, has got in between them, so reading again from the start will do.
    """
    hint = "If this happens again, the journal is damaged. Move it aside to start a new one."
    return JournalBusyError(Fault("journal", f"a part of run {run_id} is gone from the journal", hint), timeout=0.5)


class ValueDecoder:
    """Decodes many columns of one run. A blob that they share is read once, and is one object in all of them.

    Args:
        read_blob: Returns the blob with a hash.
        max_cached: Remember only so many of the latest blobs. For a caller that does not keep every value.
    """

    def __init__(self, read_blob: Callable[[str], bytes], max_cached: int | None = None) -> None:
        self._read_blob = read_blob
        self._max_cached = max_cached
        self._cache: dict[str, Any] = {}
        self._long_texts: dict[str, str] = {}

    @classmethod
    def for_run(cls, journal: Journal, run_id: str) -> Self:
        """Return a decoder that reads a run's blobs from the journal."""
        return cls(partial(require_blob, journal, run_id))

    def decode(self, column: str | None) -> Any:
        """Return the value of a column."""
        if column is None:
            return None
        if column.startswith("@"):
            return self._decode_node(from_json(column[1:]))
        return from_json(column)

    def _decode_node(self, node: list[Any]) -> Any:
        tag, content = node
        if tag == "#":
            return self._decode_blob(content)
        if tag == "{":
            return {key: self._decode_node(child) for key, child in content.items()}
        return content

    def _decode_blob(self, blob_hash: str) -> Any:
        if blob_hash in self._cache:
            value = self._cache.pop(blob_hash)  # It goes back in as the latest.
        else:
            value = from_json(self._read_blob(blob_hash))
            if self._max_cached is None:
                value = self._share_long_texts(value)
            elif len(self._cache) >= self._max_cached:
                del self._cache[next(iter(self._cache))]
        self._cache[blob_hash] = value
        return value

    def _share_long_texts(self, value: Any) -> Any:
        """Make equal long texts one object. Blobs that differ may hold the same text, as `[document, item]` does."""
        if isinstance(value, str) and len(value) >= _MIN_BLOB_BYTES:
            return self._long_texts.setdefault(value, value)
        if isinstance(value, dict | list) and len(value) <= _MAX_SEARCHED:
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            for key, part in parts:
                value[key] = self._share_long_texts(part)
        return value
