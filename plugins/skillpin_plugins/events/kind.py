"""The kind `emit`, which is that of `std/emit`."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any, ClassVar

import skillpin
from skillpin_plugins.events.brokers import bus_for
from skillpin_plugins.events.bus import Bus, JournalBus, cause_of
from skillpin_plugins.events.envelope import Json, new_event
from skillpin_plugins.events.settings import Broker
from skillpin_plugins.sdk.remote.background import Background


class EmitKind(skillpin.Kind):
    key = "emit"
    schema: ClassVar[Json] = {"const": True, "description": "For std/emit alone."}

    def __init__(self, settings: Mapping[str, Any], topics: skillpin.Topics) -> None:
        self._settings = settings
        self._topics = topics
        self._background = Background(self._disconnect)
        self._bus: Bus | None = None  # Used on the background's thread alone, as is the lock.
        self._connecting = asyncio.Lock()

    def reach(self, skill: skillpin.Skill) -> dict[str, bool]:
        return {}

    def load(self, skill: skillpin.Skill) -> skillpin.Implementation:
        if skill.pin.name != "std/emit":
            hint = "Write a `flow:` skill with a step that uses std/emit@1.0.0."
            raise skillpin.CheckError(skill.fault("bad-value", "only std/emit is of the kind `emit`", hint))
        broker = Broker.of(self._settings)

        async def call(inputs: Json, attempt: skillpin.Attempt) -> Json:
            event = new_event(inputs["type"], inputs["payload"], attempt)
            if not attempt.run["is_trial"]:
                sent = (
                    self._background.run(self._send(broker, event))
                    if broker
                    else JournalBus(self._topics).publish(event)
                )
                await sent
            return {"id": event["id"]}

        return skillpin.Implementation(call)

    def close(self) -> None:
        self._background.close()

    async def _send(self, broker: Broker, event: Json) -> None:
        bus = None
        try:
            async with self._connecting:
                if not (bus := self._bus):
                    bus = bus_for(broker, self._topics)
                    await bus.connect()
                    self._bus = bus
            await bus.publish(event)
        except Exception as error:
            if bus:
                self._bus = None if self._bus is bus else self._bus
                await bus.close()
            raise skillpin.SkillError(f"cannot publish to {broker}: {cause_of(error)}", "not-published") from None

    async def _disconnect(self) -> None:
        bus, self._bus = self._bus, None
        if bus:
            await bus.close()
