"""Messages in the journal, so that the processes of one machine need no broker."""

import time
from typing import Any

from pydantic_core import to_json

from skillpin.journal.interface import Journal
from skillpin.journal.step_tree import timestamp
from skillpin.journal.waiting import retry_blocking
from skillpin.masking.secrets import Secrets
from skillpin.values import from_json


class Topics:
    """Named logs of JSON messages. `gc` drops the messages that are past `retention`, read or not.

    The methods block while another process has the journal locked. From an event loop, call them in a thread.
    """

    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        self._journal = journal
        self._secrets = secrets

    def append(self, topic: str, key: str, content: Any) -> None:
        """Add a message, unless the topic has one with this `key`. It is durable on return."""
        text = to_json(content)
        if self._secrets.are_in(text):
            text = to_json(self._secrets.mask(content))
        retry_blocking(self._journal.add_message, topic, key, time.time(), text.decode())

    def read(self, topic: str, reader: str | None = None, limit: int | None = None) -> list[dict[str, Any]]:
        """Return messages as `{position, at, content}`, oldest first.

        With a `reader`, only those after the last that it acknowledged.
        """
        if limit is not None and limit < 0:
            limit = None
        rows = retry_blocking(self._journal.list_messages, topic, reader=reader, limit=limit)
        return [{"position": row.position, "at": timestamp(row.at), "content": from_json(row.content)} for row in rows]

    def acknowledge(self, topic: str, reader: str, position: int) -> None:
        """Note that `reader` is done with this message and with those before it."""
        retry_blocking(self._journal.acknowledge, topic, reader, position)

    def position(self, topic: str, reader: str) -> int | None:
        """Return the highest position that `reader` has acknowledged, or None. `gc` leaves it as it is."""
        return retry_blocking(self._journal.get_position, topic, reader)
