"""What a worker does: it describes functions and calls them, as its pool asks."""

import asyncio
import inspect
import logging
import os
import signal
import socket
import sys
import threading
from functools import cache
from importlib import import_module
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from skillpin import Context, SkillError
from skillpin_plugins.python import hints
from skillpin_plugins.python.function import Function, caller
from skillpin_plugins.python.importer import Generation, module_name
from skillpin_plugins.python.loading import LoadError, load_function
from skillpin_plugins.python.wire import frame, mark_foreign, receive

__tracebackhide__ = True

Json = dict[str, Any]


class _Link(logging.Handler):
    """The worker's end of the socket. It is also the host of each `Context`, and passes `logging` on."""

    def __init__(self) -> None:
        super().__init__()
        self.requests: SimpleQueue[Json] = SimpleQueue()
        self._channel = socket.socket(fileno=os.dup(0))
        self._sending = threading.RLock()
        self._pid = os.getpid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        stream = self._channel.makefile("rb")
        try:
            while True:
                self.requests.put(receive(stream))
        finally:  # The pool has gone, perhaps by `kill -9`. Nothing of this attempt may outlive it.
            os.killpg(self._pid, signal.SIGKILL)

    def send(self, message: Json) -> None:
        if os.getpid() == self._pid:  # A skill's forked child must not write into the middle of a message.
            with self._sending:
                self._channel.sendall(frame(message))

    def report(self, event: str, data: Json) -> None:
        self.send({event: data})

    def emit(self, record: logging.LogRecord) -> None:
        facts = {name: getattr(record, name) for name in ("name", "levelno", "levelname", "pathname", "lineno")}
        self.send({"log": {**facts, "msg": self.format(record)}})


def serve() -> None:
    link = _Link()
    setup = link.requests.get()
    sys.path[:] = setup["path"] or sys.path
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    logging.basicConfig(handlers=[link], level=logging.INFO, format="%(message)s")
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
                is_call = request["do"] == "call"
                link.send(
                    _call(found, request, link, loop) if is_call else {"signature": found.describe(request["defaults"])}
                )
            except LoadError as error:
                link.send({"fault": error.facts, "error": {"message": str(error), "code": "exception"}})


def _call(function: Function, request: Json, link: _Link, loop: asyncio.Runner) -> Json:
    foreign = []

    def mark(value: object) -> Json:
        foreign.append(value)
        return mark_foreign(value)

    try:
        os.chdir(request["folder"])
        result = caller(function, request["shape"], request["outputs"])(
            request["inputs"], Context(link, *request["context"])
        )
        result = loop.run(result) if inspect.iscoroutine(result) else result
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
            }
        }
