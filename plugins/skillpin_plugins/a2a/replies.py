"""A remote task or message, as the JSON that is journaled and as the outputs or the error that it comes to."""

import json

from a2a.types import Message, Role, Task, TaskState, TaskStatus

import skillpin
from skillpin_plugins.a2a.extension import URI
from skillpin_plugins.a2a.parts import data_in, text_in
from skillpin_plugins.sdk.remote.exchange import Exchange, excerpt
from skillpin_plugins.sdk.remote.fields import portable
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.schemas import inline

_FINAL = ("call-cycle", "limit")


def reply_of(news: Task | Message, exchange: Exchange) -> Json:
    """Its `state` is the task's, in lower case. A message is as good as a completed task."""
    if isinstance(news, Message):
        return {"state": "completed", **_content([news], exchange)}
    status = news.status
    state = TaskState.Name(status.state).removeprefix("TASK_STATE_").lower()
    reply: Json = {"state": state, "task": news.id, "context": news.context_id}
    if state == "completed":
        said = [each for each in (*news.history, status.message) if each.role == Role.ROLE_AGENT and each.parts]
        return reply | _content([Message(parts=each.parts) for each in news.artifacts] or said[-1:], exchange)
    data = data_in(status.message.parts, {})
    ours = data if URI in status.message.extensions and isinstance(data, dict) else {}
    reply["text"] = text_in(status.message.parts) or ("" if data is None else json.dumps(data, ensure_ascii=False))
    if question := next(iter(ours.get("questions", ())), None):
        reply["question"] = {"id": question["id"], "schema": portable(question["schema"])}
        reply["text"] += f"\nIt would run with: {json.dumps(question['inputs'])}" if "inputs" in question else ""
    return reply | {"mark": _mark(status), "error": ours.get("error")}


def outputs_of(reply: Json, exchange: Exchange) -> Json:
    """Or `SkillError`, unless the task was completed."""
    if reply["state"] != "completed":
        raise _failure(reply, exchange)
    data, text, fields = reply["data"], reply["text"], exchange.skill.outputs
    if data is not None and len(fields.names) == 1 and not exchange.is_mapped:
        # Many agents add data of their own to a reply in words.
        (only,), words = fields.names, text or json.dumps(data, ensure_ascii=False)
        if isinstance(data, dict) and data and exchange.names[only] not in data and fields.accepts(only, words):
            return {only: words}
    return exchange.outputs(data, text)


def _mark(status: TaskStatus) -> str:
    """What tells one question of a task from the next."""
    return status.message.message_id or status.timestamp.ToJsonString()


def _content(messages: list[Message], exchange: Exchange) -> Json:
    fields = {} if exchange.is_mapped else inline(exchange.skill.outputs.schema)["properties"]
    schema = {"properties": {exchange.names[name]: rule for name, rule in fields.items()}}
    # The text parts of one artifact are often the pieces in which it was streamed.
    texts = [text for each in messages if (text := text_in(each.parts, "")) is not None]
    data = data_in([part for each in messages for part in each.parts], schema)
    return {"data": data, "text": "\n".join(texts) if texts else None}


def _failure(reply: Json, exchange: Exchange) -> skillpin.SkillError:
    remote, state, data = exchange.remote, reply["state"], {"task": reply["task"]}
    if error := reply.get("error"):
        code = "task-failed" if error["code"] == "cancelled" else error["code"]
        message = f"{remote} failed: {excerpt(error['message'], 4000)}"
        return skillpin.SkillError(message, code, {**data, "data": error["data"]}, retry=code not in _FINAL)
    causes = {
        "lost": "no longer knows the task",
        "canceled": "cancelled the task",
        "rejected": "rejected the task",
        "auth_required": "wants an authorisation that its `headers` do not give",
    }
    words = f": {excerpt(reply['text'])}" if reply.get("text") else ""
    is_final = state in ("rejected", "auth_required")
    return skillpin.SkillError(f"{remote} {causes.get(state, 'failed')}{words}", "task-failed", data, not is_final)
