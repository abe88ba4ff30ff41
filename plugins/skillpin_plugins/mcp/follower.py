"""Follows a run for one request, and puts its questions to the client."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Mapping
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

import skillpin
from skillpin.state import Question
from skillpin_plugins.mcp.progress import Progress
from skillpin_plugins.mcp.questions import Form, can_ask
from skillpin_plugins.server.access import is_approval
from skillpin_plugins.server.launch import Launch, Work
from skillpin_plugins.server.runs import ServedRuns, has_ended
from skillpin_plugins.server.service import RefusalError, Service

Request = ServerRequestContext[Any]

_MAX_BAD_ANSWERS = 3  # In a row. After that the question is asked no more, and the run stays paused.


def is_modern(request: Request) -> bool:
    """Return whether a request is of MCP 2026-07-28 or later."""
    return request.protocol_version in MODERN_PROTOCOL_VERSIONS


def connection_of(request: Request) -> str | None:
    """Return what the requests of one client have in common, or None if they cannot be told from another's."""
    if request.request is None:
        return "stdio"
    session_id: str | None = request.request.headers.get("mcp-session-id")
    return None if is_modern(request) else session_id


def is_paused(run: skillpin.Run) -> bool:
    """Return whether a run can do no more until somebody answers."""
    return run.status == "paused" and bool(run.questions)


class McpRuns(ServedRuns):
    """The runs that came over MCP, with the forms that clients from before 2026-07-28 are showing for them."""

    def __init__(self, service: Service) -> None:
        super().__init__(service, "mcp")
        self._forms: dict[Hashable, asyncio.Task[bool]] = {}

    def show_form(self, key: Hashable, ask: Callable[[], Coroutine[Any, Any, bool]]) -> asyncio.Task[bool]:
        """Ask a question in a task of its own, unless its form is open already. A person may outlast many requests."""
        if key not in self._forms:
            self._forms[key] = self.service.spawn(ask())
            self._forms[key].add_done_callback(lambda _: self._forms.pop(key))
        return self._forms[key]


class Follower:
    """One request's part in a run.

    A client of MCP 2026-07-28 gets the questions as the result, and sends the replies with its next request. An
    earlier client is asked while its request stays open.

    Args:
        progress: Reports the progress of the work that this launches.
        form_meta: The `_meta` of the forms that are sent to an earlier client.

    Attributes:
        launches: The work that this request has launched, until it has been waited for.
        rejections: Why the last answer did not fit, by the question's id.
    """

    def __init__(
        self, runs: McpRuns, request: Request, *, progress: Progress | None = None, form_meta: Any = None
    ) -> None:
        self.launches: list[Launch] = []
        self.rejections: dict[str, str] = {}
        self._runs = runs
        self._service = runs.service
        self._request = request
        self._progress = progress
        self._form_meta = form_meta
        self._can_ask = can_ask(request)
        self._open_form: asyncio.Task[bool] | None = None

    def launch(self, work: Work) -> Launch:
        """Start work on the run. It has a task of its own, since the SDK cancels a request again at every await."""
        launch = self._runs.launch(work, self._progress.observe if self._progress else None)
        self.launches.append(launch)
        return launch

    async def finish_launches(self) -> skillpin.Run:
        """Wait for the work that was launched, of which there must be some, and return the run as it then stands."""
        is_only_one = len(self.launches) == 1
        while self.launches:
            launch = self.launches[0]
            if self._progress:
                await self._progress.report_until(launch.task)
            else:
                await asyncio.wait([launch.task])
            self.launches.remove(launch)
            run = launch.result()
        return run if is_only_one else await self._runs.read(run.id)

    async def follow(self, run: skillpin.Run, until: Callable[[skillpin.Run], bool]) -> skillpin.Run:
        """Return the run once it has ended, or `until` holds and an earlier client has been asked all it can be."""
        while True:
            if self.launches:
                run = await self.finish_launches()
            run = await self._runs.wait(run, until)
            questions = self.askable(run)
            if not questions or is_modern(self._request):
                return run
            self._can_ask = await self._show_form(run, questions[0])
            run = await self._runs.read(run.id)

    def askable(self, run: skillpin.Run) -> list[Question]:
        """Return the open questions that can be put to the client as forms."""
        if not self._can_ask or has_ended(run):
            return []
        return [question for question in run.questions if self._service.may_answer(run, question)]

    def input_requests(self, run: skillpin.Run) -> types.InputRequests:
        """Return the forms for a client of 2026-07-28, by their questions' ids."""
        return {question["id"]: self._form_request(question) for question in self.askable(run)}

    async def apply_replies(self, run: skillpin.Run, replies: Mapping[str, object]) -> None:
        """Answer the run's questions. Declining an approval is a no, and declining another question cancels the run."""
        for question in run.questions:
            reply = replies.get(question["id"])
            if not isinstance(reply, types.ElicitResult) or not self._service.may_answer(run, question):
                continue
            if reply.action == "accept":
                await self.answer(run, question, Form(question).answer(reply.content or {}))
            elif is_approval(question):
                await self.answer(run, question, False)
            else:
                self.launches.append(self._runs.cancel(run))
                return

    async def answer(self, run: skillpin.Run, question: Question, value: Any) -> None:
        """Record an answer, and let the run go on. Why one does not fit goes to `rejections`."""
        self.rejections.pop(question["id"], None)
        launch = self.launch(self._service.answer(run, question, value, "an MCP client"))
        try:
            await launch.under_way()
        except RefusalError as refusal:
            self.launches.remove(launch)
            if refusal.code == "bad-answer":
                self.rejections[question["id"]] = str(refusal)
            elif refusal.code != "unknown-question":  # Otherwise somebody has just answered it.
                raise

    def withdraw_form(self) -> None:
        """Take back the form that this request waits for, if there is one."""
        if self._open_form:
            self._open_form.cancel()

    async def _show_form(self, run: skillpin.Run, question: Question) -> bool:
        """Wait until a question is closed, by this client or by anyone. Return False if the client gave no answer."""
        key = connection_of(self._request), run.id, question["id"]
        form = self._open_form = self._runs.show_form(key, lambda: self._ask_until_closed(run, question))
        await asyncio.wait([form])
        self._open_form = None
        return not form.cancelled() and form.result()

    async def _ask_until_closed(self, run: skillpin.Run, question: Question) -> bool:
        closed = asyncio.ensure_future(self._runs.wait(run, lambda run: question not in run.questions))
        try:
            for _ in range(_MAX_BAD_ANSWERS):
                reply = await self._elicit(question, unless=closed)
                if not reply:
                    return closed.done()
                await self.apply_replies(run, {question["id"]: reply})
                if question["id"] not in self.rejections:
                    return True
            return False
        finally:
            closed.cancel()

    async def _elicit(self, question: Question, unless: asyncio.Future[Any]) -> types.ElicitResult | None:
        """Return the client's reply to a form, or None if it cannot give one, or `unless` is done first."""
        request = self._form_request(question)
        request.params.meta = self._form_meta
        is_on_http = self._request.request is not None  # On stdio a request has no stream of its own.
        metadata = ServerMessageMetadata(related_request_id=self._request.request_id if is_on_http else None)
        asking = asyncio.ensure_future(self._request.session.send_request(request, types.ElicitResult, None, metadata))
        try:
            await asyncio.wait([asking, unless], return_when=asyncio.FIRST_COMPLETED)
            return asking.result() if asking.done() else None
        except MCPError:
            return None
        finally:
            asking.cancel()

    def _form_request(self, question: Question) -> types.ElicitRequest:
        return types.ElicitRequest(params=Form(question).request(self.rejections.get(question["id"])))
