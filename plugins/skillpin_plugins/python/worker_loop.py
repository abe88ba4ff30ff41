"""A worker's main loop: it describes functions and calls them, as its pool asks."""

import asyncio
import inspect
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from skillpin import Context, SkillError
from skillpin_plugins.python import protocol
from skillpin_plugins.python.conversion import as_json
from skillpin_plugins.python.files import with_handles
from skillpin_plugins.python.foreign import ForeignMarker
from skillpin_plugins.python.function import Function, make_call
from skillpin_plugins.python.importer import Generation, Location, module_name
from skillpin_plugins.python.loading import LoadError, load_function
from skillpin_plugins.python.worker_link import Link, forward_logs
from skillpin_plugins.sdk import tracing

if TYPE_CHECKING:
    from skillpin_plugins.python.injection import Injection
    from skillpin_plugins.python.worker_supplies import WorkerSupplies

__tracebackhide__ = True


def serve() -> None:
    """Answer the pool's requests, until the pool goes away and the link ends this process."""
    link = Link()
    setup = link.requests.get()
    assert setup["type"] == "setup"
    if setup["sys_path"]:
        sys.path[:] = setup["sys_path"]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    forward_logs(link)
    link.scratch = setup["scratch"]
    runner = asyncio.Runner()  # One event loop for all calls, so that a skill can keep connections open.
    worker = _Worker(setup, link, runner)
    with runner:
        while True:
            request = link.requests.get()
            assert request["type"] != "setup"
            if request["type"] == "close":
                worker.close()
                link.send(request)
            else:
                link.send(worker.answer(request))


class _Worker:
    """The snapshot that this process serves, with the functions that have been loaded from it."""

    def __init__(self, setup: protocol.Setup, link: Link, runner: asyncio.Runner) -> None:
        self._link = link
        self._runner = runner
        self._is_compiled = setup["is_compiled"]
        self._location = Location(**setup["location"])
        self._generation = Generation(self._location).install()
        self._generation.share_with_children(setup["scratch"])
        self._functions: dict[tuple[str, str, str], Function] = {}  # By file, name and error codes.
        self._provided = setup["provided"]
        self._supplies: WorkerSupplies | None = None  # Made when a function first needs config or a resource.

    def answer(self, request: protocol.Describe | protocol.Call) -> protocol.ToPool:
        """Do what the pool asks, and return the answer."""
        try:
            function = self._function(request["file"], request["name"], request["errors"])
            injection = self._injection(function)
        except LoadError as error:
            return protocol.LoadFailed(type="load-failed", failure=error.failure._asdict())
        if request["type"] == "describe":
            described = function.describe(request["defaults"])
            if injection:
                described["needs"] = injection.describe()
            return protocol.Described(type="described", function=described)
        ended = self._call(function, injection, request)
        ended["outside_imports"] = self._generation.outside_imports()
        return ended

    def close(self) -> None:
        """Close the resources that its calls have opened."""
        if self._supplies:
            self._supplies.close()

    def _injection(self, function: Function) -> "Injection | None":
        if not function.needs:
            return None
        from skillpin_plugins.python.worker_supplies import WorkerSupplies

        self._supplies = self._supplies or WorkerSupplies(self._provided, self._runner)
        return self._supplies.injection(function)

    def _function(self, file: str, name: str, errors: dict[str, str]) -> Function:
        key = file, name, str(errors)
        if key not in self._functions:
            function = load_function(self._import, self._location.display_folder, file, name, errors)
            function.describe({})  # A worker that is only asked for calls must start from the same state as the first.
            self._functions[key] = function
        return self._functions[key]

    def _import(self, file: str) -> ModuleType:
        if self._is_compiled:
            return import_module(module_name(self._location.package or "", file))
        return self._generation.load(file)

    def _call(self, function: Function, injection: "Injection | None", request: protocol.Call) -> protocol.CallEnded:
        try:
            os.chdir(request["folder"])
            self._link.files.clear()
            with self._in_trace(request["trace"]):
                inject = injection.wrap if injection else None
                call = make_call(function, request["shape"], request["outputs"], request["file_outputs"], inject)
                context = Context(self._link, **request["context"])
                context.make_current()
                result = call(with_handles(request["inputs"], request["files"]), context)
                if inspect.iscoroutine(result):
                    result = self._runner.run(result, context=copy_context())
            if isinstance(result, dict):
                result = {name: result[name] for name in request["outputs"] if name in result}
            marker = ForeignMarker()
            written = as_json(result, marker)
            files = self._link.handles_for(written, result) if self._link.files or request["file_outputs"] else []
        except BaseException as error:
            return protocol.CallEnded(type="call-ended", error=_error_data(error))
        return protocol.CallEnded(type="call-ended", result=written, has_foreign=marker.was_used, files=files)

    def _in_trace(self, carrier: dict[str, str]) -> AbstractContextManager[Any]:
        if carrier and tracing.relay(self._link.send_span):
            return tracing.within(carrier)
        return nullcontext()


def _error_data(raised: BaseException) -> protocol.ErrorData:
    error = SkillError.from_exception(raised)
    return protocol.ErrorData(
        message=str(error.message),
        code=str(error.code),
        data=as_json(error.data, repr),
        retry=error.retry,
        wait=error.wait,
    )
