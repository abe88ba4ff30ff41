"""The model of a skill's function. The definition check and the call both use it, so they cannot disagree."""

import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any, get_args, get_origin

from skillpin import Context
from skillpin_plugins.python import hints, signatures
from skillpin_plugins.python.description import FunctionDescription, Shape
from skillpin_plugins.python.error_codes import Codes, with_codes
from skillpin_plugins.python.hints import Hint
from skillpin_plugins.python.needs import Need, need_of
from skillpin_plugins.python.parameters import EMPTY, Parameter
from skillpin_plugins.python.results import Result
from skillpin_plugins.python.scopes import UnresolvedError

__tracebackhide__ = True

Json = dict[str, Any]
Call = Callable[[Json, Any], Any]  # Takes the inputs and a `Context`.


class Function:
    """A function, or anything else that can be called, with its annotations read once.

    Attributes:
        parameters: The parameters that inputs fill, by name.
        var_keyword: Its `**kwargs`, which takes any other input.
        context_names: The names of the parameters that get the `Context`.
        needs: The parameters that get the pack's config or a resource, by name.
        result: What it returns.
        error_codes: The codes that its decorator gives to exceptions.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self.parameters: dict[str, Parameter] = {}
        self.var_keyword: Parameter | None = None
        self.context_names: list[str] = []
        self.needs: dict[str, Need] = {}
        self.error_codes: Codes = {}
        signature = signatures.signature_of(function)
        for declared in signature.parameters.values():
            self._add_parameter(declared, self._evaluate(declared.annotation, declared.name))
        returns = Hint(function) if isinstance(function, type) else self._evaluate(signature.return_annotation)
        self.result = Result(returns)
        self._validates_itself = signatures.validates_itself(function)
        by_alias = {alias: parameter for parameter in self.parameters.values() for alias in parameter.aliases}
        self._by_input_name = by_alias | self.parameters | dict.fromkeys(self.needs)  # None: it is not converted.
        self._default_makers = {
            name: parameter.make_default
            for name, parameter in self.parameters.items()
            if parameter.make_default and not self._validates_itself
        }

    def describe(self, defaults: Json) -> FunctionDescription:
        """Describe the function for the definition check. `defaults` are those of skill.yaml."""
        innermost = signatures.layers(self.function)[-1]
        code = getattr(innermost, "__code__", None)
        documented = innermost
        if getattr(innermost, "__name__", "") == "__call__" and not innermost.__doc__:
            documented = self.function  # A callable object, whose class may have the docstring.
        return FunctionDescription(
            file=getattr(code, "co_filename", None),
            line=getattr(code, "co_firstlineno", None),
            doc=inspect.getdoc(documented) or "",
            parameters={name: parameter.describe(defaults) for name, parameter in self.parameters.items()},
            var_keyword=self.var_keyword.describe({}) if self.var_keyword else None,
            may_inject=signatures.may_inject(self.function),
            result=self.result.describe(),
        )

    def arguments(self, inputs: Json, context: Context) -> Json:
        """Return the keyword arguments of a call: the converted inputs, the defaults of fields, and the context."""
        arguments: Json = {}
        for name, value in inputs.items():
            parameter = self._by_input_name.get(name, self.var_keyword)
            if parameter is None:
                arguments[name] = value
                continue
            keyword = name if parameter is self.var_keyword else parameter.name
            if self._validates_itself:
                if parameter.aliases and parameter is not self.var_keyword:
                    keyword = parameter.aliases[0]  # pydantic knows the parameter by its alias.
                arguments[keyword] = _converted_once(parameter, name, value)
            else:
                arguments[keyword] = parameter.convert(name, value)
        for name, make_default in self._default_makers.items():
            if name not in arguments:
                arguments[name] = make_default(dict(arguments))
        for name in self.context_names:
            arguments[name] = context
        return arguments

    def _evaluate(self, annotation: Any, parameter: str | None = None) -> Hint:
        """Evaluate the annotation of a parameter, or that of the result."""
        if annotation is EMPTY:
            return Hint(Any)
        scope = signatures.scope_of(self.function, parameter)
        try:
            return Hint(scope.evaluate(annotation), is_lenient=scope.is_for_type_checkers(annotation))
        except UnresolvedError as error:
            return Hint(Any, unresolved=str(error))

    def _add_parameter(self, declared: inspect.Parameter, hint: Hint) -> None:
        if Context in hints.alternatives(hint.type) or (hint.unresolved and _names_context(declared.annotation)):
            self.context_names.append(declared.name)
        elif need := need_of(hint, declared.annotation, self.function, declared.name):
            self.needs[declared.name] = need
        elif declared.kind is declared.VAR_KEYWORD and str(get_origin(hint.type)).endswith(".Unpack"):
            self._add_unpacked(hint)
        elif declared.kind is declared.VAR_KEYWORD:
            self.var_keyword = Parameter(declared, hint)
        elif declared.kind is not declared.VAR_POSITIONAL:
            self.parameters[declared.name] = Parameter(declared, hint)

    def _add_unpacked(self, unpack: Hint) -> None:
        """Add a parameter for each key of the TypedDict in `**kwargs: Unpack[Keys]`."""
        typed_dict = hints.without_arguments(get_args(unpack.type)[0])
        fields = hints.field_hints(typed_dict)
        keys = typed_dict.__required_keys__ | typed_dict.__optional_keys__
        unresolved_keys = sorted(keys - fields.types.keys())
        for name in [*fields.types, *unresolved_keys]:
            key_type = fields.types.get(name, Any)
            default = EMPTY if hints.is_required_key(typed_dict, name, key_type) else ...
            declared = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            unresolved = None if name in fields.types else fields.unresolved.pop(0)
            self._add_parameter(declared, Hint(hints.without_qualifiers(key_type), unresolved, unpack.is_lenient))


def make_call(
    function: Function,
    shape: Shape,
    outputs: list[str],
    file_outputs: list[str],
    inject: Callable[[Call], Call] | None = None,
) -> Call:
    """Return a function that takes inputs and a context, and returns the outputs by name. It is async if need be.

    `inject` wraps it, to add the function's `needs` to the inputs.
    """
    target = function.function
    arguments = function.arguments
    as_outputs = function.result.as_outputs

    async def finish(result: Awaitable[Any]) -> Any:
        return as_outputs(await result, shape, outputs, file_outputs)

    async def call_async(inputs: Json, context: Context) -> Any:
        return as_outputs(await target(**arguments(inputs, context)), shape, outputs, file_outputs)

    def call(inputs: Json, context: Context) -> Any:
        result = target(**arguments(inputs, context))
        if inspect.isgenerator(result):
            result = list(result)
        if inspect.isawaitable(result):  # A plain decorator around an async function returns its coroutine.
            return finish(result)
        return as_outputs(result, shape, outputs, file_outputs)

    made: Call = call_async if function.is_async else call
    return with_codes(inject(made) if inject else made, function.error_codes)


def _converted_once(parameter: Parameter, name: str, value: Any) -> Any:
    """Convert an input for a function that will convert it again. Keep the JSON if converting twice would change it."""
    converted = parameter.convert(name, value)
    if converted is value or parameter.annotation.adapter.is_stable(converted):
        return converted
    return value


def _names_context(annotation: Any) -> bool:
    """Return whether the text of an annotation that cannot be evaluated mentions `Context`."""
    written = getattr(annotation, "__forward_arg__", annotation)
    names = re.findall(r"[\w.]+", str(written))
    return "Context" in names or "skillpin.Context" in names
