"""What a worker does: it describes functions and calls them, as its pool asks."""

import asyncio
import inspect
import logging
import os
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import nullcontext
from contextvars import copy_context
from functools import cache
from importlib import import_module
from itertools import count
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from skillpin import Context, SkillError
from skillpin_plugins.python import hints
from skillpin_plugins.python.function import Function, caller
from skillpin_plugins.python.importer import Generation, module_name
from skillpin_plugins.python.loading import LoadError, load_function
from skillpin_plugins.python.protocol import frame, mark_foreign, receive
from skillpin_plugins.sdk import system, tracing

__tracebackhide__ = True

Json = dict[str, Any]


class _Unwind(BaseException):
    """Leaves a function whose question has no answer yet."""


class _Link(logging.Handler):
    """The worker's end of the socket. It is also the host of each `Context`, and passes `logging` on."""

    def __init__(self) -> None:
        super().__init__()
        self.requests: SimpleQueue[Json] = SimpleQueue()
        self._channel = system.take_link()
        self._sending = threading.RLock()
        self._waiting: dict[int, Future[Json]] = {}
        self._numbers = count()
        self._pid = os.getpid()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        stream = self._channel.makefile("rb")
        try:
            while True:
                message = receive(stream)
                if "reply" not in message:
                    self.requests.put(message)
                elif (waiting := self._waiting.pop(message["reply"])).set_running_or_notify_cancel():
                    waiting.set_result(message)
        finally:  # The pool has gone, perhaps by `kill -9`. Nothing of this attempt may outlive it.
            system.kill_with_children(self._pid)

    def send(self, message: Json) -> None:
        if os.getpid() == self._pid:  # A skill's forked child must not write into the middle of a message.
            with self._sending:
                self._channel.sendall(frame(message))

    def progress(self, done: float, total: float | None, message: str) -> None:
        self.send({"tell": "progress", "arguments": [done, total, message]})

    def secret(self, name: str) -> None:
        self.send({"tell": "secret", "arguments": [name]})

    def span(self, facts: Json) -> None:
        self.send({"span": hints.as_json(facts, repr)})

    async def call(self, pin: str, inputs: Mapping[str, Any]) -> Any:
        return await self._request("call", pin, inputs)

    async def ask(self, question: str, schema: Any) -> Any:
        return await self._request("ask", question, schema)

    async def _request(self, method: str, *arguments: Any) -> Any:
        number = next(self._numbers)
        waiting = self._waiting[number] = Future()
        self.send({"request": method, "number": number, "arguments": hints.as_json(arguments)})
        reply = await asyncio.wrap_future(waiting)
        if "value" not in reply:
            raise _Unwind if "pause" in reply else SkillError(**reply["failure"])
        return reply["value"]

    def emit(self, record: logging.LogRecord) -> None:
        facts = {name: getattr(record, name) for name in ("name", "levelno", "pathname", "lineno")}
        self.send({"log": {**facts, "msg": self.format(record)}})


def serve() -> None:
    link = _Link()
    setup = link.requests.get()
    sys.path[:] = setup["path"] or sys.path
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    logging.basicConfig(handlers=[link], level=logging.INFO, format="%(message)s")
    _log_uncaught()
    generation = Generation(*setup["generation"]).install()
    generation.share(setup["scratch"])

    def load(file: str) -> ModuleType:
        return (
            import_module(module_name(generation.package or "", file))
            if setup["is_compiled"]
            else generation.load(file)
        )

    @cache
    def function(file: str, name: str) -> Function:
        found = load_function(load, generation.shown, file, name)
        found.describe({})
        return found

    with asyncio.Runner() as loop:
        while request := link.requests.get():
            try:
                found = function(request["file"], request["name"])
                if request["do"] == "call":
                    link.send({**_call(found, request, link, loop), "reached": generation.reached()})
                else:
                    link.send({"signature": found.describe(request["defaults"])})
            except LoadError as error:
                link.send({"fault": error.facts, "error": {"message": str(error), "code": "exception"}})


def _log_uncaught() -> None:
    """Pass warnings and uncaught exceptions on as log records, since only the pool's process can mask secrets."""

    def log(news: Any) -> None:
        if news.exc_type is not SystemExit:
            facts = news.exc_type, news.exc_value, news.exc_traceback
            logging.getLogger("py.uncaught").error("An exception was not caught:", exc_info=facts)

    def print_again() -> None:
        logging.captureWarnings(False)
        threading.excepthook, sys.unraisablehook = threading.__excepthook__, sys.__unraisablehook__

    logging.captureWarnings(True)
    threading.excepthook = sys.unraisablehook = log
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=print_again)  # A forked child cannot use the link.


def _call(function: Function, request: Json, link: _Link, loop: asyncio.Runner) -> Json:
    foreign = []

    def mark(value: object) -> Json:
        foreign.append(value)
        return mark_foreign(value)

    try:
        os.chdir(request["folder"])
        with tracing.within(request["trace"]) if request["trace"] and tracing.relay(link.span) else nullcontext():
            result = caller(function, request["shape"], request["outputs"])(
                request["inputs"], Context(link, *request["context"])
            )
            result = loop.run(result, context=copy_context()) if inspect.iscoroutine(result) else result
        if isinstance(result, dict):
            result = {name: result[name] for name in request["outputs"] if name in result}
        return {"result": hints.as_json(result, mark), "has_foreign": bool(foreign)}
    except BaseException as raised:
        error = SkillError.from_exception(raised)
        return {
            "error": {
                "message": str(error.message),
                "code": str(error.code),
                "data": hints.as_json(error.data, repr),
                "retry": error.retry,
                "wait": error.wait,
            }
        }
