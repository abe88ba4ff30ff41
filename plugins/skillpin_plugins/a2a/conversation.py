"""What is said to a remote agent about one task."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, cast

from a2a import types
from a2a.client import Client, ClientCallContext
from a2a.utils.constants import TERMINAL_TASK_STATES
from a2a.utils.errors import A2AError, TaskNotFoundError

import skillpin
from skillpin_plugins.a2a.agent import Agent, Card
from skillpin_plugins.a2a.extension import CHAIN, URI
from skillpin_plugins.a2a.parts import json_part, text_in
from skillpin_plugins.a2a.replies import reply_of
from skillpin_plugins.sdk import tracing
from skillpin_plugins.sdk.remote.exchange import Exchange, excerpt
from skillpin_plugins.sdk.remote.settings import Json

_ASKING, _BARRED = types.TaskState.TASK_STATE_INPUT_REQUIRED, types.TaskState.TASK_STATE_AUTH_REQUIRED
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 5
_CANCEL_WAIT = 5


class Conversation:
    """Replies are as `reply_of` gives them. `task` is the task's id, once there is one."""

    def __init__(self, agent: Agent, exchange: Exchange, attempt: skillpin.Attempt) -> None:
        self.task: str | None = None
        self._agent = agent
        self._exchange = exchange
        self._attempt = attempt
        self._updates = 0
        self._last_heard = ""

    async def open(self, name: str, arguments: Json, chain: list[str]) -> Json:
        """Asks for the task at once, so that it can be journaled before the work is done."""
        skill = self._exchange.skill.spec["skill"]
        message = _message(name, self._part(await self._agent.card(), arguments), {"skill": skill, CHAIN: chain})
        at_once = types.SendMessageConfiguration(return_immediately=True)
        traced = ClientCallContext(service_parameters=tracing.carrier_of(self._attempt))
        async with self._agent.connect(streaming=False) as client:
            request = types.SendMessageRequest(message=message, configuration=at_once)
            (response,) = [each async for each in client.send_message(request, context=traced)]
        self.task = response.task.id or None
        return reply_of(response.task if response.HasField("task") else response.message, self._exchange)

    async def wait(self) -> Json:
        """Until the task has ended or has a question."""
        async with self._agent.connect() as client:
            with suppress(TaskNotFoundError):
                return reply_of(await self._watch(client), self._exchange)
        return {"state": "lost", "task": self.task}

    async def answer(self, name: str, asked: Json, answer: Any) -> Json:
        """And wait. Someone else may have answered meanwhile, or this attempt before it was cut off."""
        async with self._agent.connect() as client:
            with suppress(TaskNotFoundError):
                task = await client.get_task(types.GetTaskRequest(id=self.task))
                if task.status.state == _ASKING and reply_of(task, self._exchange)["mark"] == asked["mark"]:
                    part = types.Part(text=answer) if isinstance(answer, str) else json_part(answer)
                    message = _message(name, part, {"question": asked["question"]["id"]} if "question" in asked else {})
                    message.task_id, message.context_id = task.id, task.context_id
                    last = await self._hear(client.send_message(types.SendMessageRequest(message=message)), task.status)
                    if last.HasField("message"):
                        return reply_of(last.message, self._exchange)
                    if _status(last).state == _ASKING:  # Only here may it say why it asks the same again.
                        task.status.CopyFrom(_status(last))
                        return reply_of(task, self._exchange)
        return await self.wait()

    async def cancel(self) -> None:
        if self.task:
            try:
                async with asyncio.timeout(_CANCEL_WAIT), self._agent.connect() as client:
                    await client.cancel_task(types.CancelTaskRequest(id=self.task))
            except (skillpin.SkillError, TimeoutError) as error:
                self._attempt.log.warning("The task %s could not be cancelled: %s", self.task, str(error) or "no reply")

    def _part(self, card: Card, arguments: Json) -> types.Part:
        skill = self._exchange.skill
        allows = partial(card.allows, skill.spec["skill"], "input")
        value: Any = arguments
        if card.contracts is None and len(skill.inputs.names) == len(arguments) == 1:
            ((name, only),) = arguments.items()
            if isinstance(only, str) and allows("text"):
                return types.Part(text=only)
            value = only if name == "data" else arguments
        return json_part(value) if allows("json") else types.Part(text=json.dumps(value, ensure_ascii=False))

    async def _watch(self, client: Client) -> types.Task:
        """An agent that cannot stream, or whose stream breaks, is asked at growing intervals."""
        card, wait = await self._agent.card(), _FIRST_WAIT
        while not _is_settled((task := await client.get_task(types.GetTaskRequest(id=self.task))).status):
            self._report(task.status)
            if card.plain.capabilities.streaming:
                with suppress(A2AError):
                    last = await self._hear(client.subscribe(types.SubscribeToTaskRequest(id=task.id)), None)
                    wait = 0 if _is_settled(_status(last)) else wait
            await asyncio.sleep(wait)
            wait = min(wait * 1.5 + _FIRST_WAIT, _LONGEST_WAIT)
        return task

    async def _hear(
        self, events: AsyncIterator[types.StreamResponse], answered: types.TaskStatus | None
    ) -> types.StreamResponse:
        """The event that settles the task, or an empty one. A stream may start with the status just `answered`."""
        async with aclosing(cast(AsyncGenerator[types.StreamResponse], events)) as stream:
            async for event in stream:
                if event.HasField("task") and event.task.status == answered:
                    continue
                if event.HasField("message") or _is_settled(_status(event)):
                    return event
                self._report(_status(event))
        return types.StreamResponse()

    def _report(self, status: types.TaskStatus) -> None:
        text = excerpt(text_in(status.message.parts) or "")
        if text and text != self._last_heard:
            self._updates, self._last_heard = self._updates + 1, text
            self._attempt.progress(self._updates, None, text)
            if status.state == _BARRED:
                self._attempt.log.warning("The %s says: %s", self._agent.remote, text)


def _status(event: types.StreamResponse) -> types.TaskStatus:
    return event.task.status if event.HasField("task") else event.status_update.status


def _is_settled(status: types.TaskStatus) -> bool:
    """Of skillpin it is known that its owner gives an approval elsewhere, and that the task then goes on."""
    if status.state == _BARRED:
        return URI not in status.message.extensions
    return status.state in (*TERMINAL_TASK_STATES, _ASKING)


def _message(name: str, part: types.Part, metadata: Json) -> types.Message:
    return types.Message(message_id=name, role=types.Role.ROLE_USER, parts=[part], metadata=metadata)
