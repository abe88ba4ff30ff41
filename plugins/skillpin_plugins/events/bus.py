"""The interface of what carries events, and the bus that does so through the journal."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import skillpin
from skillpin_plugins.events.envelope import Envelope

_POLL_SECONDS = 0.1
# Threads of their own, so that many writes that wait for a lock leave the shared threads to those who only read.
_WRITERS = ThreadPoolExecutor(4, thread_name_prefix="skillpin-events")


class Delivery(NamedTuple):
    """A message from a bus. It may be delivered again until `acknowledge` has been awaited.

    `place` says where the bus has the message. It is the same in each delivery, and no other message has it.
    """

    body: bytes
    place: str
    acknowledge: Callable[[], Awaitable[object]]


# Returns the next delivery, or None if there is none for about a second.
Receive = Callable[[], Awaitable[Delivery | None]]


class Bus(ABC):
    """One connection, on one event loop. After a failure it is closed, and another is made."""

    async def connect(self) -> None:  # noqa: B027
        """Open the connection. This is called before anything else."""

    @abstractmethod
    async def publish(self, event: Envelope) -> None:
        """Send an event, and return once it is stored."""

    @abstractmethod
    async def subscribe(self, event_type: str, group: str) -> Receive:
        """Return a function that receives the events of a type.

        Subscribers of one `group` share the events, from the oldest that none of them has acknowledged.
        """

    async def close(self) -> None:  # noqa: B027
        """Close the connection. This never raises, even if `connect` has."""


async def write_off_loop(write: Callable[..., None], *arguments: object) -> None:
    """Call a function that writes to the journal, and so blocks while another process has that locked."""
    await asyncio.get_running_loop().run_in_executor(_WRITERS, write, *arguments)


class JournalBus(Bus):
    """Carries events in the journal. Two workers may get the same event; the run's id decides which of them runs it."""

    def __init__(self, topics: skillpin.Topics) -> None:
        self._topics = topics

    async def publish(self, event: Envelope) -> None:
        """Append the event to the topic of its type."""
        await write_off_loop(self._topics.append, f"events/{event['event_type']}", event["id"], event)

    async def subscribe(self, event_type: str, group: str) -> Receive:
        """Return a function that polls the topic of that type."""
        topic = f"events/{event_type}"

        async def receive() -> Delivery | None:
            entries = await asyncio.to_thread(self._topics.read, topic, group, 1)
            if not entries:
                await asyncio.sleep(_POLL_SECONDS)
                return None
            position = entries[0]["position"]

            async def acknowledge() -> None:
                await write_off_loop(self._topics.acknowledge, topic, group, position)

            return Delivery(json.dumps(entries[0]["content"]).encode(), f"journal:{position}", acknowledge)

        return receive


def describe_error(error: Exception) -> str:
    """Return what a client library's exception says, on one line."""
    return " ".join(str(error).split()) or type(error).__name__
