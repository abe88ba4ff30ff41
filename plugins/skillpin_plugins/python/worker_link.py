"""A worker's connection to its pool."""

import asyncio
import json
import logging
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from itertools import count
from queue import SimpleQueue
from typing import Any

from skillpin import File, SkillError
from skillpin_plugins.python import protocol
from skillpin_plugins.python.conversion import as_json
from skillpin_plugins.python.files import files_among, with_handles
from skillpin_plugins.sdk import system
from skillpin_plugins.sdk.tracing import SpanData

__tracebackhide__ = True


class _Paused(BaseException):
    """Unwinds a function that must wait for an answer or a time."""


class Link:
    """The worker's end of the socket. It is also the host of each `Context`.

    Attributes:
        requests: The pool's messages, other than its replies.
        scratch: The folder for the bytes of files.
        files: The files of the call under way, by their ids. They last until the pool has taken its result.
    """

    def __init__(self) -> None:
        self.requests: SimpleQueue[protocol.Setup | protocol.Describe | protocol.Call | protocol.Close] = SimpleQueue()
        self.scratch: str | None = None
        self.files: dict[int, File] = {}
        self._socket = system.take_link()
        self._send_lock = threading.RLock()
        self._awaited_replies: dict[int, Future[protocol.ContextReply]] = {}
        self._request_numbers = count()
        self._pid = os.getpid()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: protocol.ToPool) -> None:
        """Send a message to the pool, from any thread."""
        if os.getpid() == self._pid:  # A skill's forked child must not write into the middle of a message.
            with self._send_lock:
                self._socket.sendall(protocol.encode(message))

    def send_span(self, span: SpanData) -> None:
        """Send a span that has ended to the pool."""
        self.send(protocol.Span(type="span", span=as_json(span, repr)))

    def progress(self, done: float, total: float | None, message: str) -> None:
        """Pass `Context.progress` on."""
        self.send(protocol.ContextNotice(type="context-notice", method="progress", arguments=[done, total, message]))

    def secret(self, name: str) -> None:
        """Pass `Context.secret` on, so that the pool's process masks the value."""
        self.send(protocol.ContextNotice(type="context-notice", method="secret", arguments=[name]))

    def add_file(self, file: File) -> bool:
        """Keep a file for as long as the call lasts."""
        self.files[id(file)] = file
        return True

    def drafts(self) -> str | None:
        """Return the folder in which a new file has its bytes."""
        return self.scratch

    def handles_for(self, written: Any, original: Any) -> list[dict[str, Any]]:
        """Return the handles of the files in some JSON, which was written from `original`."""
        return [file.to_handle() for file in files_among(written, original, list(self.files.values()))]

    async def call(self, pin: str, inputs: Mapping[str, Any]) -> Any:
        """Pass `Context.call` on."""
        return await self._request("call", pin, inputs)

    async def ask(self, question: str, schema: Any, expires: str | float | None = None) -> Any:
        """Pass `Context.ask` on."""
        return await self._request("ask", question, schema, expires)

    async def sleep(self, duration: str | float) -> None:
        """Pass `Context.sleep` on."""
        await self._request("sleep", duration)

    async def use(self, key: str, inputs: Mapping[str, Any]) -> Any:
        """Pass on a call through `use`."""
        return await self._request("_use", key, inputs)

    async def step(
        self, name: str, effects: Any, work: Callable[[], Awaitable[Any]], captured: Mapping[str, Any]
    ) -> Any:
        """Do the work of a `Context.step` here, unless the pool has its result."""
        reply = await self._request("begin-step", name, effects, json.dumps(captured))
        if "number" in reply:
            try:
                outcome = {"result": as_json(await work())}
            except Exception as raised:
                error = SkillError.from_exception(raised)
                outcome = {"error": {"message": error.message, "code": error.code, "data": as_json(error.data, repr)}}
            reply = await self._request("end-step", reply["number"], outcome)
        return reply["result"]

    async def _request(self, method: protocol.ContextMethod, *arguments: Any) -> Any:
        number = next(self._request_numbers)
        future: Future[protocol.ContextReply] = Future()
        self._awaited_replies[number] = future
        written = as_json(arguments)
        files = self.handles_for(written, arguments)
        self.send({"type": "context-request", "number": number, "method": method, "arguments": written, "files": files})
        reply = await asyncio.wrap_future(future)
        if "value" in reply:
            return with_handles(reply["value"], reply.get("files", []))
        if "error" in reply:
            raise SkillError(**reply["error"])
        raise _Paused

    def _listen(self) -> None:
        stream = self._socket.makefile("rb")
        try:
            while True:
                self._dispatch(protocol.receive(stream))
        finally:  # The pool has gone, perhaps by `kill -9`. Nothing of this attempt may outlive it.
            system.kill_with_children(self._pid)

    def _dispatch(self, message: protocol.ToWorker) -> None:
        if message["type"] != "context-reply":
            self.requests.put(message)
            return
        future = self._awaited_replies.pop(message["number"])
        if future.set_running_or_notify_cancel():
            future.set_result(message)


class _LogForwarder(logging.Handler):
    """Sends each log record to the pool."""

    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link

    def emit(self, record: logging.LogRecord) -> None:
        """Send one record."""
        message = protocol.Log(
            type="log",
            logger=record.name,
            level=record.levelno,
            path=record.pathname,
            line=record.lineno,
            message=self.format(record),
        )
        self._link.send(message)


def forward_logs(link: Link) -> None:
    """Send logs, warnings and uncaught exceptions to the pool, since only its process can mask secrets."""

    def log_uncaught(arguments: Any) -> None:
        if arguments.exc_type is not SystemExit:
            exc_info = arguments.exc_type, arguments.exc_value, arguments.exc_traceback
            logging.getLogger("py.uncaught").error("An exception was not caught:", exc_info=exc_info)

    def restore_printing() -> None:
        logging.captureWarnings(False)
        threading.excepthook = threading.__excepthook__
        sys.unraisablehook = sys.__unraisablehook__

    logging.basicConfig(handlers=[_LogForwarder(link)], level=logging.INFO, format="%(message)s")
    logging.captureWarnings(True)
    threading.excepthook = log_uncaught
    sys.unraisablehook = log_uncaught
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=restore_printing)  # A forked child cannot use the link.
