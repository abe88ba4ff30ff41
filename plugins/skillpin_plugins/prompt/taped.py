"""Puts a test's tape between a prompt skill and its model."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, cast

import skillpin
from skillpin_plugins.prompt.messages import Message, Reply, Tool
from skillpin_plugins.prompt.models import Json, Model
from skillpin_plugins.sdk.tape import Request, Tape


class TapedModel:
    """Answers one call of a skill as its `model` does. That may be None if the tape is played back."""

    def __init__(self, tape: Tape, model: Model | None, skill: skillpin.Skill, inputs: Json) -> None:
        self._tape = tape
        self._model = model
        self._skill = skill
        self._inputs = inputs

    async def attributes(self) -> Json:
        """Return none, since a test has no spans."""
        return {}

    async def reply(
        self,
        messages: Sequence[Message],
        schema: Json | None = None,
        tools: Sequence[Tool] = (),
        tokens_left: int | None = None,
    ) -> Reply:
        """Do what `Model.reply` does."""
        model = self._model
        turns = [[message["role"], message["text"]] for message in messages]
        opening = len(list(takewhile(lambda message: message["role"] != "assistant", messages)))
        parts = {
            "inputs": self._inputs,
            # The same model may be served from another address.
            "model": model and {key: value for key, value in model.identity.items() if key != "server"},
            "contract": self._skill.outputs.schema,
            "tools": list(tools),
            "prompt": turns[:opening],
            "conversation": turns[opening:],
        }
        request = Request.of(self._skill, parts)
        if not model or not self._tape.is_recording:
            return cast(Reply, {**self._tape.play(request), "cost": None, "raw": None})
        unrecorded: Json = {}

        async def ask() -> dict[str, Any]:
            reply = dict(await model.reply(messages, schema, tools, tokens_left))
            # Only the provider needs `raw`, which holds its address and the time.
            unrecorded.update(cost=reply.pop("cost"), raw=reply.pop("raw"))
            return reply

        recorded = await self._tape.take(request, ask)
        return cast(Reply, recorded | unrecorded)
