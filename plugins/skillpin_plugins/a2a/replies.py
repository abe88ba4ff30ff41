"""Turns a remote task or message into the JSON that is journaled, and that into outputs or an error."""

import json
from typing import Any, Required, TypedDict

from a2a.types import Message, Part, Role, Task, TaskState, TaskStatus

import skillpin
from skillpin.state import ErrorDetails
from skillpin_plugins.a2a.extension import URI
from skillpin_plugins.a2a.parts import data_in, is_file_part, text_in
from skillpin_plugins.a2a.remote_files import open_outputs, place_files
from skillpin_plugins.sdk.remote.exchange import Exchange, excerpt
from skillpin_plugins.sdk.remote.fields import portable
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.schemas import inline
from skillpin_plugins.sdk.terminal import pluralize

_FINAL_CODES = ("call-cycle", "limit")
_FINAL_STATES = ("rejected", "auth_required")
_CAUSES = {
    "lost": "no longer knows the task",
    "canceled": "cancelled the task",
    "rejected": "rejected the task",
    "auth_required": "wants an authorisation that its `headers` do not give",
}


class RemoteQuestion(TypedDict):
    """A question of another skillpin, which says what answer it takes."""

    id: str
    schema: Json


class Reply(TypedDict, total=False):
    """What an agent has said of a task. The keys are stored in journals, so none may be renamed."""

    state: Required[str]
    """The task's state in lower case, or "lost" if the agent no longer knows the task."""
    task: str | None
    context: str
    data: Any
    text: str | None
    files: list[Json]
    """The files of the result. They are fetched only for a skill that has an output for files."""
    unfetched: int
    """How many files the result has otherwise."""
    question: RemoteQuestion
    mark: str
    """What tells one question of a task from the next."""
    error: ErrorDetails | None
    """The error that another skillpin has given."""
    attempt: int
    """The number of the attempt that got this reply."""


def reply_of(response: Task | Message, exchange: Exchange) -> Reply:
    """Return the reply for a task as it stands. A message counts as a completed task."""
    if isinstance(response, Message):
        return _with_content({"state": "completed"}, [response], exchange)
    status = response.status
    state = TaskState.Name(status.state).removeprefix("TASK_STATE_").lower()
    reply: Reply = {"state": state, "task": response.id, "context": response.context_id}
    if state == "completed":
        return _with_content(reply, _results(response), exchange)

    data = data_in(status.message.parts, {})
    text = text_in(status.message.parts) or ""
    if not text and data is not None:
        text = json.dumps(data, ensure_ascii=False)
    reply["text"] = text
    from_skillpin = data if URI in status.message.extensions and isinstance(data, dict) else {}
    question = next(iter(from_skillpin.get("questions", ())), None)
    if question:
        reply["question"] = {"id": question["id"], "schema": portable(question["schema"])}
        if "inputs" in question:
            reply["text"] = f"{text}\nIt would run with: {json.dumps(question['inputs'])}"
    reply["mark"] = _mark(status)
    reply["error"] = from_skillpin.get("error")
    return reply


def file_parts_of(response: Task | Message) -> list[Part]:
    """Return the file parts in the result of a completed task, or in a message."""
    if isinstance(response, Task) and response.status.state != TaskState.TASK_STATE_COMPLETED:
        return []
    messages = _results(response) if isinstance(response, Task) else [response]
    return [part for message in messages for part in message.parts if is_file_part(part)]


def outputs_of(reply: Reply, exchange: Exchange, attempt: skillpin.Attempt) -> Json:
    """Return the skill's outputs for a completed task. Raise `SkillError` for any other."""
    if reply["state"] != "completed":
        raise _task_error(reply, exchange)
    for_files = open_outputs(exchange, reply["data"])
    placed, left_over = place_files(reply.get("files", ()), reply["data"], for_files)
    dropped = left_over + reply.get("unfetched", 0)
    if dropped:
        message = f"{exchange.remote} also gave {pluralize(dropped, 'file')}, for which there is no output"
        attempt.warn("dropped-content", f"{message}. Give {exchange.skill.pin} one of the type `file[]`")
    if for_files:
        exchange = Exchange(exchange.skill, exchange.remote, {name: name for name in for_files})
    has_only_files = reply.get("files") and reply["data"] is None and reply["text"] is None
    if has_only_files and not set(exchange.output_names) & set(exchange.skill.outputs.required):
        return placed
    return _other_outputs(reply, exchange) | placed


def _other_outputs(reply: Reply, exchange: Exchange) -> Json:
    """Return the outputs that the reply's data and text fill."""
    data = reply["data"]
    if data and isinstance(data, dict) and len(exchange.output_names) == 1 and not exchange.is_mapped:
        # Many agents add data of their own to a reply in words. If it lacks the only output, the words are that.
        (name,) = exchange.output_names
        words = reply["text"] or json.dumps(data, ensure_ascii=False)
        if exchange.names[name] not in data and exchange.skill.outputs.accepts(name, words):
            return {name: words}
    return exchange.outputs(data, reply["text"])


def _mark(status: TaskStatus) -> str:
    return status.message.message_id or status.timestamp.ToJsonString()


def _results(task: Task) -> list[Message]:
    """Return a completed task's artifacts or, if it has none, the last thing that the agent said."""
    if task.artifacts:
        return [Message(parts=artifact.parts) for artifact in task.artifacts]
    messages = (*task.history, task.status.message)
    return [message for message in messages if message.role == Role.ROLE_AGENT and message.parts][-1:]


def _with_content(reply: Reply, messages: list[Message], exchange: Exchange) -> Reply:
    """Return the reply with the data and the text of these messages."""
    fields = {} if exchange.is_mapped else inline(exchange.skill.outputs.schema)["properties"]
    schema = {"properties": {exchange.names[name]: rule for name, rule in fields.items()}}
    data = data_in([part for message in messages for part in message.parts], schema)
    # The text parts of one artifact are often the pieces in which it was streamed, so nothing goes between them.
    found = [text_in(message.parts, separator="") for message in messages]
    texts = [text for text in found if text is not None]
    return {**reply, "data": data, "text": "\n".join(texts) if texts else None}


def _task_error(reply: Reply, exchange: Exchange) -> skillpin.SkillError:
    error = reply.get("error")
    if error:
        code = "task-failed" if error["code"] == "cancelled" else error["code"]
        message = f"{exchange.remote} failed: {excerpt(error['message'], 4000)}"
        data = {"task": reply["task"], "data": error["data"]}
        return skillpin.SkillError(message, code, data, retry=code not in _FINAL_CODES)
    state = reply["state"]
    message = f"{exchange.remote} {_CAUSES.get(state, 'failed')}"
    text = reply.get("text")
    if text:
        message += f": {excerpt(text)}"
    return skillpin.SkillError(message, "task-failed", {"task": reply["task"]}, retry=state not in _FINAL_STATES)
