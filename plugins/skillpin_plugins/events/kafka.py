"""Events on Kafka: a topic for each type, and a consumer group for each flow."""

import ssl
from contextlib import suppress

from aiokafka.errors import CommitFailedError, IllegalStateError
from faststream import AckPolicy
from faststream.kafka import KafkaBroker
from faststream.security import BaseSecurity, SASLPlaintext, SASLScram256, SASLScram512
from pydantic_core import to_json

from skillpin_plugins.events.bus import Bus, Delivery, Receive
from skillpin_plugins.events.envelope import Json
from skillpin_plugins.events.settings import Broker

_SASL = {"plain": SASLPlaintext, "scram-sha-256": SASLScram256, "scram-sha-512": SASLScram512}
_NEW_TOPICS_MS = 10_000


class KafkaBus(Bus):
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        context = ssl.create_default_context() if broker.tls else None
        self._client = KafkaBroker(
            broker.servers,
            security=_SASL[broker.sasl](broker.user, broker.password, context)
            if broker.user
            else BaseSecurity(context),
            acks="all",
            metadata_max_age_ms=_NEW_TOPICS_MS,
            allow_auto_create_topics=False,  # The cluster's own settings decide that, and with how many replicas.
            logger=None,
        )

    async def connect(self) -> None:
        await self._client.connect()

    async def publish(self, event: Json) -> None:
        await self._client.publish(to_json(event), self._broker.topic(event["event_type"]), key=event["id"].encode())

    async def subscribe(self, event_type: str, reader: str) -> Receive:
        subscriber = self._client.subscriber(
            self._broker.topic(event_type),
            group_id=self._broker.topic(reader),
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            ack_policy=AckPolicy.MANUAL,
        )
        await self._client.start()
        # Read directly: FastStream's own reading fails on a header that is not text, which would block a partition.
        consumer = subscriber.consumer
        assert consumer

        async def receive() -> Delivery | None:
            if not (found := await consumer.getmany(timeout_ms=1000, max_records=1)):
                return None
            ((partition, (record,)),) = found.items()

            async def acknowledge() -> None:
                with suppress(CommitFailedError, IllegalStateError):  # The partition has gone to another worker.
                    await consumer.commit({partition: record.offset + 1})

            place = f"{record.topic}:{record.partition}:{record.offset}:{record.timestamp}"
            return Delivery(record.value or b"", place, acknowledge)

        return receive

    async def close(self) -> None:
        with suppress(Exception):
            await self._client.stop()
