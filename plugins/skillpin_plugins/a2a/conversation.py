"""Talks to a remote agent about one task: starts it, waits for it, answers it and cancels it."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any, cast

from a2a import types
from a2a.client import Client, ClientCallContext
from a2a.utils.constants import TERMINAL_TASK_STATES
from a2a.utils.errors import A2AError, TaskNotFoundError

import skillpin
from skillpin_plugins.a2a import remote_files
from skillpin_plugins.a2a.agent import Agent, Card, asked_wait
from skillpin_plugins.a2a.extension import CHAIN, URI
from skillpin_plugins.a2a.parts import file_fields, json_part, text_in
from skillpin_plugins.a2a.replies import Reply, file_parts_of, reply_of
from skillpin_plugins.sdk import tracing
from skillpin_plugins.sdk.remote.exchange import Exchange, excerpt
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.remote.statuses import MAX_RETRY_AFTER

_INPUT_REQUIRED = types.TaskState.TASK_STATE_INPUT_REQUIRED
_AUTH_REQUIRED = types.TaskState.TASK_STATE_AUTH_REQUIRED
_FIRST_POLL_SECONDS = 0.05
_MAX_POLL_SECONDS = 5
_CANCEL_TIMEOUT = 5


class Conversation:
    """The messages of one task.

    Attributes:
        task_id: The task's id, once there is one.
    """

    def __init__(self, agent: Agent, exchange: Exchange, attempt: skillpin.Attempt) -> None:
        self.task_id: str | None = None
        self._agent = agent
        self._exchange = exchange
        self._attempt = attempt
        self._updates = 0
        self._last_update = ""

    async def open(self, message_id: str, arguments: Json, chain: list[str]) -> Reply:
        """Send the first message. It asks for the task at once, so that this is journaled before the work is done."""
        parts = await self._parts(message_id, arguments)
        message = _message(message_id, parts, {"skill": self._exchange.skill.spec["skill"], CHAIN: chain})
        at_once = types.SendMessageConfiguration(return_immediately=True)
        traced = ClientCallContext(service_parameters=tracing.carrier_of(self._attempt))
        async with self._agent.connect(streaming=False) as client:
            request = types.SendMessageRequest(message=message, configuration=at_once)
            (response,) = [response async for response in client.send_message(request, context=traced)]
        self.task_id = response.task.id or None
        if not response.HasField("task"):
            return await self._reply(response.message)
        if self._exchange.skill.outputs.has_files and any(part.url for part in file_parts_of(response.task)):
            # The task is journaled first, so that a download which fails does not have the message sent again.
            return {"state": "working", "task": self.task_id}
        return await self._reply(response.task)

    async def wait(self) -> Reply:
        """Wait until the task has ended or has a question."""
        async with self._agent.connect() as client:
            with suppress(TaskNotFoundError):
                return await self._reply(await self._watch(client))
        return {"state": "lost", "task": self.task_id}

    async def answer(self, message_id: str, asked: Reply, answer: Any) -> Reply:
        """Answer the question in `asked`, and then wait.

        Nothing is sent if it is no longer open. Someone else may have answered, or this attempt before it was cut off.
        """
        async with self._agent.connect() as client:
            with suppress(TaskNotFoundError):
                task = await client.get_task(types.GetTaskRequest(id=self.task_id))
                if task.status.state == _INPUT_REQUIRED and reply_of(task, self._exchange)["mark"] == asked["mark"]:
                    request = types.SendMessageRequest(message=_answer_message(message_id, task, asked, answer))
                    last = await self._read_stream(client.send_message(request), answered=task.status)
                    if last.HasField("message"):
                        return await self._reply(last.message)
                    if _status(last).state == _INPUT_REQUIRED:  # Only this event may say why it asks the same again.
                        task.status.CopyFrom(_status(last))
                        return reply_of(task, self._exchange)
        return await self.wait()

    async def cancel(self) -> None:
        """Cancel the task, if there is one. A failure is only logged."""
        if not self.task_id:
            return
        try:
            async with asyncio.timeout(_CANCEL_TIMEOUT), self._agent.connect() as client:
                await client.cancel_task(types.CancelTaskRequest(id=self.task_id))
        except (skillpin.SkillError, TimeoutError) as error:
            self._attempt.log.warning("The task %s could not be cancelled: %s", self.task_id, str(error) or "no reply")

    async def _reply(self, response: types.Task | types.Message) -> Reply:
        """Return the reply for a task or a message, with the files of its result."""
        reply = reply_of(response, self._exchange)
        parts = file_parts_of(response)
        if not parts:
            return reply
        if not self._exchange.skill.outputs.has_files:
            return {**reply, "unfetched": len(parts)}
        try:
            return {**reply, "files": [await remote_files.receive(self._agent, part) for part in parts]}
        except skillpin.SkillError as error:
            may_retry = error.retry and isinstance(response, types.Task)  # A message cannot be asked for again.
            message = f"the agent has done its work, but a file of its result cannot be fetched: {error.message}"
            raise skillpin.SkillError(message, error.code, error.data, retry=may_retry, wait=error.wait) from None

    async def _parts(self, message_id: str, arguments: Json) -> list[types.Part]:
        """Return the parts of the first message."""
        card = await self._agent.card()
        if not self._exchange.skill.inputs.has_files:
            return [self._arguments_part(card, arguments)]
        if card.contracts is not None:
            return [json_part(await remote_files.for_skillpin(self._agent, arguments, message_id))]
        rest, files = await asyncio.to_thread(remote_files.for_other_agent, self._exchange, arguments)
        return files if files and not rest else [self._arguments_part(card, rest), *files]

    def _arguments_part(self, card: Card, arguments: Json) -> types.Part:
        """Return the arguments as a part. To an agent that is not skillpin, a sole text or `data` goes bare."""
        skill = self._exchange.skill
        skill_id = skill.spec["skill"]
        value: Any = arguments
        other_inputs = len(skill.inputs.names) - len(file_fields(skill.inputs))
        if card.contracts is None and other_inputs == len(arguments) == 1:
            ((name, only),) = arguments.items()
            if isinstance(only, str) and card.allows(skill_id, "input", "text"):
                return types.Part(text=only)
            if name == "data":
                value = only
        if card.allows(skill_id, "input", "json"):
            return json_part(value)
        return types.Part(text=json.dumps(value, ensure_ascii=False))

    async def _watch(self, client: Client) -> types.Task:
        """Return the task once it has settled. If it cannot stream, or its stream breaks, poll at growing intervals."""
        card = await self._agent.card()
        delay = _FIRST_POLL_SECONDS
        while True:
            task = await client.get_task(types.GetTaskRequest(id=self.task_id))
            if _is_settled(task.status):
                return task
            self._report_progress(task.status)
            if card.standard.capabilities.streaming:
                try:
                    last = await self._read_stream(client.subscribe(types.SubscribeToTaskRequest(id=task.id)))
                    if _is_settled(_status(last)):
                        delay = 0
                except A2AError as error:
                    delay = max(delay, min(asked_wait(error), MAX_RETRY_AFTER))
            await asyncio.sleep(delay)
            delay = min(delay * 1.5 + _FIRST_POLL_SECONDS, _MAX_POLL_SECONDS)

    async def _read_stream(
        self, events: AsyncIterator[types.StreamResponse], answered: types.TaskStatus | None = None
    ) -> types.StreamResponse:
        """Return the event that settles the task, or an empty one if the stream ends first.

        A stream may start with the status that was just `answered`, which is skipped.
        """
        async with aclosing(cast(AsyncGenerator[types.StreamResponse], events)) as stream:
            async for event in stream:
                if event.HasField("task") and event.task.status == answered:
                    continue
                if event.HasField("message") or _is_settled(_status(event)):
                    return event
                self._report_progress(_status(event))
        return types.StreamResponse()

    def _report_progress(self, status: types.TaskStatus) -> None:
        text = excerpt(text_in(status.message.parts) or "")
        if text and text != self._last_update:
            self._updates += 1
            self._last_update = text
            self._attempt.progress(self._updates, None, text)
            if status.state == _AUTH_REQUIRED:
                self._attempt.log.warning("The %s says: %s", self._agent.remote, text)


def _status(event: types.StreamResponse) -> types.TaskStatus:
    return event.task.status if event.HasField("task") else event.status_update.status


def _is_settled(status: types.TaskStatus) -> bool:
    """Return whether a task has ended, or needs something from us.

    Another skillpin that wants an authorisation is worth waiting for: its owner approves there, and the task goes on.
    """
    if status.state == _AUTH_REQUIRED:
        return URI not in status.message.extensions
    return status.state in (*TERMINAL_TASK_STATES, _INPUT_REQUIRED)


def _answer_message(message_id: str, task: types.Task, asked: Reply, answer: Any) -> types.Message:
    part = types.Part(text=answer) if isinstance(answer, str) else json_part(answer)
    metadata = {"question": asked["question"]["id"]} if "question" in asked else {}
    message = _message(message_id, [part], metadata)
    message.task_id = task.id
    message.context_id = task.context_id
    return message


def _message(message_id: str, parts: list[types.Part], metadata: Json) -> types.Message:
    return types.Message(message_id=message_id, role=types.Role.ROLE_USER, parts=parts, metadata=metadata)
