"""Events on NATS JetStream: a subject for each type, and a durable consumer for each flow."""

import asyncio
import logging
import ssl
import time
from contextlib import suppress
from dataclasses import replace

from faststream import AckPolicy
from faststream.nats import ConsumerConfig, JStream, NatsBroker
from faststream.nats.security import NatsSecurity, NatsToken, NatsUserPassword
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.api import ConsumerInfo, DeliverPolicy
from nats.js.errors import NoStreamResponseError, NotFoundError, ServiceUnavailableError
from pydantic_core import to_json

from skillpin_plugins.events.bus import Bus, Delivery, Receive
from skillpin_plugins.events.envelope import Envelope
from skillpin_plugins.events.settings import Broker

_LOG = logging.getLogger("skillpin.events")
_LOOK_INTERVAL = 1  # Seconds between looks at the consumer.
_ACK_WAIT = 10  # For how many seconds a killed worker keeps an event from the others.
_PUBLISH_TIMEOUT = 5


class JetStreamBus(Bus):
    """A connection to NATS JetStream."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._connection: Client | None = None
        self._stream = broker.prefix
        self._last_error: Exception | None = None
        self._client = NatsBroker(
            [f"nats://{server}" for server in broker.servers],
            security=_security(broker),
            error_cb=self._on_error,
            # The first connection is tried twice on each server. After that, the bus's owner makes a new bus.
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            ping_interval=_ACK_WAIT,
            logger=None,
        )

    async def _on_error(self, error: Exception) -> None:
        self._last_error = error

    async def connect(self) -> None:
        """Connect, and create the stream. A stream that already has the subjects is used as it is."""
        try:
            self._connection = await self._client.connect()
        except Exception as error:  # This error says only that no server is left. The last one has the cause.
            raise self._last_error or error from None
        streams = self._connection.jetstream()
        subjects = self._broker.topic(">")
        try:
            self._stream = await streams.find_stream_name_by_subject(subjects)
        except NotFoundError:
            await streams.add_stream(name=self._stream, subjects=[subjects], max_age=self._broker.retention)
        except ServiceUnavailableError:
            raise ConnectionError("JetStream does not answer; start nats-server with -js") from None

    async def publish(self, event: Envelope) -> None:
        """Publish an event under its id, by which JetStream drops a repeat."""
        subject = self._broker.topic(event["event_type"])
        headers = {"Nats-Msg-Id": event["id"]}
        try:
            await self._client.publish(to_json(event), subject, headers, stream=self._stream, timeout=_PUBLISH_TIMEOUT)
        except NoStreamResponseError:
            raise ConnectionError(f"no stream takes the subject {subject}") from None

    async def subscribe(self, event_type: str, group: str) -> Receive:
        """Return a function that pulls from the durable consumer named `group`."""
        subscriber = self._client.subscriber(
            self._broker.topic(event_type),
            stream=JStream(self._stream, declare=False),
            durable=group,
            pull_sub=True,
            config=ConsumerConfig(ack_wait=_ACK_WAIT),
            ack_policy=AckPolicy.MANUAL,
        )
        await self._client.start()
        assert self._connection
        keeper = _ConsumerKeeper(self._connection.jetstream(), self._stream, group)

        async def receive() -> Delivery | None:
            if not self._connection or self._connection.is_closed:
                raise ConnectionError("the connection was lost")
            message = None
            try:
                message = await subscriber.get_one(timeout=1)  # The first pull creates the consumer.
            except ServiceUnavailableError:  # What a newer server says if the consumer is gone.
                await asyncio.sleep(_LOOK_INTERVAL)
            await keeper.look()
            if not message:
                return None
            # A stream that is made anew counts from 1 again, so the time is part of the place.
            metadata = message.raw_message.metadata
            place = f"{metadata.stream}:{metadata.sequence.stream}:{metadata.timestamp.isoformat()}"
            return Delivery(message.body, place, message.ack)

        return receive

    async def close(self) -> None:
        """Close the connection, if there is one."""
        if self._connection:
            with suppress(Exception):
                await self._connection.close()


class _ConsumerKeeper:
    """Creates a consumer again if it is deleted, since a pull from one that is gone may merely bring nothing."""

    def __init__(self, streams: JetStreamContext, stream: str, name: str) -> None:
        self._streams = streams
        self._stream = stream
        self._name = name
        self._last_seen: ConsumerInfo | None = None
        self._next_look = 0.0

    async def look(self) -> None:
        """Note how far the consumer has come, or restore it. Raises `NotFoundError` if the stream is gone too."""
        if time.monotonic() < self._next_look:
            return
        try:
            self._last_seen = await self._streams.consumer_info(self._stream, self._name)
        except NotFoundError:
            if not self._last_seen:
                raise
            await self._restore(self._last_seen)
        self._next_look = time.monotonic() + _LOOK_INTERVAL

    async def _restore(self, last_seen: ConsumerInfo) -> None:
        """Start after what was acknowledged. The journal may no longer know the runs of those events."""
        stream = await self._streams.stream_info(self._stream)
        first = 1
        if stream.created and stream.created <= last_seen.created:  # A stream that is made anew counts from 1 again.
            acknowledged = last_seen.ack_floor.stream_seq if last_seen.ack_floor else 0
            first = max(acknowledged + 1, last_seen.config.opt_start_seq or 1)
        config = replace(last_seen.config, deliver_policy=DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=first)
        await self._streams.add_consumer(self._stream, config)
        _LOG.warning('The consumer "%s" was deleted from NATS. It is made again, from event %s on.', self._name, first)


def _security(broker: Broker) -> NatsSecurity:
    """Return the credentials for NATS. A user without a password is a token."""
    context = ssl.create_default_context() if broker.tls else None
    if broker.password:
        return NatsUserPassword(broker.user, broker.password, ssl_context=context)
    if broker.user:
        return NatsToken(broker.user, ssl_context=context)
    return NatsSecurity(ssl_context=context)
