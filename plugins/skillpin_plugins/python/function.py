"""A skill's function: what its signature says, as JSON, and how to call it with JSON."""

import collections.abc
import dataclasses
import dis
import functools
import inspect
import sys
import typing
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, get_args, get_origin

from skillpin import Context, SkillError
from skillpin_plugins.python import hints

__tracebackhide__ = True

Json = dict[str, Any]
_EMPTY = inspect.Parameter.empty


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self._inner = _innermost(function)
        module = sys.modules.get(getattr(self._inner, "__module__", ""))
        self._namespace = getattr(self._inner, "__globals__", None) or (vars(module) if module else {})
        signature = _signature(function)
        self._parameters: dict[str, inspect.Parameter] = {}
        self._hints: dict[str, Any] = {}
        self._contexts: list[str] = []
        self._rest: Any = _EMPTY
        for parameter in signature.parameters.values():
            self._add(parameter)
        self._converters = {name: hints.converter(hint) for name, hint in self._hints.items() if hint is not Any}
        self._returns = function if isinstance(function, type) else _awaited(self._hint(signature.return_annotation))

    def _add(self, parameter: inspect.Parameter) -> None:
        hint = self._hint(parameter.annotation)
        is_unresolved = hint is Any and isinstance(parameter.annotation, str)
        words = str(parameter.annotation).replace("|", " ").strip("'\"").split() if is_unresolved else []
        if Context in hints.alternatives(hint) or {"Context", "skillpin.Context"} & set(words):
            self._contexts.append(parameter.name)
        elif parameter.kind is parameter.VAR_KEYWORD and str(get_origin(hint)).endswith(".Unpack"):
            (keys,) = get_args(hint)
            for name, each in typing.get_type_hints(keys).items():
                default = _EMPTY if name in keys.__required_keys__ else ...
                self._add(inspect.Parameter(name, parameter.KEYWORD_ONLY, default=default, annotation=each))
        elif parameter.kind is parameter.VAR_KEYWORD:
            self._rest = hint
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            self._parameters[parameter.name] = parameter
            admits_none = parameter.default is None and hint is not Any
            self._hints[parameter.name] = typing.Optional[hint] if admits_none else hint  # noqa: UP045

    def _hint(self, annotation: Any) -> Any:
        try:
            return Any if annotation is _EMPTY else hints.evaluate(annotation, self._namespace)
        except Exception:  # It is for type checkers alone, and says nothing that can be checked here.
            return Any

    def describe(self, defaults: Json) -> Json:
        """The signature, for `compare`. `defaults` are those of skill.yaml."""
        members = [member for member in hints.alternatives(self._returns) if member is not type(None)]
        if members and all(map(hints.has_fields, members)):
            shape = "fields"
        elif self._returns in (Any, object, typing.NoReturn, typing.Never) or any(map(_is_object, members)):
            shape = "open"
        else:
            shape = "value" if members else "nothing"
        code = getattr(self._inner, "__code__", None)
        return {
            "file": code and code.co_filename,
            "line": code and code.co_firstlineno,
            "doc": inspect.getdoc(self._inner) or "",
            "parameters": {name: self._describe(name, defaults) for name in self._parameters},
            "rest": None if self._rest is _EMPTY else _schema(self._rest, "validation") or {},
            "shape": shape,
            "may_inject": _may_inject(self.function),
            "returns": _schema(self._returns, "serialization") or {},
        }

    def _describe(self, name: str, defaults: Json) -> Json:
        parameter = self._parameters[name]
        found: Json = {
            "schema": _schema(self._hints[name], "validation"),
            "by_position": parameter.kind is parameter.POSITIONAL_ONLY,
        }
        if found["schema"] is None:
            self._converters.pop(name, None)
        default = parameter.default
        if type(default).__name__ == "FieldInfo":
            default = _EMPTY if default.is_required() else default.get_default(call_default_factory=True)
        if default is not _EMPTY:
            found["default"] = repr(default)
            try:
                found["json_default"] = hints.as_json(default)
            except ValueError:
                return found
            found["same_default"] = name in defaults and self._is_same(
                name, defaults[name], found["json_default"], default
            )
        return found

    def _is_same(self, name: str, stated: Any, as_json: Any, default: Any) -> bool:
        if isinstance(stated, bool) != isinstance(as_json, bool):
            return False
        try:
            return bool(stated == as_json or (name in self._converters and self._converters[name](stated) == default))
        except ValueError:
            return False

    def arguments(self, inputs: Json, context: Context) -> Json:
        """The inputs, converted in place to their annotations, and the context if it is asked for."""
        for name, value in inputs.items():
            convert = self._converters.get(name)
            if not convert and name not in self._parameters and self._rest not in (Any, _EMPTY):
                convert = hints.converter(self._rest)
            try:
                inputs[name] = convert(value) if convert else value
            except ValueError as error:
                raise SkillError(_refusal(name, error), "bad-input", retry=False) from None
        for name in self._contexts:
            inputs[name] = context
        return inputs


def caller(function: Function, shape: str, outputs: list[str]) -> Callable[[Json, Context], Any]:
    """What takes inputs and a context, and gives the outputs by name. It is async if the function is."""
    target, arguments = function.function, function.arguments

    async def finish(result: Awaitable[Any]) -> Any:
        return _shaped(await result, shape, outputs)

    async def call_async(inputs: Json, context: Context) -> Any:
        return _shaped(await target(**arguments(inputs, context)), shape, outputs)

    def call(inputs: Json, context: Context) -> Any:
        result = target(**arguments(inputs, context))
        if inspect.isgenerator(result):
            result = list(result)
        # A plain decorator around an async function hands back its coroutine.
        return finish(result) if inspect.isawaitable(result) else _shaped(result, shape, outputs)

    return call_async if function.is_async else call


def _shaped(result: Any, shape: str, outputs: list[str]) -> Any:
    """A function's result as outputs by name."""
    if shape == "nothing":
        return {}
    if shape == "value":
        return {outputs[0]: result}
    if type(result) is dict:
        return result
    if isinstance(result, Mapping):
        return dict(result)
    if hints.has_fields(type(result)):
        try:
            return hints.as_json(result)
        except ValueError:  # Leave it to the core to drop the field, or to say where it is.
            names = [field.name for field in dataclasses.fields(result)] if dataclasses.is_dataclass(result) else None
            return {name: getattr(result, name) for name in names} if names else dict(result)
    return {outputs[0]: result} if len(outputs) == 1 and shape != "fields" else result


def _refusal(name: str, error: Any) -> str:
    if not hasattr(error, "errors"):
        return f'input "{name}": {error}'
    first = error.errors()[0]
    where = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
    return (
        f'input "{name}{where}" does not fit the function\'s annotation: {first["msg"]}; got {first.get("input")!r:.80}'
    )


def _is_object(hint: Any) -> bool:
    return hints.has_fields(hint) or hints.is_mapping(hint)


def _schema(hint: Any, mode: Any) -> Json | None:
    try:
        return hints.schema_of(hint, mode)
    except Exception:
        return None


def _awaited(hint: Any) -> Any:
    return get_args(hint)[-1] if get_origin(hint) in (collections.abc.Awaitable, collections.abc.Coroutine) else hint


def _innermost(function: Any) -> Any:
    function = inspect.unwrap(function)
    return _innermost(function.func) if isinstance(function, functools.partial) else function


def _signature(function: Any) -> inspect.Signature:
    """That of the wrapped function, unless a decorator takes other parameters than it passes on."""
    inner = inspect.signature(function)
    if not (inspect.isfunction(function) and hasattr(function, "__wrapped__")):
        return inner
    outer = inspect.signature(function, follow_wrapped=False)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in outer.parameters.values()):
        return inner
    return inner.replace(parameters=[inner.parameters.get(name, own) for name, own in outer.parameters.items()])


def _may_inject(function: Any) -> bool:
    """Whether a decorator may pass arguments of its own, unlike one that only passes on what it gets."""
    if not hasattr(function, "__wrapped__"):
        return False
    if inspect.isfunction(function):
        for step in dis.get_instructions(function):
            builds = step.opname in ("LIST_EXTEND", "STORE_SUBSCR", "BUILD_CONST_KEY_MAP") or (
                step.opname == "BUILD_MAP" and step.arg
            )
            if builds or step.argval in ("setdefault", "update"):
                return True
    return _may_inject(function.__wrapped__)
