"""Warm worker processes for one snapshot of a pack. Each makes one attempt at a time; worker.py is the other end."""

import asyncio
import json
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import skillpin
from skillpin_plugins.python.loading import LoadError
from skillpin_plugins.python.protocol import HEADER, frame, receive, restore_foreign
from skillpin_plugins.sdk import system, tracing

Json = dict[str, Any]


class _Worker:
    def __init__(self, python: str, setup: Json) -> None:
        command = [python, "-P", str(Path(__file__).with_name("worker.py")), str(Path(skillpin.__file__).parent)]
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH" or setup["path"]}
        self.process, self.channel = system.start_linked(command, variables)
        self.channel.sendall(frame(setup))
        self._sending = asyncio.Lock()

    async def send(self, message: Json) -> None:
        async with self._sending:
            await asyncio.get_running_loop().sock_sendall(self.channel, frame(message))

    async def receive(self) -> Json:
        (size,) = HEADER.unpack(await self._read(HEADER.size))
        return json.loads(await self._read(size))  # type: ignore[no-any-return]

    async def _read(self, size: int) -> bytearray:
        buffer = bytearray(size)
        view = memoryview(buffer)
        while view:
            try:
                count = await asyncio.wait_for(asyncio.get_running_loop().sock_recv_into(self.channel, view), 1)
            except TimeoutError:  # A child of a dead worker may be holding the socket open.
                if self.process.poll() is None:
                    continue
                count = 0
            if not count:
                raise EOFError
            view = view[count:]
        return buffer

    def end(self, patience: float = 0) -> str:
        """Stop it and its children, and say how it ended."""
        self.channel.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        system.kill_with_children(self.process.pid)
        return system.how_it_ended(self.process.wait())


class Pool:
    """It grows to as many workers as there are calls at once. The core bounds those."""

    def __init__(self, pack: skillpin.Pack, generation: tuple[str, str, str | None, str]) -> None:
        self._python = str(pack.python or sys.executable)
        path = None if pack.python else sys.path
        self._setup = {
            "generation": generation,
            "scratch": str(pack.scratch),
            "path": path,
            "is_compiled": pack.is_compiled,
        }
        self._idle: list[_Worker] = []
        self._is_closed = False

    def describe(self, file: str, name: str, defaults: Json) -> Json:
        """Raises `LoadError`."""
        worker = self._take()
        try:
            worker.channel.setblocking(True)
            worker.channel.sendall(frame({"do": "describe", "file": file, "name": name, "defaults": defaults}))
            with worker.channel.makefile("rb") as stream:
                while (reply := receive(stream)).keys() & {"log", "span"}:
                    _pass_on(reply)
        except (EOFError, OSError):
            message = f"the process that imported {file} {worker.end(1)}"
            raise LoadError(code="import-failed", message=message, hint="What it printed may say why.") from None
        self._give_back(worker)
        if "fault" in reply:
            raise LoadError(**reply["fault"])
        return reply["signature"]  # type: ignore[no-any-return]

    def caller(
        self, file: str, name: str, shape: str, outputs: list[str], warn: Callable[[skillpin.Attempt, list[str]], None]
    ) -> Callable[[Json, skillpin.Attempt], Any]:
        """Make the `call` of an implementation. `warn` is told of the modules that it reached outside the snapshot."""

        async def call(inputs: Json, context: skillpin.Attempt) -> Any:
            facts = context.pin, context.attempt, context.idempotency_key, context.feedback
            request = {"do": "call", "file": file, "name": name, "shape": shape, "outputs": outputs, "inputs": inputs}
            request["trace"] = tracing.carrier_of(context) if tracing.is_on() else {}
            reply = await self._exchange({**request, "context": facts, "folder": os.getcwd()}, context)
            warn(context, reply.get("reached", []))
            if "error" in reply:
                raise skillpin.SkillError(**reply["error"])
            return restore_foreign(reply["result"]) if reply.get("has_foreign") else reply["result"]

        return call

    async def _exchange(self, request: Json, context: skillpin.Context) -> Json:
        worker, serving = self._take(), []
        try:
            worker.channel.setblocking(False)
            await worker.send(request)
            while not (reply := await worker.receive()).keys() & {"result", "error"}:
                if reply.keys() & {"log", "span"}:
                    _pass_on(reply)
                elif "tell" in reply:
                    getattr(context, reply["tell"])(*reply["arguments"])
                else:
                    serving.append(asyncio.create_task(_serve(worker, reply, context)))
        except (EOFError, ConnectionError):
            raise skillpin.SkillError(f"the process of {context.pin} {worker.end(0.2)}", "crashed") from None
        except BaseException:
            worker.end()
            raise
        finally:
            for task in serving:
                task.cancel()
        self._give_back(worker)
        return reply

    def _take(self) -> _Worker:
        while self._idle:
            worker = self._idle.pop()
            if worker.process.poll() is None:
                return worker
            worker.end()
        return _Worker(self._python, self._setup)

    def _give_back(self, worker: _Worker) -> None:
        self._idle.append(worker)
        if self._is_closed:
            self.close()

    def close(self) -> None:
        self._is_closed = True
        while self._idle:
            self._idle.pop().end()


async def _serve(worker: _Worker, request: Json, context: skillpin.Context) -> None:
    """A worker's `ctx.call` or `ctx.ask`."""
    reply: Json = {"reply": request["number"]}
    try:
        reply["value"] = await getattr(context, request["request"])(*request["arguments"])
    except Exception as raised:
        error = skillpin.SkillError.from_exception(raised)
        reply["failure"] = {"message": error.message, "code": error.code, "data": error.data, "retry": error.retry}
    except asyncio.CancelledError:
        raise
    except BaseException:  # The run pauses. The core knows that; the function only has to be unwound.
        reply["pause"] = True
    with suppress(OSError):
        await worker.send(reply)


def _pass_on(news: Json) -> None:
    if "span" in news:
        tracing.export(news["span"])
    else:
        _log(news["log"])


def _log(facts: Json) -> None:
    logger = logging.getLogger(facts["name"])
    if logger.isEnabledFor(facts["levelno"]):
        logger.handle(
            logger.makeRecord(
                facts["name"], facts["levelno"], facts["pathname"], facts["lineno"], facts["msg"], (), None
            )
        )
