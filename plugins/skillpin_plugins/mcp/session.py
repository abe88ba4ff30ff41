"""One session with a server, from its start to its end, and the errors of its requests as `SkillError`."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import httpx2
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.client.session import ClientSession
from mcp.client.streamable_http import MCP_SESSION_ID
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

import skillpin
from skillpin_plugins.mcp.oauth import AddSecret, as_skill_error
from skillpin_plugins.mcp.transports import HttpTransport, StdioTransport, collect_http_errors
from skillpin_plugins.sdk.proxies import proxy_note
from skillpin_plugins.sdk.remote.exchange import excerpt, json_or_text
from skillpin_plugins.sdk.remote.kind import Remote
from skillpin_plugins.sdk.remote.statuses import status_error

T = TypeVar("T")
QuestionHandler = Callable[[types.ElicitRequestParams], Awaitable[types.ElicitResult | types.ErrorData]]

START_TIMEOUT = 30.0


def start_timeout(remote: Remote) -> float:
    """Return the seconds that a server has to start, and to list its tools. Its own `timeout` can make that longer."""
    return max(START_TIMEOUT, remote.timeout or 0)


class Session:
    """A session, which starts to connect when it is made. Use it on one event loop.

    Attributes:
        task: Holds the session open. The SDK wants it opened and closed by one task.
        ended: Set when the session can carry no more requests.
        is_listed: Whether the tools were listed in this session, and the server has announced no change since.
    """

    def __init__(self, remote: Remote, root: Path, add_secret: AddSecret) -> None:
        self.remote = remote
        self.ended = asyncio.Event()
        self.is_listed = False
        self._question_handlers: list[QuestionHandler] = []  # One for each call under way.
        self._transport: HttpTransport | StdioTransport
        if remote.url:
            self._transport = HttpTransport(remote, self.ended, add_secret)
        else:
            self._transport = StdioTransport(remote, root, self.ended)
        self._requests = 0  # Those under way.
        self._is_forgotten = False  # By the server. The session ends once each request has had its own answer.
        self._session: ClientSession | None = None
        self._has_tried = asyncio.Event()  # Set once connecting has succeeded or failed.
        self._end_cause = "it ended"
        self._sign_in_error: OAuthError | None = None  # If that is why it could not connect.
        self._http_errors: list[httpx2.Response] = []  # Those of connecting.
        self.task = asyncio.create_task(self._hold_open(), context=Context())

    @property
    def is_usable(self) -> bool:
        """Whether a new request may go to this session."""
        return not self.ended.is_set() and not self._is_forgotten

    async def send(self, request: Callable[[ClientSession], Awaitable[T]], on_question: QuestionHandler | None) -> T:
        """Make a request and return its result.

        Raises:
            SessionNotFoundError: The server has forgotten this session, and did not look at the request.
            SkillError: Anything else went wrong.
        """
        await self._has_tried.wait()
        if self._sign_in_error:
            raise as_skill_error(self._sign_in_error, self.remote, "connection")
        if not self._session or self.ended.is_set():
            error = await self._connection_error(f"cannot connect to {self.remote}", "connection")
            raise _with_wait(error, self._http_errors)
        self._requests += 1
        if on_question:
            self._question_handlers.append(on_question)
        try:
            return await self._request(self._session, request)
        finally:
            self._requests -= 1
            if on_question:
                self._question_handlers.remove(on_question)
            if self._is_forgotten and not self._requests:
                self.ended.set()

    async def _request(self, session: ClientSession, request: Callable[[ClientSession], Awaitable[T]]) -> T:
        http_errors = collect_http_errors()
        try:
            return await request(session)
        except SessionNotFoundError:
            self._is_forgotten = True
            raise
        except OAuthError as error:
            raise as_skill_error(error, self.remote, "remote-error") from None
        except ConnectionClosedError as error:
            cause = _describe(error, http_errors)
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                self.ended.set()
                raise await self._connection_error(f"cannot connect to {self.remote}", "connection", cause) from None
            lost = await self._connection_error(f"lost {self.remote} during a call", "crashed", cause)
            raise _with_wait(lost, http_errors) from None
        except MCPError as error:
            if http_errors and await self._was_ignored(session, http_errors[-1]):
                raise SessionNotFoundError(error.code, error.message) from None
            is_our_mistake = error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
            is_refused = any(reply.is_client_error and reply.status_code not in (408, 429) for reply in http_errors)
            message = f"{self.remote} answered with an error: {_describe(error, http_errors)}"
            retry = not (is_our_mistake or is_refused)
            refusal = skillpin.SkillError(message, "remote-error", {"code": error.code}, retry=retry)
            raise _with_wait(refusal, http_errors) from None
        except ValidationError as error:
            first = error.errors()[0]
            message = f"the reply of {self.remote} is not MCP: {'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise skillpin.SkillError(message, "remote-error") from None

    async def _was_ignored(self, session: ClientSession, refusal: httpx2.Response) -> bool:
        """Return whether a reply of 400 means what 404 should: the server has forgotten the session, and did nothing.

        A tool that has run may answer 400 too. So a ping is sent. If it is refused, the session is forgotten. Only if
        it is refused in the same words was the request turned away for that reason.
        """
        request = refusal.request
        if refusal.status_code != 400 or MCP_SESSION_ID not in request.headers:
            return False
        http_errors = collect_http_errors()
        with suppress(MCPError, OAuthError, ValidationError, TimeoutError):
            async with asyncio.timeout(start_timeout(self.remote)):
                await session.send_ping()
        if not http_errors or http_errors[-1].status_code not in (400, 404):
            return False
        self._is_forgotten = True
        is_an_answer = "method" not in json.loads(request.content)  # To a question of a tool, which had begun.
        return not is_an_answer and http_errors[-1].status_code == 400 and _words(http_errors[-1]) == _words(refusal)

    def close(self) -> None:
        """Start to end the session. `task` is done once it has ended."""
        is_connecting = not self._has_tried.is_set() and not self.ended.is_set()
        if is_connecting:
            self.task.cancel()
        self.ended.set()

    async def _hold_open(self) -> None:
        http_errors = self._http_errors = collect_http_errors()
        seconds = start_timeout(self.remote)
        try:
            async with asyncio.timeout(seconds) as timeout, self._client() as client:
                timeout.reschedule(None)
                self._session = client.session
                self._has_tried.set()
                await self.ended.wait()
        except Exception as error:
            if isinstance(first := _first_of(error), OAuthError):
                self._sign_in_error = first
            self._end_cause = f"no answer in {seconds:g} s" if timeout.expired() else _describe(error, http_errors)
        finally:
            self.ended.set()
            self._has_tried.set()

    def _client(self) -> Client:
        return Client(
            self._transport.open(),
            client_info=types.Implementation(name="skillpin", version=version("skillpin")),
            message_handler=self._on_message,
            elicitation_callback=self._on_question,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            validate_tool_results=False,  # The skill's own contract is what counts.
            cache=None,
        )

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.is_listed = False

    async def _on_question(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        """Hand a question to the one call under way. Before 2026-07-28, a question does not say whose it is."""
        if len(self._question_handlers) == 1:
            return await self._question_handlers[0](params)
        message = f"skillpin cannot tell which call this question is for. Give {self.remote} `concurrency: 1`."
        return types.ErrorData(code=types.INVALID_REQUEST, message=message)

    async def _connection_error(self, what: str, code: str, cause: str = "") -> skillpin.SkillError:
        """Return the error for a failed connection. A process is ended first, so that all its stderr can be shown."""
        if not self.remote.url:
            self.ended.set()
            await asyncio.wait([self.task])
        stderr = self._transport.stderr_tail()
        tail = f". Its stderr ends with:\n{stderr}" if stderr else ""
        if self.remote.url:
            tail += proxy_note(self.remote.url)
        return skillpin.SkillError(f"{what} ({self._transport.address}): {cause or self._end_cause}{tail}", code)


def _describe(error: BaseException, http_errors: list[httpx2.Response]) -> str:
    """Return the cause of one of the SDK's errors, with the last HTTP status that was an error."""
    error = _first_of(error)
    if isinstance(error, ConnectionClosedError):
        error = error.__cause__ or error
    if isinstance(error, httpx2.HTTPStatusError):  # Its own text holds the whole URL, which may have a key in it.
        return _status_line(error.response)
    text = excerpt(str(error)) or type(error).__name__
    return f"{text} ({_status_line(http_errors[-1])})" if http_errors else text


def _first_of(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _with_wait(error: skillpin.SkillError, http_errors: list[httpx2.Response]) -> skillpin.SkillError:
    """Return the error with the wait that the last refusal asks for. After too long a wait there is no retry."""
    if http_errors and (header := http_errors[-1].headers.get("Retry-After")):
        asked = status_error(error.message, http_errors[-1].status_code, header)
        return skillpin.SkillError(asked.message, error.code, error.data, retry=asked.retry, wait=asked.wait)
    return error


def _words(refusal: httpx2.Response) -> object:
    """Return the body of a refusal, without the id of its request."""
    body = json_or_text(refusal.text)
    return {**body, "id": None} if isinstance(body, dict) else body


def _status_line(response: httpx2.Response) -> str:
    return f"HTTP {response.status_code} {response.reason_phrase}"
