"""Messages in the journal, so that the processes of one machine need no broker."""

import time
from typing import Any

from pydantic_core import to_json

from skillpin.journal.journal import Journal
from skillpin.journal.step_tree import timestamp
from skillpin.values import from_json

_READ = """
SELECT position, at, content FROM messages
WHERE topic = ?1 AND position > coalesce((SELECT position FROM readers WHERE topic = ?1 AND name = ?2), 0)
ORDER BY position LIMIT ?3
"""
_ACKNOWLEDGE = (
    "INSERT INTO readers VALUES (?, ?, ?) "
    "ON CONFLICT (topic, name) DO UPDATE SET position = max(position, excluded.position)"
)


class Topics:
    """Logs of JSON messages, by name. `gc` drops the messages that are past `retention`, read or not."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def append(self, topic: str, key: str, content: Any) -> None:
        """Durable on return. Does nothing if the topic has a message with this `key`."""
        secrets, text = self._journal.secrets, to_json(content)
        facts = topic, key, time.time(), (to_json(secrets.mask(content)) if secrets.are_in(text) else text).decode()
        with self._journal.open() as database:
            database.execute("INSERT OR IGNORE INTO messages VALUES (NULL, ?, ?, ?, ?)", facts)

    def read(self, topic: str, reader: str | None = None, limit: int | None = None) -> list[dict[str, Any]]:
        """`{position, at, content}`, the oldest first: all, or those after the last that `reader` acknowledged."""
        if not self._journal.exists():
            return []
        with self._journal.reading() as database:
            rows = database.execute(_READ, (topic, reader, -1 if limit is None else limit)).fetchall()
        return [{"position": position, "at": timestamp(at), "content": from_json(text)} for position, at, text in rows]

    def acknowledge(self, topic: str, reader: str, position: int) -> None:
        """`reader` is done with this message and with those before it."""
        with self._journal.open() as database:
            database.execute(_ACKNOWLEDGE, (topic, reader, position))
