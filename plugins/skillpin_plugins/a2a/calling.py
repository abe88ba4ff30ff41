"""One attempt of an `a2a:` skill.

Each message and each reply is journaled. So an attempt that is entered again, after an answer or a crash, recalls its
way back to the task that it left, and so does the next attempt if that task is still alive.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count

import skillpin
from skillpin_plugins.a2a.agent import Agent
from skillpin_plugins.a2a.conversation import Conversation
from skillpin_plugins.a2a.replies import outputs_of
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.settings import Json

_UNSETTLED = ("submitted", "working", "unspecified", "auth_required")


async def call(agent: Agent, exchange: Exchange, identity: str, inputs: Json, attempt: skillpin.Attempt) -> Json:
    arguments, chain = exchange.arguments(inputs), [*attempt.caller.get("chain", ()), identity]
    for number in count(1):
        # The id is journaled before it is sent, so that an agent can tell a second delivery.
        sent = await attempt.record("message", {"number": number, "inputs": arguments}, _new_id)
        talk = Conversation(agent, exchange, attempt)
        try:
            first = await _record(attempt, "send", sent, partial(talk.open, sent["id"], arguments, chain))
            last = await _see_through(talk, attempt, sent["id"], first)
        except asyncio.CancelledError:
            if attempt.is_given_up:
                await talk.cancel()
            raise
        # A task is spent if an earlier attempt saw it end, or cancelled it when its time was up.
        if (first if last["state"] == "canceled" else last)["attempt"] == attempt.attempt:
            break
    return outputs_of(last, exchange)


async def _see_through(talk: Conversation, attempt: skillpin.Attempt, name: str, reply: Json) -> Json:
    talk.task, turn = reply.get("task"), 0
    if reply["state"] in _UNSETTLED:
        reply = await _record(attempt, "reply", {"id": name}, talk.wait)
    while reply["state"] == "input_required":
        turn += 1
        schema = reply.get("question", {}).get("schema", "string")
        answer = await attempt.ask(reply["text"] or "The agent needs more input.", schema)
        sent = {"id": f"{name}-{turn}", "answer": answer}
        reply = await _record(attempt, "answer", sent, partial(talk.answer, sent["id"], reply, answer))
    return reply


async def _record(attempt: skillpin.Attempt, role: str, inputs: Json, work: Callable[[], Awaitable[Json]]) -> Json:
    """The reply, with the number of the `attempt` that got it."""

    async def stamped() -> Json:
        return {**await work(), "attempt": attempt.attempt}

    return await attempt.record(role, inputs, stamped)


async def _new_id() -> Json:
    return {"id": str(uuid.uuid4())}
