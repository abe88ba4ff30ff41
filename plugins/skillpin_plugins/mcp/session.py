"""One session with a server, from its start to its end, and the errors of its requests as `SkillError`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import httpx2
from mcp import Client, types
from mcp.client.session import ClientSession
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

import skillpin
from skillpin_plugins.mcp.transports import HttpTransport, StdioTransport, collect_http_errors
from skillpin_plugins.sdk.remote.exchange import excerpt
from skillpin_plugins.sdk.remote.kind import Remote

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

    def __init__(self, remote: Remote, root: Path) -> None:
        self.remote = remote
        self.ended = asyncio.Event()
        self.is_listed = False
        self._question_handlers: list[QuestionHandler] = []  # One for each call under way.
        self._transport = HttpTransport(remote, self.ended) if remote.url else StdioTransport(remote, root, self.ended)
        self._session: ClientSession | None = None
        self._has_tried = asyncio.Event()  # Set once connecting has succeeded or failed.
        self._end_cause = "it ended"
        self.task = asyncio.create_task(self._hold_open(), context=Context())

    async def send(self, request: Callable[[ClientSession], Awaitable[T]], on_question: QuestionHandler | None) -> T:
        """Make a request and return its result.

        Raises:
            SessionNotFoundError: The server has forgotten this session, and did not look at the request.
            SkillError: Anything else went wrong.
        """
        await self._has_tried.wait()
        if not self._session or self.ended.is_set():
            raise await self._connection_error(f"cannot connect to {self.remote}", "connection")
        http_errors = collect_http_errors()
        if on_question:
            self._question_handlers.append(on_question)
        try:
            return await request(self._session)
        except SessionNotFoundError:
            self.ended.set()
            raise
        except ConnectionClosedError as error:
            cause = _describe(error, http_errors)
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                self.ended.set()
                raise await self._connection_error(f"cannot connect to {self.remote}", "connection", cause) from None
            raise await self._connection_error(f"lost {self.remote} during a call", "crashed", cause) from None
        except MCPError as error:
            is_our_mistake = error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
            is_refused = any(reply.is_client_error and reply.status_code not in (408, 429) for reply in http_errors)
            message = f"{self.remote} answered with an error: {_describe(error, http_errors)}"
            retry = not (is_our_mistake or is_refused)
            raise skillpin.SkillError(message, "remote-error", {"code": error.code}, retry=retry) from None
        except ValidationError as error:
            first = error.errors()[0]
            message = f"the reply of {self.remote} is not MCP: {'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise skillpin.SkillError(message, "remote-error") from None
        finally:
            if on_question:
                self._question_handlers.remove(on_question)

    def close(self) -> None:
        """Start to end the session. `task` is done once it has ended."""
        is_connecting = not self._has_tried.is_set() and not self.ended.is_set()
        if is_connecting:
            self.task.cancel()
        self.ended.set()

    async def _hold_open(self) -> None:
        http_errors = collect_http_errors()
        seconds = start_timeout(self.remote)
        try:
            async with asyncio.timeout(seconds) as timeout, self._client() as client:
                timeout.reschedule(None)
                self._session = client.session
                self._has_tried.set()
                await self.ended.wait()
        except Exception as error:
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
        return skillpin.SkillError(f"{what} ({self._transport.address}): {cause or self._end_cause}{tail}", code)


def _describe(error: BaseException, http_errors: list[httpx2.Response]) -> str:
    """Return the cause of one of the SDK's errors, with the last HTTP status that was an error."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        error = error.__cause__ or error
    if isinstance(error, httpx2.HTTPStatusError):  # Its own text holds the whole URL, which may have a key in it.
        return _status_line(error.response)
    text = excerpt(str(error)) or type(error).__name__
    return f"{text} ({_status_line(http_errors[-1])})" if http_errors else text


def _status_line(response: httpx2.Response) -> str:
    return f"HTTP {response.status_code} {response.reason_phrase}"
