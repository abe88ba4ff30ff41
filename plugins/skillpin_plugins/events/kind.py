"""The kind `emit`, which is that of `std/emit`."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any, ClassVar

import skillpin
from skillpin_plugins.events.brokers import bus_for
from skillpin_plugins.events.bus import Bus, JournalBus, describe_error
from skillpin_plugins.events.envelope import Envelope, new_event
from skillpin_plugins.events.settings import Broker
from skillpin_plugins.sdk.remote.background import Background


class EmitKind(skillpin.Kind):
    """Publishes events, over one connection that all runs share."""

    key = "emit"
    schema: ClassVar[dict[str, Any]] = {"const": True, "description": "For std/emit alone."}
    imports_pack = False

    def __init__(self, settings: Mapping[str, Any], topics: skillpin.Topics) -> None:
        self._settings = settings
        self._topics = topics
        self._background = Background(self._disconnect)
        self._bus: Bus | None = None  # Used only on the background thread, as is the lock.
        self._connect_lock = asyncio.Lock()

    def reach(self, skill: skillpin.Skill) -> dict[str, bool]:
        """Return no files, since the skill reads none of its pack."""
        return {}

    def effects(self, skill: skillpin.Skill) -> skillpin.Effects:
        """Return `writes`: an event starts other flows."""
        return "writes"

    def load(self, skill: skillpin.Skill) -> skillpin.Implementation:
        """Return the implementation of `std/emit`. In a trial it publishes nothing."""
        if skill.pin.name != "std/emit":
            hint = "Write a `flow:` skill with a step that uses std/emit@1.0.0."
            raise skillpin.CheckError(skill.fault("bad-value", "only std/emit is of the kind `emit`", hint))
        broker = Broker.from_settings(self._settings)

        async def call(inputs: dict[str, Any], attempt: skillpin.Attempt) -> dict[str, Any]:
            event = new_event(inputs["type"], inputs["payload"], attempt)
            if not attempt.run["is_trial"]:
                await self._publish(broker, event)
            return {"id": event["id"]}

        return skillpin.Implementation(call)

    def close(self) -> None:
        """Close the connection to the broker."""
        self._background.close()

    async def _publish(self, broker: Broker | None, event: Envelope) -> None:
        if broker:
            await self._background.run(self._send(broker, event))
        else:
            await JournalBus(self._topics).publish(event)

    async def _send(self, broker: Broker, event: Envelope) -> None:
        """Publish to the broker, connecting first if need be. A failure drops the connection."""
        bus = None
        try:
            async with self._connect_lock:
                bus = self._bus
                if not bus:
                    bus = bus_for(broker, self._topics)
                    await bus.connect()
                    self._bus = bus
            await bus.publish(event)
        except Exception as error:
            if bus:
                if self._bus is bus:  # Otherwise another call has replaced it already.
                    self._bus = None
                await bus.close()
            raise skillpin.SkillError(f"cannot publish to {broker}: {describe_error(error)}", "not-published") from None

    async def _disconnect(self) -> None:
        bus, self._bus = self._bus, None
        if bus:
            await bus.close()
