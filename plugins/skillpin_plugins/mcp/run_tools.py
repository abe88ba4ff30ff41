"""`--wait`: the tools `run_result` and `run_cancel`, for a run that has outlasted its call."""

import asyncio
from contextlib import suppress
from typing import Any

from mcp import types

import skillpin
from skillpin_plugins.mcp.follower import Follower, McpRuns, Request, is_modern, is_paused
from skillpin_plugins.mcp.own_tools import object_schema, validate
from skillpin_plugins.mcp.results import (
    RUN_ID,
    STATUS,
    Json,
    final_result,
    pending_meta,
    pending_result,
    refusal_result,
    structured_result,
)
from skillpin_plugins.sdk.remote.exchange import json_or_text
from skillpin_plugins.server.access import current_user
from skillpin_plugins.server.exposed import ExposedTool
from skillpin_plugins.server.launch import Launch
from skillpin_plugins.server.runs import has_ended, sleep_notice
from skillpin_plugins.server.service import MAX_CALLS, RefusalError

_RUN_ID = {"type": "string", "description": "The `run_id` that a call gave in place of its result."}
_RESULT = types.Tool(
    name="run_result",
    description="Get the result of a call that gave a `run_id` because it was not finished. This waits a while. If "
    "there is no result yet, call this again, and not the tool that started the run. It also takes the answer to a "
    "question of the run.",
    input_schema=object_schema(
        "run_id",
        run_id=_RUN_ID,
        question={"type": "string", "description": "Only to answer: the id of a question that the run asks you."},
        answer={"description": "The answer to that question."},
    ),
    annotations=types.ToolAnnotations(idempotent_hint=True),
)
_CANCEL = types.Tool(
    name="run_cancel",
    description="Stop a run that is not finished, for good. What it has done so far is not undone.",
    input_schema=object_schema("run_id", run_id=_RUN_ID),
    annotations=types.ToolAnnotations(idempotent_hint=True),
)
TOOLS = {tool.name: tool for tool in (_RESULT, _CANCEL)}

_MIN_START_SECONDS = 1  # However short the wait, a mistake in the inputs should be the call's own result.


class RunTools:
    """The handlers of both tools. Each returns by the `deadline` that it is given, in the event loop's time."""

    def __init__(self, runs: McpRuns) -> None:
        self._runs = runs
        self._service = runs.service
        # The runs that were named to their callers before they were in the journal, as when a pack is slow to import.
        # One that is then refused stays, so that its caller can learn why.
        self._starting: dict[str, Launch] = {}

    async def call(
        self, request: Request, params: types.CallToolRequestParams, deadline: float
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Run one of `TOOLS`."""
        inputs = validate(TOOLS[params.name], params.arguments or {})
        run_id = inputs["run_id"]
        launch = self._starting.get(run_id)
        if launch and launch.user.name != current_user().name:
            launch = None
        if launch and params.name == _CANCEL.name and not launch.begun.done():
            return await self._cancel_start(run_id, launch)
        if launch and not await self.wait_for_start(run_id, launch, deadline):
            return self.starting(run_id, is_error=False)

        run = await self._runs.find(run_id)
        try:
            if params.name == _CANCEL.name:
                return await self._cancel(run, deadline)
            return await self._result(request, run, inputs, params.input_responses or {}, deadline)
        except RefusalError as refusal:
            return refusal_result(refusal, run.id)

    async def wait_for_start(self, run_id: str, launch: Launch, deadline: float | None) -> bool:
        """Return whether a new run is in the journal in time. Raise `RefusalError` if it was refused."""
        left = (deadline or 0) - asyncio.get_running_loop().time()
        # On an engine the caller may ask another replica next, which would say that there is no such run.
        timeout = None if self._service.project.engine else max(left, _MIN_START_SECONDS)
        await asyncio.wait([launch.begun], timeout=timeout)
        if launch.begun.done():
            await launch.under_way()
            return True
        self._starting[run_id] = launch
        launch.begun.add_done_callback(lambda _: self._forget_start(run_id, launch))
        return False

    def starting(self, run_id: str, *, is_error: bool) -> types.CallToolResult:
        """Return the result for a run that is not yet in the journal."""
        return pending_result({RUN_ID: run_id, STATUS: "running"}, [], [], is_error=is_error)

    def pending(self, tool: ExposedTool, run: skillpin.Run, *, is_error: bool) -> types.CallToolResult:
        """Return the result for a run that has not ended."""
        own = [question for question in run.questions if self._service.may_answer(run, question)]
        return pending_result(pending_meta(tool, run), run.questions, own, is_error=is_error, notice=sleep_notice(run))

    async def _result(
        self, request: Request, run: skillpin.Run, inputs: Json, replies: types.InputResponses, deadline: float
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Wait until the run has ended, or asks the caller something. The owner's approval is waited for."""

        def asks_caller(run: skillpin.Run) -> bool:
            return is_paused(run) and any(self._service.may_answer(run, question) for question in run.questions)

        tool = await self._runs.tool_of(run)
        run = await self._runs.keep_going(run)
        follower = Follower(self._runs, request)
        if not replies:  # Otherwise the client is repeating its request, whose own answer has been given.
            await self._answer(follower, run, inputs)
        await follower.apply_replies(run, replies)
        try:
            async with asyncio.timeout_at(deadline):
                run = await follower.follow(run, until=asks_caller)
        except TimeoutError:
            run = await self._runs.read(run.id)
        except asyncio.CancelledError:
            follower.withdraw_form()
            raise
        if has_ended(run):
            return await final_result(request, tool, run)
        if is_modern(request) and follower.askable(run):
            return types.InputRequiredResult(input_requests=follower.input_requests(run))
        return self.pending(tool, run, is_error=False)

    async def _answer(self, follower: Follower, run: skillpin.Run, inputs: Json) -> None:
        """Give the answer in the inputs, if there is one. It must name its question, or a repeat would answer two."""
        if "question" not in inputs and inputs.get("answer") is None:
            return
        if "question" not in inputs or "answer" not in inputs:
            raise RefusalError("bad-input", "to answer, give the question's id as `question`, and the `answer`.")
        question = next((each for each in (*run.questions, *run.answers) if each["id"] == inputs["question"]), None)
        if not question:
            ids = ", ".join(each["id"] for each in run.questions) or "none"
            raise RefusalError("unknown-question", f"the run has no such open question. It has: {ids}.")
        value = _as_schema_wants(inputs["answer"], question["schema"])
        if question in run.questions:
            await follower.answer(run, question, value)
        elif question.get("answer") != value:
            raise RefusalError("unknown-question", "that question has had another answer. Call again without yours.")
        if question["id"] in follower.rejections:
            raise RefusalError("bad-answer", follower.rejections[question["id"]])

    async def _cancel(self, run: skillpin.Run, deadline: float) -> types.CallToolResult:
        if not has_ended(run):
            launch = self._runs.cancel(run)
            left = deadline - asyncio.get_running_loop().time()
            await asyncio.wait([launch.task], timeout=max(left, _MIN_START_SECONDS))
            run = launch.result() if launch.task.done() else run
        if run.status in ("succeeded", "failed"):
            raise RefusalError("run-ended", f"the run has already {run.status}. run_result gives its result.")
        return _cancel_result(run.id, "cancelled" if has_ended(run) else "cancelling")

    async def _cancel_start(self, run_id: str, launch: Launch) -> types.CallToolResult:
        """Cancel a run before its first step. It may just have reached the journal."""
        del self._starting[run_id]
        launch.task.cancel()
        await asyncio.wait([launch.task])
        with suppress(RefusalError):
            await self._runs.cancel(await self._runs.read(run_id)).under_way()
        return _cancel_result(run_id, "cancelled")

    def _forget_start(self, run_id: str, launch: Launch) -> None:
        """Forget a run that has reached the journal, and the oldest refusals past a limit."""
        if launch.run_id:
            self._starting.pop(run_id, None)
        refused = [key for key, other in self._starting.items() if other.begun.done()]
        for key in refused[:-MAX_CALLS]:
            del self._starting[key]


def _cancel_result(run_id: str, status: str) -> types.CallToolResult:
    return structured_result({"run_id": run_id, "status": status}, {RUN_ID: run_id, STATUS: status})


def _as_schema_wants(answer: Any, schema: Json) -> Any:
    """Return an answer, or the JSON in it if it is text and may not be. Models often quote a value that has no type."""
    if isinstance(answer, str) and not skillpin.compile_schema(schema).is_valid(answer):
        return json_or_text(answer)
    return answer
