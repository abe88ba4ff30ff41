"""What carries events: a broker, or else the journal."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import skillpin
from skillpin_plugins.events.envelope import Json

_POLL = 0.1


@dataclass(frozen=True)
class Delivery:
    """`place` is the same whenever this message is delivered, and no other has it. Until `acknowledge` it may be."""

    body: bytes
    place: str
    acknowledge: Callable[[], Awaitable[object]]


# Gives the next delivery, or None if there is none for about a second.
Receive = Callable[[], Awaitable[Delivery | None]]


class Bus(ABC):
    """One connection, on one event loop. After a failure it is closed, and another is made."""

    async def connect(self) -> None:  # noqa: B027
        """Before anything else."""

    @abstractmethod
    async def publish(self, event: Json) -> None:
        """Returns once the event is stored."""

    @abstractmethod
    async def subscribe(self, event_type: str, reader: str) -> Receive:
        """Those who give the same `reader` share the events, from the oldest that none of them has acknowledged."""

    async def close(self) -> None:  # noqa: B027
        """Never raises, even if `connect` has."""


class JournalBus(Bus):
    """Two workers may be given the same event. The run's id decides which of them runs it."""

    def __init__(self, topics: skillpin.Topics) -> None:
        self._topics = topics

    async def publish(self, event: Json) -> None:
        self._topics.append(f"events/{event['event_type']}", event["id"], event)

    async def subscribe(self, event_type: str, reader: str) -> Receive:
        topic = f"events/{event_type}"

        async def receive() -> Delivery | None:
            if not (found := self._topics.read(topic, reader, 1)):
                await asyncio.sleep(_POLL)
                return None
            position = found[0]["position"]

            async def acknowledge() -> None:
                self._topics.acknowledge(topic, reader, position)

            return Delivery(json.dumps(found[0]["content"]).encode(), f"journal:{position}", acknowledge)

        return receive


def cause_of(error: Exception) -> str:
    """What a client library's exception says, on one line."""
    return " ".join(str(error).split()) or type(error).__name__
