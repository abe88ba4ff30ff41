"""Serves skillpin as an A2A agent: its routes, and the protocol's methods."""

import logging
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import RequestHandler
from a2a.server.routes import DefaultServerCallContextBuilder, create_jsonrpc_routes
from a2a.utils import constants, errors
from a2a.utils.proto_utils import validate_proto_required_fields
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

import skillpin
from skillpin_plugins.a2a import incoming
from skillpin_plugins.a2a.callees import Callees
from skillpin_plugins.a2a.card import agent_card
from skillpin_plugins.a2a.extension import OLD_CARD_PATH, identity
from skillpin_plugins.a2a.outgoing import with_refusal
from skillpin_plugins.a2a.rings import Search
from skillpin_plugins.a2a.tasks import Tasks, Update
from skillpin_plugins.sdk import tracing
from skillpin_plugins.server import Server
from skillpin_plugins.server.access import current_user
from skillpin_plugins.server.files import STORE_CODES
from skillpin_plugins.server.guard import error_response
from skillpin_plugins.server.runs import has_ended
from skillpin_plugins.server.service import RefusalError, Service

_SETTLED = constants.TERMINAL_TASK_STATES | constants.INTERRUPTED_TASK_STATES
_MAX_SEARCHED_RUNS = 10_000  # For a list of tasks.
_MIN_SECRET_CONTEXT_LENGTH = 32  # A UUID has as many characters.
_MAX_CONTEXT_LENGTH = 200
_BASE_URL = "base_url"
_SERVER_FAULTS = ("busy", "interrupted", "internal", *STORE_CODES)
_LOG = logging.getLogger("skillpin.serve")


def routes(server: Server) -> list[BaseRoute]:
    """Return the routes of the card, of /a2a and of /a2a/ring, and start to resume the tasks that were interrupted."""
    service = server.service
    own_name = identity(service.project.root)
    callees = Callees(service.project, own_name)

    async def card(request: Request) -> JSONResponse:
        url = f"{request.base_url}a2a"
        tools = await service.tools()
        calls = {name: found for name, tool in tools.items() if (found := await callees.calls_of(tool))}
        name = service.project.root.name
        document = agent_card(name, tools, url, needs_token=server.needs_token, project=own_name, calls=calls)
        return JSONResponse(document, headers={"Cache-Control": "no-cache"})

    async def ring(request: Request) -> Response:
        try:
            search = Search.model_validate_json(await request.body())
        except ValueError:
            return error_response(400, "bad-chain", 'Send {"skill": ID, "chain": [PROJECT, ...]}.')
        tool = (await service.tools()).get(search.skill)
        found = await callees.find_ring(await callees.calls_of(tool), search) if tool else None
        return JSONResponse(found.model_dump() if found else None)

    logging.getLogger("a2a").setLevel(logging.CRITICAL)  # It logs a traceback for each mistake of a caller.
    tasks = Tasks(service)
    service.spawn(tasks.resume_interrupted())
    return [
        Route(constants.AGENT_CARD_WELL_KNOWN_PATH, card),
        Route(OLD_CARD_PATH, card),
        Route("/a2a/ring", ring, methods=["POST"]),
        *create_jsonrpc_routes(Handler(service, tasks), "/a2a", _ContextBuilder(), enable_v0_3_compat=True),
    ]


class _ContextBuilder(DefaultServerCallContextBuilder):
    """Adds the address by which a request has come, for the links to files."""

    def build(self, request: Request) -> ServerCallContext:
        """Return the context of a request."""
        context = super().build(request)
        context.state[_BASE_URL] = str(request.base_url)
        return context


class Handler(RequestHandler):
    """The methods of A2A. A task is a run, and has that run's id."""

    def __init__(self, service: Service, tasks: Tasks) -> None:
        self._service = service
        self._tasks = tasks
        self._identity = identity(service.project.root)

    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        """Start or answer a task, and return it once it has settled, unless the caller wants it at once."""
        task_id = _task_id(params)
        with self._tasks.runs.subscribe(task_id) as events:
            with _as_protocol_errors(params.message.task_id):
                task = await self._receive(task_id, params, context)
            with _as_protocol_errors(task_id):
                if params.configuration.return_immediately or task.status.state in _SETTLED:
                    return task
                async with aclosing(self._tasks.follow(task, events, context.state[_BASE_URL])) as updates:
                    async for update in updates:
                        if isinstance(update, types.TaskStatusUpdateEvent) and update.status.state in _SETTLED:
                            break
                return await self._task(task_id, context)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update]:
        """Start or answer a task, and stream what happens to it."""
        task_id = _task_id(params)
        with self._tasks.runs.subscribe(task_id) as events:
            with _as_protocol_errors(params.message.task_id):
                task = await self._receive(task_id, params, context)
            with _as_protocol_errors(task_id):
                async for update in self._tasks.follow(task, events, context.state[_BASE_URL]):
                    yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update]:
        """Stream what happens to a task that has not ended."""
        with _as_protocol_errors(params.id), self._tasks.runs.subscribe(params.id) as events:
            task = await self._task(params.id, context)
            if task.status.state in constants.TERMINAL_TASK_STATES:
                raise errors.UnsupportedOperationError("The task has ended. Get it, to see how.")
            async for update in self._tasks.follow(task, events, context.state[_BASE_URL]):
                yield update

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        """Return a task as it stands."""
        with _as_protocol_errors(params.id):
            return await self._task(params.id, context)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        """Cancel a task, and return it."""
        with _as_protocol_errors(params.id):
            run = await self._tasks.runs.find(params.id)
            if not has_ended(run):
                run = await self._tasks.runs.cancel(run).finished()
            if run.status in ("succeeded", "failed"):
                raise errors.TaskNotCancelableError(f"The task has {run.status} already.")
            return self._tasks.task(run)

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        """Return a page of the tasks that the user may follow, the last changed first.

        Without `access`, callers cannot be told apart, so knowing a context's id stands for the right to see its tasks.
        """
        if not current_user().name and len(params.context_id) < _MIN_SECRET_CONTEXT_LENGTH:
            raise errors.InvalidParamsError(
                f"Tasks are listed by a contextId that cannot be guessed: {_MIN_SECRET_CONTEXT_LENGTH} characters "
                "or more."
            )
        size = params.page_size if params.HasField("page_size") else constants.DEFAULT_LIST_TASKS_PAGE_SIZE
        if not 1 <= size <= constants.MAX_LIST_TASKS_PAGE_SIZE:
            raise errors.InvalidParamsError(f"pageSize must be from 1 to {constants.MAX_LIST_TASKS_PAGE_SIZE}.")
        with _as_protocol_errors():
            runs = await self._tasks.runs.latest(_MAX_SEARCHED_RUNS)
            if params.context_id:
                runs = [run for run in runs if run.caller and run.caller["context"] == params.context_id]
            tasks = [self._tasks.task(run) for run in runs]
            tasks = [task for task in tasks if _passes_filters(task, params)]
            tasks.sort(key=lambda task: -task.status.timestamp.ToNanoseconds())

            tokens = ["", *(task.id for task in tasks)]  # A page's token is the id of the task before it.
            if params.page_token not in tokens:
                raise errors.InvalidParamsError("That pageToken is not one of this list. Start again without it.")
            rest = tasks[tokens.index(params.page_token) :]
            page = rest[:size]
            if params.include_artifacts:
                page = [await self._task(task.id, context) for task in page]
            token = page[-1].id if len(rest) > size else ""
            return types.ListTasksResponse(tasks=page, next_page_token=token, page_size=size, total_size=len(tasks))

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        """Refuse, since there is only the one card."""
        raise errors.UnsupportedOperationError("The agent card says all there is.")

    async def _refuse_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _refuse_push
    on_delete_task_push_notification_config = _refuse_push
    on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = _refuse_push

    async def _task(self, task_id: str, context: ServerCallContext) -> types.Task:
        return await self._tasks.whole_task(task_id, context.state[_BASE_URL])

    async def _receive(self, task_id: str, request: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        """Start the task that a message asks for, or answer the one that it names."""
        message = request.message
        metadata = incoming.read_metadata(request)
        if request.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        if message.task_id:
            return await self._answer(await self._tasks.live_run(task_id), request, metadata.get("question"), context)
        if len(message.context_id) > _MAX_CONTEXT_LENGTH:
            raise errors.InvalidParamsError(f"A contextId may have {_MAX_CONTEXT_LENGTH} characters.")
        chain = incoming.read_chain(metadata, self._identity)
        tool, inputs = incoming.read_call(message, metadata, await self._service.tools())
        caller = {
            "context": message.context_id or str(uuid.uuid4()),
            "chain": chain,
            **tracing.incoming(context.state["headers"]),
        }
        await self._tasks.start(task_id, tool, inputs, caller)
        with _as_protocol_errors(task_id):
            return await self._task(task_id, context)

    async def _answer(
        self, run: skillpin.Run, request: types.SendMessageRequest, question_id: Any, context: ServerCallContext
    ) -> types.Task:
        """Answer the question with that id or, without one, the first that the caller may answer."""
        task = self._tasks.task(run)
        delivery = f"a2a:{incoming.fingerprint(request)[:12]}"
        if request.message.context_id not in ("", task.context_id):
            raise errors.InvalidParamsError("The task belongs to another context.")
        if any(delivery in (answer["by"], answer.get("key")) for answer in run.answers):
            # It is delivered twice, and must not answer the next question.
            return await self._task(run.id, context)
        if not run.questions:
            raise errors.UnsupportedOperationError(f"The task has no open question. Its run is {run.status}.")
        candidates = [question for question in run.questions if question_id in (None, question["id"])]
        if not candidates:
            raise errors.InvalidParamsError(f"The task has no such open question. Its run is {run.status}.")
        question = next((each for each in candidates if self._service.may_answer(run, each)), candidates[0])
        try:
            await self._tasks.answer(run, question, incoming.read_answer(request.message, question), delivery)
        except RefusalError as error:
            if error.code not in ("bad-answer", "not-allowed", "other-approver") or task.status.state not in _SETTLED:
                raise
            return with_refusal(task, error.code, str(error))
        return await self._task(run.id, context)


@contextmanager
def _as_protocol_errors(run_id: str = "") -> Iterator[None]:
    """Turn every exception into one of A2A's, which names the run if there is one."""
    try:
        yield
    except Exception as cause:
        error = _protocol_error(cause)
        details = error.data or {}
        if run_id and "run" not in details and not isinstance(error, errors.TaskNotFoundError):
            error = type(error)(f"{error.message}\nrun: {run_id:.200}", {**details, "run": run_id[:200]})
        raise error from None


def _protocol_error(error: Exception) -> errors.A2AError:
    """Return what a caller may learn of an exception. The SDK would send the text of any."""
    if isinstance(error, errors.A2AError):
        return error
    if not isinstance(error, RefusalError | skillpin.SkillError):
        _LOG.error("An A2A request failed.", exc_info=error)
        return errors.InternalError("The request failed. The server's log says why.")
    if error.code == "unknown-run":
        return errors.TaskNotFoundError()
    error_class = errors.InternalError if error.code in _SERVER_FAULTS else errors.InvalidParamsError
    return error_class(str(error), {"code": error.code})


def _task_id(request: types.SendMessageRequest) -> str:
    """Return the id of a message's task. A new one is named after its message, so that a second delivery finds it."""
    with _as_protocol_errors():
        validate_proto_required_fields(request)
        return request.message.task_id or f"a2a-{incoming.fingerprint(request)}"


def _passes_filters(task: types.Task, params: types.ListTasksRequest) -> bool:
    is_recent = task.status.timestamp.ToNanoseconds() >= params.status_timestamp_after.ToNanoseconds()
    return is_recent and params.status in (types.TaskState.TASK_STATE_UNSPECIFIED, task.status.state)
