"""Calls the function of a `ctx.step`. Isolated workers import this module, so it uses the standard library alone."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

__tracebackhide__ = True

# A larger value is not compared, so that each step of a long loop stays cheap.
_MAX_PARTS = 200
_MAX_SIZE = 10_000  # Characters of a text, or bits of a number.


async def run_body(function: Callable[[], Any]) -> Any:
    """Return a function's result. A plain one gets a thread, and what it returns is awaited if it can be."""
    result = function() if inspect.iscoroutinefunction(function) else await _in_thread(function)
    return await result if inspect.isawaitable(result) else result


def captured_by(function: Callable[[], Any]) -> dict[str, Any]:
    """Return the small JSON values that a function takes from around it, by name. They are in effect its inputs."""
    values: dict[str, Any] = {}
    if isinstance(function, partial):
        values = {f"argument {number}": value for number, value in enumerate(function.args, 1)} | function.keywords
        function = function.func
    if inspect.isfunction(function):
        code = function.__code__
        names = reversed(code.co_varnames[: code.co_argcount])
        values = dict(zip(names, reversed(function.__defaults__ or ()), strict=False)) | values
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                values[name] = cell.cell_contents
    values = {name: dict(value) if _is_file(value) else value for name, value in values.items()}
    return {name: value for name, value in values.items() if _is_small_json(value)}


def _is_file(value: Any) -> bool:
    return isinstance(value, dict) and "$file" in value


def _is_small_json(value: Any) -> bool:
    parts = [value]
    for part in parts:  # It grows with what each holds.
        if type(part) in (list, tuple, dict):
            if len(parts) + len(part) > _MAX_PARTS or (type(part) is dict and {*map(type, part)} - {str}):
                return False
            parts += part.values() if type(part) is dict else part
        elif type(part) is str:
            if len(part) > _MAX_SIZE:
                return False
        elif type(part) is int:
            if part.bit_length() > _MAX_SIZE:  # Python refuses to write one that is much longer.
                return False
        elif part is not None and type(part) not in (bool, float):
            return False
    return True


def _in_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    """Start a function on a daemon thread. One of asyncio's own would hold up the exit of the process."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(function())
        except StopIteration as error:  # A future of asyncio cannot hold it.
            outcome.set_exception(RuntimeError(f"the function raised {error!r}"))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="skillpin-step", daemon=True).start()
    return asyncio.wrap_future(outcome)
