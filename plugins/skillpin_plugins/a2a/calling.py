"""One attempt of an `a2a:` skill.

Each message and each reply is journaled. So an attempt that is entered again, after an answer or a crash, recalls its
way back to the task that it left. So does the next attempt, if that task is still alive.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import cast

import skillpin
from skillpin_plugins.a2a.agent import Agent
from skillpin_plugins.a2a.conversation import Conversation
from skillpin_plugins.a2a.replies import Reply, outputs_of
from skillpin_plugins.sdk.remote.exchange import Exchange
from skillpin_plugins.sdk.remote.settings import Json

_UNSETTLED = ("submitted", "working", "unspecified", "auth_required")


async def call(agent: Agent, exchange: Exchange, identity: str, inputs: Json, attempt: skillpin.Attempt) -> Json:
    """Have the agent do a task and return the skill's outputs, or raise `SkillError`.

    `identity` is this project's name in the chain of callers.
    """
    arguments = exchange.arguments(inputs)
    chain = [*attempt.caller.get("chain", ()), identity]
    for number in count(1):
        # The id is journaled before it is sent, so that an agent can tell a second delivery.
        message = await attempt.record("message", {"number": number, "inputs": arguments}, _new_id)
        conversation = Conversation(agent, exchange, attempt)
        try:
            first = await _record(attempt, "send", message, partial(conversation.open, message["id"], arguments, chain))
            last = await _finish_task(conversation, attempt, message["id"], first)
        except asyncio.CancelledError:
            if attempt.is_given_up:
                await conversation.cancel()
            raise
        # A task is used up if an earlier attempt saw it end, or began it and cancelled it when its time was up.
        # The loop then goes on to a new one.
        owner = first["attempt"] if last["state"] == "canceled" else last["attempt"]
        if owner == attempt.attempt:
            break
    return outputs_of(last, exchange, attempt)


async def _finish_task(conversation: Conversation, attempt: skillpin.Attempt, message_id: str, reply: Reply) -> Reply:
    """Wait for a task and answer its questions, from its first reply on. Return its last reply."""
    conversation.task_id = reply.get("task")
    if reply["state"] in _UNSETTLED:
        reply = await _record(attempt, "reply", {"id": message_id}, conversation.wait)
    turn = 0
    while reply["state"] == "input_required":
        turn += 1
        schema = reply["question"]["schema"] if "question" in reply else "string"
        answer = await attempt.ask(reply["text"] or "The agent needs more input.", schema)
        answer_id = f"{message_id}-{turn}"
        send_answer = partial(conversation.answer, answer_id, reply, answer)
        reply = await _record(attempt, "answer", {"id": answer_id, "answer": answer}, send_answer)
    return reply


async def _record(attempt: skillpin.Attempt, role: str, inputs: Json, work: Callable[[], Awaitable[Reply]]) -> Reply:
    """Get a reply and journal it with the number of the attempt, or recall it from the journal."""

    async def work_and_stamp() -> Json:
        return {**await work(), "attempt": attempt.attempt}

    return cast(Reply, await attempt.record(role, inputs, work_and_stamp))


async def _new_id() -> Json:
    return {"id": str(uuid.uuid4())}
