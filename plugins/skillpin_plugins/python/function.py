"""The model of a skill's function. The definition check and the call both use it, so they cannot disagree."""

import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, get_args, get_origin

from skillpin import Context
from skillpin_plugins.python import hints, signatures
from skillpin_plugins.python.parameters import EMPTY, Parameter
from skillpin_plugins.python.results import Result
from skillpin_plugins.python.scopes import UnresolvedError

__tracebackhide__ = True

Json = dict[str, Any]


class _Reading(NamedTuple):
    """An evaluated annotation. See `Parameter` and `hints.Annotation` for the fields."""

    hint: Any
    unresolved: str | None = None
    is_lenient: bool = False


class Function:
    """A function, or anything else that can be called, with its annotations read once.

    Attributes:
        parameters: Those that inputs fill, by name.
        rest: Its `**kwargs`, which takes any other input.
        contexts: The names of the parameters that get the `Context`.
        result: What it returns.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self.parameters: dict[str, Parameter] = {}
        self.rest: Parameter | None = None
        self.contexts: list[str] = []
        signature = signatures.signature_of(function)
        for declared in signature.parameters.values():
            self._add(declared, self._read(declared.annotation, declared.name))
        returns = _Reading(function) if isinstance(function, type) else self._read(signature.return_annotation)
        self.result = Result(*returns)
        self._validates_itself = signatures.validates_itself(function)
        by_alias = {alias: each for each in self.parameters.values() for alias in each.aliases}
        self._by_input = by_alias | self.parameters
        self._with_field_default = [each for each in self.parameters.values() if each.make_default]

    def _read(self, annotation: Any, parameter: str | None = None) -> _Reading:
        if annotation is EMPTY:
            return _Reading(Any)
        scope = signatures.scope_of(self.function, parameter)
        try:
            return _Reading(scope.evaluate(annotation), None, scope.is_for_type_checkers(annotation))
        except UnresolvedError as error:
            return _Reading(Any, str(error))

    def _add(self, declared: inspect.Parameter, reading: _Reading) -> None:
        if Context in hints.alternatives(reading.hint) or (reading.unresolved and _names_context(declared.annotation)):
            self.contexts.append(declared.name)
        elif declared.kind is declared.VAR_KEYWORD and str(get_origin(reading.hint)).endswith(".Unpack"):
            self._add_keys(get_args(reading.hint)[0], reading.is_lenient)
        elif declared.kind is declared.VAR_KEYWORD:
            self.rest = Parameter(declared, *reading)
        elif declared.kind is not declared.VAR_POSITIONAL:
            self.parameters[declared.name] = Parameter(declared, *reading)

    def _add_keys(self, keys: Any, is_lenient: bool) -> None:
        """Add a parameter for each key of the TypedDict in `**kwargs: Unpack[Keys]`."""
        keys = get_origin(keys) or keys
        causes: list[str] = []
        fields = hints.field_hints(keys, causes)
        for name in [*fields, *sorted((keys.__required_keys__ | keys.__optional_keys__) - fields.keys())]:
            hint = fields.get(name, Any)
            default = EMPTY if hints.is_required_key(keys, name, hint) else ...
            declared = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            unresolved = None if name in fields else causes.pop(0)
            self._add(declared, _Reading(hints.without_qualifiers(hint), unresolved, is_lenient))

    def describe(self, defaults: Json) -> Json:
        """The model as JSON, for `compare`, which may be in another process. `defaults` are those of skill.yaml."""
        written = signatures.layers(self.function)[-1]
        code = getattr(written, "__code__", None)
        is_method_of_object = getattr(written, "__name__", "") == "__call__" and not written.__doc__
        return {
            "file": code and code.co_filename,
            "line": code and code.co_firstlineno,
            "doc": inspect.getdoc(self.function if is_method_of_object else written) or "",
            "parameters": {name: parameter.describe(defaults) for name, parameter in self.parameters.items()},
            "rest": self.rest and self.rest.describe({}),
            "may_inject": signatures.may_inject(self.function),
            "result": {
                "shape": self.result.shape,
                "schema": self.result.annotation.schema or {},
                "unresolved": self.result.annotation.unresolved,
                "is_lenient": self.result.is_lenient,
            },
        }

    def arguments(self, inputs: Json, context: Context) -> Json:
        """The keyword arguments for a call: the inputs as their annotations, the defaults of fields, the context."""
        arguments: Json = {}
        for name, value in inputs.items():
            parameter = self._by_input.get(name, self.rest)
            if parameter is None:
                arguments[name] = value
            elif self._validates_itself:
                keyword = name if parameter is self.rest else next(iter(parameter.aliases), parameter.name)
                arguments[keyword] = _converted_once(parameter, name, value)
            else:
                arguments[name if parameter is self.rest else parameter.name] = parameter.convert(name, value)
        for parameter in self._with_field_default:
            if parameter.make_default and parameter.name not in arguments and not self._validates_itself:
                arguments[parameter.name] = parameter.make_default(dict(arguments))
        for name in self.contexts:
            arguments[name] = context
        return arguments


def caller(function: Function, shape: str, outputs: list[str]) -> Callable[[Json, Context], Any]:
    """Make what takes inputs and a context, and gives the outputs by name. It is async if the function is."""
    target, arguments, as_outputs = function.function, function.arguments, function.result.as_outputs

    async def finish(result: Awaitable[Any]) -> Any:
        return as_outputs(await result, shape, outputs)

    async def call_async(inputs: Json, context: Context) -> Any:
        return as_outputs(await target(**arguments(inputs, context)), shape, outputs)

    def call(inputs: Json, context: Context) -> Any:
        result = target(**arguments(inputs, context))
        if inspect.isgenerator(result):
            result = list(result)
        # A plain decorator around an async function hands back its coroutine.
        return finish(result) if inspect.isawaitable(result) else as_outputs(result, shape, outputs)

    return call_async if function.is_async else call


def _converted_once(parameter: Parameter, name: str, value: Any) -> Any:
    """The argument for a function that converts it again: the JSON itself, if a second conversion would change it."""
    converted = parameter.convert(name, value)
    return converted if converted is value or parameter.annotation.adapter.is_settled(converted) else value


def _names_context(annotation: Any) -> bool:
    written = getattr(annotation, "__forward_arg__", annotation)
    return not {"Context", "skillpin.Context"}.isdisjoint(re.findall(r"[\w.]+", str(written)))
