"""Events on Kafka: a topic for each type, and a consumer group for each flow."""

import ssl
from contextlib import suppress

from aiokafka.errors import CommitFailedError, IllegalStateError
from faststream import AckPolicy
from faststream.kafka import KafkaBroker
from faststream.security import BaseSecurity, SASLPlaintext, SASLScram256, SASLScram512
from pydantic_core import to_json

from skillpin_plugins.events.bus import Bus, Delivery, Receive
from skillpin_plugins.events.envelope import Envelope
from skillpin_plugins.events.settings import Broker

_SASL = {"plain": SASLPlaintext, "scram-sha-256": SASLScram256, "scram-sha-512": SASLScram512}
_METADATA_MAX_AGE_MS = 10_000  # How soon a new topic is noticed.


class KafkaBus(Bus):
    """A connection to Kafka."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._client = KafkaBroker(
            broker.servers,
            security=_security(broker),
            acks="all",
            metadata_max_age_ms=_METADATA_MAX_AGE_MS,
            allow_auto_create_topics=False,  # The cluster's own settings decide that, and with how many replicas.
            logger=None,
        )

    async def connect(self) -> None:
        """Connect to the cluster."""
        await self._client.connect()

    async def publish(self, event: Envelope) -> None:
        """Publish an event, with its id as the key."""
        await self._client.publish(to_json(event), self._broker.topic(event["event_type"]), key=event["id"].encode())

    async def subscribe(self, event_type: str, group: str) -> Receive:
        """Return a function that reads as a member of the consumer group."""
        subscriber = self._client.subscriber(
            self._broker.topic(event_type),
            group_id=self._broker.topic(group),
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            ack_policy=AckPolicy.MANUAL,
        )
        await self._client.start()
        # Read directly: FastStream's own reading fails on a header that is not text, which would block a partition.
        consumer = subscriber.consumer
        assert consumer

        async def receive() -> Delivery | None:
            batch = await consumer.getmany(timeout_ms=1000, max_records=1)
            if not batch:
                return None
            ((partition, (record,)),) = batch.items()

            async def acknowledge() -> None:
                with suppress(CommitFailedError, IllegalStateError):  # The partition has gone to another worker.
                    await consumer.commit({partition: record.offset + 1})

            place = f"{record.topic}:{record.partition}:{record.offset}:{record.timestamp}"
            return Delivery(record.value or b"", place, acknowledge)

        return receive

    async def close(self) -> None:
        """Close the connection."""
        with suppress(Exception):
            await self._client.stop()


def _security(broker: Broker) -> BaseSecurity:
    context = ssl.create_default_context() if broker.tls else None
    if broker.user:
        return _SASL[broker.sasl](broker.user, broker.password, context)
    return BaseSecurity(context)
