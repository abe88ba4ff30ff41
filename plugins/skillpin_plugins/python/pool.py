"""Warm worker processes for one snapshot of a pack. Each makes one attempt at a time; worker.py is the other end."""

import asyncio
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import skillpin
from skillpin_plugins.python import protocol
from skillpin_plugins.python.description import FunctionDescription, Shape
from skillpin_plugins.python.files import handles_in
from skillpin_plugins.python.foreign import restore_foreign
from skillpin_plugins.python.importer import Location
from skillpin_plugins.python.loading import LoadError, LoadFailure
from skillpin_plugins.python.remote_steps import RemoteSteps
from skillpin_plugins.sdk import system, tracing
from skillpin_plugins.sdk.files import files_in

Json = dict[str, Any]

_LIVENESS_INTERVAL = 1  # Seconds between checks that a silent worker is still alive.
_CLOSE_TIMEOUT = 12  # Seconds for which a worker may be silent while it closes its resources.
_closing: set[threading.Thread] = set()  # Each waits for one such worker.


class Pool:
    """The workers of one snapshot. There are as many as there are calls at once, which the core limits."""

    def __init__(self, pack: skillpin.Pack, location: Location) -> None:
        self._python = str(pack.python or sys.executable)
        self._setup = protocol.Setup(
            type="setup",
            location=location._asdict(),
            scratch=str(pack.scratch),
            sys_path=None if pack.python else sys.path,
            is_compiled=pack.is_compiled,
            provided=protocol.ProvidedData(
                pack=pack.name,
                config=pack.provided.config,
                root=str(pack.provided.root),
                lent=list(pack.provided.resources),
            ),
        )
        self._idle: list[_Worker] = []
        self._is_closed = False
        self._has_resources = False

    def describe(self, file: str, name: str, defaults: Json, errors: dict[str, str]) -> FunctionDescription:
        """Have a worker import and describe the function `name` in `file`. Raises `LoadError`."""
        request = protocol.Describe(type="describe", file=file, name=name, errors=errors, defaults=defaults)
        worker = self._acquire()
        try:
            answer = worker.describe(request)
        except (EOFError, OSError):
            message = f"the process that imported {file} {worker.stop(timeout=1)}"
            raise LoadError(LoadFailure("import-failed", message, "What it printed may say why.")) from None
        self._release(worker)
        if answer["type"] == "load-failed":
            raise LoadError(LoadFailure(**answer["failure"]))
        if needs := answer["function"].get("needs"):
            self._has_resources |= bool(needs["resources"])
        return answer["function"]

    def make_call(
        self,
        file: str,
        name: str,
        *,
        errors: dict[str, str],
        shape: Shape,
        outputs: list[str],
        file_outputs: list[str],
        has_file_inputs: bool,
        warn: Callable[[skillpin.Attempt, list[str]], None],
    ) -> Callable[[Json, skillpin.Attempt], Awaitable[Any]]:
        """Return the `call` of an implementation that runs the function `name` in `file` in a worker.

        After each call, `warn` is given the modules outside the snapshot that the worker has imported.
        """

        async def call(inputs: Json, attempt: skillpin.Attempt) -> Any:
            request = protocol.Call(
                type="call",
                file=file,
                name=name,
                errors=errors,
                shape=shape,
                outputs=outputs,
                file_outputs=file_outputs,
                inputs=inputs,
                files=handles_in(inputs) if has_file_inputs else [],
                context=_context_data(attempt),
                trace=tracing.carrier_of(attempt) if tracing.is_on() else {},
                folder=os.getcwd(),
            )
            answer = await self._call(request, attempt)
            if answer["type"] == "load-failed":
                raise skillpin.SkillError(answer["failure"]["message"], "exception")
            warn(attempt, answer["outside_imports"])
            if "error" in answer:
                raise skillpin.SkillError(**answer["error"])
            if answer["has_foreign"]:
                return restore_foreign(answer["result"])
            return answer["result"]

        return call

    def close(self) -> None:
        """Stop the idle workers now, and each busy one when it has answered."""
        self._is_closed = True
        while self._idle:
            worker = self._idle.pop()
            if self._has_resources:
                _close_in_background(worker)
            else:
                worker.stop()

    async def _call(
        self, request: protocol.Call, context: skillpin.Context
    ) -> protocol.CallEnded | protocol.LoadFailed:
        worker = self._acquire()
        try:
            answer = await worker.call(request, context)
            if answer["type"] == "call-ended":
                _take_over(answer.get("files", []))
        except (EOFError, ConnectionError):
            raise skillpin.SkillError(f"the process of {context.pin} {worker.stop(timeout=0.2)}", "crashed") from None
        except BaseException:  # A timeout or a cancel, which only ending the process can enforce.
            worker.stop()
            raise
        self._release(worker)
        return answer

    def _acquire(self) -> "_Worker":
        while self._idle:
            worker = self._idle.pop()
            if worker.is_alive:
                return worker
            worker.stop()
        return _Worker(self._python, self._setup)

    def _release(self, worker: "_Worker") -> None:
        self._idle.append(worker)
        if self._is_closed:
            self.close()


class _Worker:
    """One worker process, and the pool's end of its socket."""

    def __init__(self, python: str, setup: protocol.Setup) -> None:
        command = [python, "-P", str(Path(__file__).with_name("worker.py")), str(Path(skillpin.__file__).parent)]
        variables = dict(os.environ)
        if not setup["sys_path"]:  # An isolated pack must see no libraries but its own.
            variables.pop("PYTHONPATH", None)
        self._process, self._socket = system.start_linked(command, variables)
        self._socket.sendall(protocol.encode(setup))
        self._send_lock = asyncio.Lock()

    @property
    def is_alive(self) -> bool:
        """Whether the process is still running."""
        return self._process.poll() is None

    def describe(self, request: protocol.Describe) -> protocol.Described | protocol.LoadFailed:
        """Send a request, and block until it is answered."""
        self._socket.setblocking(True)
        self._socket.sendall(protocol.encode(request))
        with self._socket.makefile("rb") as stream:
            while True:
                message: protocol.ToPool = protocol.receive(stream)
                if message["type"] == "described" or message["type"] == "load-failed":
                    return message
                _forward_telemetry(message)

    async def call(self, request: protocol.Call, context: skillpin.Context) -> protocol.CallEnded | protocol.LoadFailed:
        """Send a request, and serve the function's uses of its `context` until it has ended."""
        replies = []
        steps = RemoteSteps(context)
        try:
            self._socket.setblocking(False)
            await self._send(request)
            while True:
                message = await self._receive()
                if message["type"] == "call-ended" or message["type"] == "load-failed":
                    return message
                if message["type"] == "context-notice":
                    getattr(context, message["method"])(*message["arguments"])
                elif message["type"] == "context-request":
                    replies.append(asyncio.create_task(self._reply(message, context, steps)))
                else:
                    _forward_telemetry(message)
        finally:
            steps.cancel()
            for task in replies:
                task.cancel()

    def close(self) -> None:
        """Let it close its resources, and then stop it. This blocks."""
        with suppress(EOFError, OSError):
            self._socket.settimeout(_CLOSE_TIMEOUT)
            self._socket.sendall(protocol.encode(protocol.Close(type="close")))
            with self._socket.makefile("rb") as stream:
                while (message := protocol.receive(stream))["type"] != "close":
                    _forward_telemetry(message)
        self.stop()

    def stop(self, timeout: float = 0) -> str:
        """Kill the process and its children, unless it exits within `timeout` seconds, and say how it ended."""
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        system.kill_with_children(self._process.pid)
        return system.how_it_ended(self._process.wait())

    async def _reply(self, request: protocol.ContextRequest, context: skillpin.Context, steps: RemoteSteps) -> None:
        """Make a call, ask a question, sleep or record a step for the worker, and send it the outcome."""
        adapted: dict[str, Callable[..., Awaitable[Any]]] = {
            "begin-step": steps.begin,
            "end-step": steps.end,
            "ask": lambda question, schema, expires: context.ask(question, schema, expires=expires),
        }
        method = adapted.get(request["method"]) or getattr(context, request["method"])
        reply = protocol.ContextReply(type="context-reply", number=request["number"])
        try:
            _take_over(request["files"])
            value = await method(*request["arguments"])
            if any(files_in(value)):
                reply["files"] = await asyncio.to_thread(handles_in, value)
            reply["value"] = value
        except Exception as raised:
            error = skillpin.SkillError.from_exception(raised)
            reply["error"] = {"message": error.message, "code": error.code, "data": error.data, "retry": error.retry}
        except asyncio.CancelledError:
            raise
        except BaseException:
            pass  # The run is pausing, as the core already knows. An empty reply unwinds the function.
        with suppress(OSError):
            await self._send(reply)

    async def _send(self, message: protocol.ToWorker) -> None:
        async with self._send_lock:
            await asyncio.get_running_loop().sock_sendall(self._socket, protocol.encode(message))

    async def _receive(self) -> protocol.ToPool:
        (size,) = protocol.HEADER.unpack(await self._read(protocol.HEADER.size))
        message: protocol.ToPool = json.loads(await self._read(size))
        return message

    async def _read(self, size: int) -> bytearray:
        """Read exactly `size` bytes. Raises `EOFError` if the worker has gone."""
        loop = asyncio.get_running_loop()
        buffer = bytearray(size)
        unfilled = memoryview(buffer)
        while unfilled:
            try:
                count = await asyncio.wait_for(loop.sock_recv_into(self._socket, unfilled), _LIVENESS_INTERVAL)
            except TimeoutError:
                if self.is_alive:
                    continue
                raise EOFError from None  # A child of the dead worker is holding the socket open.
            if not count:
                raise EOFError
            unfilled = unfilled[count:]
        return buffer


def _take_over(handles: list[Json]) -> None:
    """Make a worker's files the running attempt's own. Their JSON then stands for them."""
    for handle in handles:
        skillpin.File.from_handle(handle)


def _close_in_background(worker: _Worker) -> None:
    """Close a worker on a thread of its own, since this one may be an event loop's."""

    def close() -> None:
        worker.close()
        _closing.discard(thread)

    thread = threading.Thread(target=close, name="skillpin-worker-closing", daemon=False)
    _closing.add(thread)
    try:
        thread.start()
    except RuntimeError:  # Python is shutting down.
        close()


def wait_for_closing_workers() -> None:
    """Block until the workers that are closing their resources have ended."""
    for thread in list(_closing):
        with suppress(RuntimeError):  # Another thread is just starting it.
            thread.join()


def _context_data(context: skillpin.Context) -> protocol.ContextData:
    return protocol.ContextData(
        pin=context.pin, attempt=context.attempt, idempotency_key=context.idempotency_key, feedback=context.feedback
    )


def _forward_telemetry(message: protocol.ToPool) -> None:
    """Export a worker's span, or handle its log record as if it had been logged in this process."""
    if message["type"] == "span":
        tracing.export(message["span"])
    elif message["type"] == "log":
        logger = logging.getLogger(message["logger"])
        if logger.isEnabledFor(message["level"]):
            record = logger.makeRecord(
                name=message["logger"],
                level=message["level"],
                fn=message["path"],
                lno=message["line"],
                msg=message["message"],
                args=(),
                exc_info=None,
            )
            logger.handle(record)
