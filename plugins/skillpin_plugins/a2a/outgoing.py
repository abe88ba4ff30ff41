"""Turns a run into the task that its caller sees, and its events into updates."""

import json
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus, TaskStatusUpdateEvent

import skillpin
from skillpin.state import Question
from skillpin_plugins.a2a.extension import URI
from skillpin_plugins.a2a.parts import json_part
from skillpin_plugins.server.runs import changed_at, sleep_notice
from skillpin_plugins.server.service import shown_error, step_warnings

Json = dict[str, Any]

_END_STATES = {
    "succeeded": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}


def task_of(run: skillpin.Run, may_answer: Callable[[Question], bool]) -> Task:
    """Return a run as a task. If the caller may answer none of its open questions, it waits for an authorisation."""
    assert run.caller
    task = Task(id=run.id, context_id=run.caller["context"], status=TaskStatus(state=TaskState.TASK_STATE_WORKING))
    metadata: Json = {"run": run.id, "pin": run.flow, "warnings": step_warnings(run)}
    task.metadata.update(metadata)
    if run.status in _END_STATES:
        task.status.state = _END_STATES[run.status]
        if run.error:
            error = shown_error(run.error)
            text = f"[{error['code']}] {error['message']}\nrun: {run.id}"
            _set_message(task, run.ended_at or "", text, {"error": error, "run": run.id})
        elif run.outputs is not None:
            parts = [json_part(run.outputs), Part(text=_as_text(run.outputs))]
            task.artifacts.append(Artifact(artifact_id="outputs", name="outputs", parts=parts, metadata=metadata))
    elif run.status == "paused" and run.questions:
        questions = [question for question in run.questions if may_answer(question)]
        if questions:
            task.status.state = TaskState.TASK_STATE_INPUT_REQUIRED
            _set_message(task, questions[0]["id"], questions[0]["question"], {"questions": questions})
        else:
            task.status.state = TaskState.TASK_STATE_AUTH_REQUIRED
            text = f"Waiting for the approval of this agent's owner: skillpin answer {run.id} yes"
            if "approver" in run.questions[0]:
                text = "Waiting for the approval of another person, in the web view of this agent's server."
            _set_message(task, "approval", text)
    elif notice := sleep_notice(run):
        _set_message(task, f"sleep {run.wakes_at}", notice)
    task.status.timestamp.FromDatetime(datetime.fromisoformat(changed_at(run)))
    return task


def with_refusal(task: Task, code: str, reason: str) -> Task:
    """Add to a task's message why the caller's answer was not taken, and return the task."""
    task.status.message.message_id = str(uuid.uuid4())
    task.status.message.role = Role.ROLE_AGENT
    task.status.message.parts.insert(0, Part(text=reason))
    task.status.message.metadata["refused"] = code
    return task


def update_of(task: Task, event: skillpin.Event) -> TaskStatusUpdateEvent:
    """Return the update for an event of a step, or of its progress."""
    data = event.data
    details: Json
    if event.type == "progress":
        details = dict(data)
        of_total = f" of {data['total']:g}" if data["total"] else ""
        text = data["message"] or f"{data['done']:g}{of_total}"
    else:
        details = {"status": data["status"], "attempts": data["attempts"]}
        text = data["status"]
    working = Task(id=task.id, context_id=task.context_id, status=TaskStatus(state=TaskState.TASK_STATE_WORKING))
    _set_message(working, uuid.uuid4().hex, f"{event.step}: {text}")
    working.status.timestamp.FromDatetime(datetime.fromtimestamp(event.time, UTC))
    metadata = {event.type: {"step": event.step, **details}}
    return TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=working.status, metadata=metadata)


def _set_message(task: Task, name: str, text: str, data: Json | None = None) -> None:
    """Give a task's status a message, whose id is made of the task's and `name`."""
    parts = [Part(text=text)]
    if data:
        parts.append(json_part(data))
    message = Message(
        message_id=f"{task.id}/{name}",
        task_id=task.id,
        context_id=task.context_id,
        role=Role.ROLE_AGENT,
        parts=parts,
        extensions=[URI],
    )
    task.status.message.CopyFrom(message)


def _as_text(outputs: Json) -> str:
    """Return the outputs for clients that show only text: a sole text as it is, and anything else as JSON."""
    values = list(outputs.values())
    if len(values) == 1 and isinstance(values[0], str):
        return values[0]
    return json.dumps(outputs, ensure_ascii=False)
