"""What a person does from the page: start, answer, resume, rerun, cancel and give feedback."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, StringConstraints

import skillpin
from skillpin_plugins.sdk.run_folders import act_in_child
from skillpin_plugins.sdk.typed_values import convert
from skillpin_plugins.server.access import current_user
from skillpin_plugins.server.service import RefusalError, Service, require_may_cancel
from skillpin_plugins.web.filling import read_answer, read_inputs
from skillpin_plugins.web.questions import ANSWER_TITLE
from skillpin_plugins.web.replies import Json, refusal_of

Action = Literal["answer", "resume", "rerun", "cancel"]  # A method of `Project`.
OnStarted = Callable[[str], None]  # It is given the run's id.
PersonName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^\P{Cc}*$")
]

_LOG = logging.getLogger("skillpin.serve")


class StartRequest(BaseModel):
    """A tool to run, and its filled form."""

    name: str
    filled: dict[str, Any]


class RunRequest(BaseModel):
    """The run to act on."""

    id: str


class ResumeRequest(RunRequest):
    """A run to resume, with `latest` on today's code."""

    latest: bool = False


class RerunRequest(ResumeRequest):
    """A run, and the step from which a new one is to run again."""

    step: str


class AnswerRequest(RunRequest):
    """The filled form of a question, and the name that was typed. A rejection may have a `reason`."""

    question: str
    filled: Any
    by: PersonName | None = None
    reason: str = ""


class FeedbackRequest(RunRequest):
    """A verdict on a step. `fix` is the right outputs, as typed."""

    step: str
    tag: str
    note: str = ""
    fix: str = ""
    by: PersonName | None = None


class Actions:
    """The handlers that change runs. Each replies as soon as its run is under way, and calls `on_change` then."""

    def __init__(self, service: Service, *, on_change: Callable[[], None]) -> None:
        self._service = service
        self._project = service.project
        self._on_change = on_change

    async def start(self, request: StartRequest) -> Json:
        """Start a run of an exposed tool."""
        tools = await self._service.tools(request.name)
        tool = tools.get(request.name)
        if not tool:
            raise RefusalError("unknown-tool", f'This server does not offer "{request.name}".')
        schema = tool.source.inputs.schema
        inputs = await asyncio.to_thread(read_inputs, schema, request.filled, self._project.files.get)
        return await self._launch(lambda on_started: self._service.run(tool, inputs, {"via": "web"}))

    async def answer(self, request: AnswerRequest) -> Json:
        """Answer an open question, or give an approval."""
        run = await self._get_run(request)
        question = next((question for question in run.questions if question["id"] == request.question), None)
        if not question:
            raise RefusalError("unknown-question", "This question has been answered, or its run has ended.")
        is_verified = bool(current_user().name)
        if is_verified:  # Without `access`, whoever can open the web view is the owner.
            self._service.require_may_answer(run, question)
        value = await asyncio.to_thread(read_answer, question["schema"], request.filled, ANSWER_TITLE)
        who = {"by": _name_to_record(request.by), "verified": is_verified}
        return await self._act(run, "answer", value=value, question=request.question, reason=request.reason, **who)

    async def resume(self, request: ResumeRequest) -> Json:
        """Resume a run."""
        self._service.refuse_if_draining()
        return await self._act(await self._get_run(request), "resume", latest=request.latest)

    async def rerun_warnings(self, request: RerunRequest) -> Json:
        """Return what a rerun would warn of."""
        warnings = await self._project.rerun_warnings(request.id, from_step=request.step, latest=request.latest)
        # The rerun itself goes back to the run's folder.
        return {"warnings": [warning for warning in warnings if warning["code"] != "other-folder"]}

    async def rerun(self, request: RerunRequest) -> Json:
        """Start a new run that reuses the steps before one."""
        self._service.refuse_if_draining()
        name = current_user().name
        caller = {"via": "web", "user": name} if name else {"via": "web"}
        run = await self._get_run(request)
        return await self._act(run, "rerun", from_step=request.step, latest=request.latest, caller=caller)

    async def cancel(self, request: RunRequest) -> Json:
        """Cancel a run."""
        run = await self._get_run(request)
        require_may_cancel(run)
        return await self._act(run, "cancel")

    def feedback(self, request: FeedbackRequest) -> Json:
        """Record a verdict on a step."""
        fix = None
        if request.fix.strip():
            fix = convert(request.fix, lambda value: isinstance(value, dict), "the fix", may_be_prose=True)
        by = _name_to_record(request.by)
        self._project.feedback(request.id, request.step, request.tag, fix=fix, note=request.note, by=by)
        return {"id": request.id}

    async def _get_run(self, request: RunRequest) -> skillpin.Run:
        return await asyncio.to_thread(self._project.get_run, request.id, whole=False)

    async def _act(self, run: skillpin.Run, action: Action, **options: Any) -> Json:
        """Call the project's method `action` on a run, in the folder where the run was started.

        Paths in a run's inputs count from that folder. This process cannot go there, so it may take a child process.
        """
        folder = run.folder or "."  # An engine's run has none.
        is_gone = not os.path.isdir(folder)
        if is_gone and action != "cancel":
            raise RefusalError("missing-folder", f"The run was started in {run.folder}, which is gone. Restore it.")

        async def work(on_started: OnStarted) -> skillpin.Run:
            try:
                if is_gone or os.path.samefile(folder, "."):
                    outcome: skillpin.Run = await getattr(self._project, action)(run.id, **options)
                    return outcome
                return await act_in_child(self._project, run, action, options, on_started)
            except skillpin.CheckError as error:
                raise refusal_of(error) from None

        if action == "cancel":  # It does not count as a call, so it works however busy the server is.
            return await self._launch(work)
        return await self._launch(lambda on_started: self._service.track(work(on_started)))

    async def _launch(self, work: Callable[[OnStarted], Awaitable[skillpin.Run]]) -> Json:
        """Do `work` in a task that outlives the request, and reply with the run's id once the run is under way."""
        loop = asyncio.get_running_loop()
        started: asyncio.Future[str] = loop.create_future()

        def on_started(run_id: str) -> None:
            if not started.done():
                started.set_result(run_id)

        def on_event(event: skillpin.Event) -> None:
            if event.type == "run" and event.run_id and not started.done():
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(on_started, event.run_id)

        async def drive() -> None:
            try:
                with self._project.following(on_event):
                    run = await work(on_started)
                    on_started(run.id)
            except Exception as error:
                if not started.done():
                    started.set_exception(error)
                elif not isinstance(error, RefusalError):
                    _LOG.exception("A run from the web view broke off.")

        self._service.spawn(drive())
        run_id = await asyncio.shield(started)
        self._on_change()
        return {"id": run_id}


def _name_to_record(typed: str | None) -> str:
    """Return the user's verified name or, on a server without `access`, the one that they have typed."""
    if name := current_user().name:
        return name
    if not typed:
        raise RefusalError("bad-request", "Give your name.")
    return f"web:{typed}"
