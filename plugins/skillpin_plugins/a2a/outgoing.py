"""A run, as the task that its caller sees."""

import json
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus, TaskStatusUpdateEvent

import skillpin
from skillpin_plugins.a2a.extension import URI
from skillpin_plugins.a2a.parts import json_part
from skillpin_plugins.server.service import step_warnings, without_tracebacks

Json = dict[str, Any]

_ENDED = {
    "succeeded": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}


def task_of(run: skillpin.Run, may_answer: Callable[[Json], bool]) -> Task:
    assert run.caller
    task = Task(id=run.id, context_id=run.caller["context"], status=TaskStatus(state=TaskState.TASK_STATE_WORKING))
    facts: Json = {"run": run.id, "pin": run.flow, "warnings": step_warnings(run)}
    task.metadata.update(facts)
    changed = max([run.started_at, *(answer["at"] for answer in run.answers)])
    if run.status in _ENDED:
        task.status.state, changed = _ENDED[run.status], run.ended_at or changed
        if run.error:
            error = without_tracebacks(run.error)
            _say(task, run.ended_at or "", f"[{error['code']}] {error['message']}", {"error": error})
        elif run.outputs is not None:
            parts = [json_part(run.outputs), Part(text=_as_text(run.outputs))]
            task.artifacts.append(Artifact(artifact_id="outputs", name="outputs", parts=parts, metadata=facts))
    elif run.status == "paused" and run.questions:
        if questions := [each for each in run.questions if may_answer(each)]:
            task.status.state = TaskState.TASK_STATE_INPUT_REQUIRED
            _say(task, questions[0]["id"], questions[0]["question"], {"questions": questions})
        else:
            task.status.state = TaskState.TASK_STATE_AUTH_REQUIRED
            _say(task, "approval", f"Waiting for the approval of this agent's owner: skillpin answer {run.id} yes")
    task.status.timestamp.FromDatetime(datetime.fromisoformat(changed))
    return task


def with_refusal(task: Task, code: str, why: str) -> Task:
    """The task of a caller whose answer was not taken."""
    task.status.message.message_id = str(uuid.uuid4())
    task.status.message.role = Role.ROLE_AGENT
    task.status.message.parts.insert(0, Part(text=why))
    task.status.message.metadata["refused"] = code
    return task


def update_of(task: Task, event: skillpin.Event) -> TaskStatusUpdateEvent:
    """For an event of a step, or of its progress."""
    data = event.data
    if event.type == "progress":
        facts = data
        text = data["message"] or f"{data['done']:g}" + (f" of {data['total']:g}" if data["total"] else "")
    else:
        facts, text = {"status": data["status"], "attempts": data["attempts"]}, data["status"]
    news = Task(id=task.id, context_id=task.context_id, status=TaskStatus(state=TaskState.TASK_STATE_WORKING))
    _say(news, uuid.uuid4().hex, f"{event.step}: {text}")
    news.status.timestamp.FromDatetime(datetime.fromtimestamp(event.time, UTC))
    metadata = {event.type: {"step": event.step, **facts}}
    return TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=news.status, metadata=metadata)


def _say(task: Task, name: str, text: str, data: Json | None = None) -> None:
    message = Message(
        message_id=f"{task.id}/{name}",
        task_id=task.id,
        context_id=task.context_id,
        role=Role.ROLE_AGENT,
        parts=[Part(text=text), *([json_part(data)] if data else [])],
        extensions=[URI],
    )
    task.status.message.CopyFrom(message)


def _as_text(outputs: Json) -> str:
    """For clients that show only text."""
    values = list(outputs.values())
    return values[0] if len(values) == 1 and isinstance(values[0], str) else json.dumps(outputs, ensure_ascii=False)
