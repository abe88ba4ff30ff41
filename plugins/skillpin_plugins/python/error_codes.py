"""Gives a function's exceptions the codes that `errors` in its decorator names."""

import builtins
import inspect
from collections.abc import Awaitable, Callable, Mapping
from types import ModuleType
from typing import Any

from skillpin import SkillError

__tracebackhide__ = True

Codes = dict[type[Exception], str]


def find_classes(module: ModuleType, errors: Mapping[str, str]) -> Codes:
    """Look up the dotted names of exceptions in a module. Raises `LookupError` with one that is no exception class."""
    codes = {}
    for name, code in errors.items():
        first, *rest = name.split(".")
        found: Any = getattr(module if hasattr(module, first) else builtins, first, None)
        for part in rest:
            found = getattr(found, part, None)
        if not isinstance(found, type) or not issubclass(found, Exception):
            raise LookupError(name)
        codes[found] = code
    return codes


def with_codes(call: Callable[..., Any], codes: Codes) -> Callable[..., Any]:
    """Wrap a call, so that an exception gets the code of its nearest class. A `SkillError` keeps its own."""
    if not codes:
        return call
    classes = tuple(codes)

    def coded(error: Exception) -> SkillError:
        described = SkillError.from_exception(error)
        described.code = next((codes[cls] for cls in type(error).__mro__ if cls in codes), "exception")
        return described

    async def finish(result: Awaitable[Any]) -> Any:
        try:
            return await result
        except SkillError:
            raise
        except classes as error:
            raise coded(error) from error

    async def call_async(*arguments: Any) -> Any:
        return await finish(call(*arguments))

    def call_plain(*arguments: Any) -> Any:
        try:
            result = call(*arguments)
        except SkillError:
            raise
        except classes as error:
            raise coded(error) from error
        return finish(result) if inspect.isawaitable(result) else result

    return call_async if inspect.iscoroutinefunction(call) else call_plain
