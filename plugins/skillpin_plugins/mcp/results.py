"""Turns a run into the result of a tool call: its outputs, its error, or the words for a run that goes on."""

import json
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext

import skillpin
from skillpin.state import ErrorDetails, Question
from skillpin_plugins.mcp.served_files import file_content
from skillpin_plugins.server.access import is_approval
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.runs import deadline_notice, has_ended, sleep_notice
from skillpin_plugins.server.service import RefusalError, shown_error, step_warnings

Json = dict[str, Any]

RUN_ID = "skillpin/run_id"
STATUS = "skillpin/status"


def structured_result(value: Json, meta: Json | None = None) -> types.CallToolResult:
    """Return a result with the value as structured content, and as JSON text for clients that read only text."""
    text = types.TextContent(text=json.dumps(value, ensure_ascii=False))
    return types.CallToolResult(content=[text], structured_content=value, _meta=meta)


def meta_key(tool: ExposedTool) -> str:
    """Return the key in `_meta` under which a tool's pin, or its flow's name, stands."""
    return "skillpin/pin" if tool.skill else "skillpin/flow"


def run_meta(tool: ExposedTool, run: skillpin.Run) -> Json:
    """Return the `_meta` of every result that is about a run."""
    return {RUN_ID: run.id, STATUS: run.status, meta_key(tool): run.flow}


async def final_result(
    request: ServerRequestContext[Any], tool: ExposedTool, run: skillpin.Run
) -> types.CallToolResult:
    """Return the outputs or the error of a run. If it has not ended, the error says that only the owner can go on."""
    meta = run_meta(tool, run)
    if run.outputs is None:
        return error_result(shown_error(run.error) if run.error else _unfinished_error(run), meta)
    result = structured_result(run.outputs, meta)
    result.content += await file_content(request, run)
    for warning in step_warnings(run):
        result.content.append(warning_text(warning["code"], warning["message"]))
    return result


def warning_text(code: str, message: str) -> types.TextContent:
    """Return a warning as a part of a result."""
    return types.TextContent(text=f"warning[{code}] {message}")


def refusal_result(refusal: RefusalError, run_id: str | None = None) -> types.CallToolResult:
    """Return a refusal as a tool error, which the client's model gets to read."""
    error: ErrorDetails = {"code": refusal.code, "message": str(refusal), "data": None}
    return error_result(error, {RUN_ID: run_id} if run_id else {})


def error_result(error: ErrorDetails, meta: Json) -> types.CallToolResult:
    """Return a tool error. `meta` is empty if there was no run."""
    step = error.get("step")
    place = f'step "{step}": ' if step and "skillpin/flow" in meta else ""
    lines = [f"error[{error['code']}] {place}{error['message']}"]
    if error["data"]:
        lines.append(f"data: {json.dumps(error['data'], ensure_ascii=False):.4000}")
    if meta:
        lines.append(f"run: {meta[RUN_ID]}")
    text = types.TextContent(text="\n".join(lines))
    return types.CallToolResult(content=[text], is_error=True, _meta={**meta, "skillpin/error": error})


def pending_result(
    meta: Json, questions: list[Question], own: list[Question], *, is_error: bool, notice: str = ""
) -> types.CallToolResult:
    """Return the result that tells an agent how to follow a run that goes on. It may answer its `own` questions.

    A tool with an output schema must give `is_error`: a strict client rejects any success that does not fit the
    schema, and another would take it for the outputs.
    """
    arguments = {"run_id": meta[RUN_ID]}
    lines = [
        json.dumps({**arguments, "status": meta[STATUS]}),
        "The run has no result yet. It has not failed, and it goes on.",
        "Do not call the tool that started it again: that would start a second run, and repeat its side effects.",
    ]
    if notice:
        lines.append(notice)
    for question in questions:
        if question not in own:
            lines.append(owner_is_asked(meta[RUN_ID], question))
            continue
        lines.append(f'It asks "{question["question"]}"{deadline_notice(question)}')
        if is_approval(question):
            lines.append(f"A yes approves these inputs: {json.dumps(question['inputs'], ensure_ascii=False):.4000}")
        reply = json.dumps({**arguments, "question": question["id"]})
        schema = json.dumps(question["schema"], ensure_ascii=False)
        lines.append(f"To answer, call run_result with {reply} and an `answer` that fits {schema}.")
    if not own:
        lines.append(f"Call run_result with {json.dumps(arguments)} until it gives the result. Each call waits.")
    lines.append("To stop the run, call run_cancel.")

    text = "\n".join(lines)
    meta = {**meta, "skillpin/questions": own}
    if is_error:
        meta["skillpin/error"] = {"code": meta[STATUS], "message": text, "data": None}
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error, _meta=meta)


def pending_meta(tool: ExposedTool, run: skillpin.Run) -> Json:
    """Return the `_meta` for a run that goes on. One that was interrupted counts as `running`: it will be resumed."""
    assert not has_ended(run)
    return {**run_meta(tool, run), STATUS: "paused" if run.status == "paused" and run.questions else "running"}


def owner_is_asked(run_id: str, question: Question) -> str:
    """Return the sentence about a question that the caller cannot answer."""
    command = f"skillpin answer {run_id} VALUE --question {question['id']}"
    deadline = f" until {question['expires_at']}" if "expires_at" in question else ""
    if "approver" in question:
        return f'It asks "{question["question"]}"{deadline}, which another person must approve in the web view.'
    return f'It asks "{question["question"]}"{deadline}, which the owner of this server can answer with: {command}'


def _unfinished_error(run: skillpin.Run) -> ErrorDetails:
    lines = [f"The run is {run.status}, and has no result yet. Calling again would start another."]
    lines += [owner_is_asked(run.id, question) for question in run.questions]
    if notice := sleep_notice(run):
        lines.append(notice)
    return {"code": run.status, "message": "\n".join(lines), "data": None}
