"""Chooses the bus. A broker's libraries are imported only here, when one is needed."""

import skillpin
from skillpin_plugins.events.bus import Bus, JournalBus
from skillpin_plugins.events.settings import Broker


def bus_for(broker: Broker | None, topics: skillpin.Topics) -> Bus:
    """Return a new bus to the broker, not yet connected. Without a broker, the journal carries the events."""
    if not broker:
        return JournalBus(topics)
    if broker.scheme == "nats":
        from skillpin_plugins.events.jetstream import JetStreamBus

        return JetStreamBus(broker)
    from skillpin_plugins.events.kafka import KafkaBus

    return KafkaBus(broker)
