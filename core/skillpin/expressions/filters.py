"""The filters and tests that expressions may use, and how they treat values that are not there."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any, NoReturn

from jinja2 import StrictUndefined
from jinja2.utils import missing as nothing

from skillpin.expressions.bounds import (
    ALLOWANCE,
    MOST_ELEMENTS,
    refuse_bits,
    refuse_elements,
    refuse_length,
    within_bounds,
)
from skillpin.expressions.outcomes import ABSENT, AbsentError, ExpressionError, MissingError
from skillpin.values import brief, measure

Functions = dict[str, Callable[..., Any]]

_FROM_JINJA = (
    "abs capitalize dictsort first items last length count list lower map max min reject rejectattr reverse "
    "select selectattr sort title trim truncate unique upper wordcount"
).split()
_TESTS = (
    "boolean divisibleby even false float in integer lower mapping none number odd sequence string true upper "
    "eq equalto ne gt greaterthan ge lt lessthan le == != > >= < <="
).split()
_TAKE_TEXT = "capitalize lower replace split title trim truncate upper wordcount".split()
_GIVING = {
    "integer": "count int length wordcount",
    "string": "capitalize join lower replace string title tojson trim truncate upper urlencode",
    "array": "dictsort items list map reject rejectattr select selectattr sort split unique",
}
RESULT_TYPES = {name: kind for kind, names in _GIVING.items() for name in names.split()}
_TAKE_APART = "join list map max min reject rejectattr select selectattr sort title unique wordcount".split()
SLICE = "[:]"


class Missing(StrictUndefined):
    """A field or an element that the data does not have. Only `default` and `is defined` can use it."""

    def __init__(self, hint: str | None = None, obj: Any = nothing, name: Any = None, exc: Any = None) -> None:
        super().__init__(hint, obj, name, self._error)  # type: ignore[arg-type]

    def _error(self, message: str) -> Exception:
        return MissingError(message)

    @property
    def _undefined_message(self) -> str:
        if self._undefined_hint or self._undefined_obj is nothing:
            return super()._undefined_message
        return f"there is no {brief(self._undefined_name)} in {brief(self._undefined_obj)}"

    def fail(self) -> NoReturn:
        self._fail_with_undefined_error()


class Absent(Missing):
    """An output of a step that was skipped or failed."""

    def _error(self, message: str) -> Exception:
        return AbsentError()


def plain(value: Any) -> Any:
    """An expression's result as JSON data. Raises for any part of it that is not there."""
    if value is None or type(value) in (str, bool, int):
        return value
    if isinstance(value, Missing):
        value.fail()
    if value is ABSENT:
        raise AbsentError
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ExpressionError(f"JSON cannot hold {value}")
        return value
    if isinstance(value, Mapping):
        return {_text(key): plain(part) for key, part in value.items()}
    if isinstance(value, str):
        return str(value)
    if isinstance(value, list | tuple | Iterator):
        return [plain(part) for part in value]
    raise ExpressionError(f"JSON cannot hold a {type(value).__name__}")


def refuse_blow_up(operator: str, left: Any, right: Any) -> None:
    if operator == "+" and isinstance(left, str) and isinstance(right, str):
        refuse_length(len(left) + len(right))
    if operator not in ("*", "**", "%"):
        return
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        raise ExpressionError(f"`{operator}` works on numbers only")
    if operator == "**" and isinstance(left, int) and isinstance(right, int):
        refuse_bits(max(0, left.bit_length() - 1) * right)


def allowed_filters(jinja: Functions) -> Functions:
    own: Functions = {"int": _int, "float": float, "join": _join, "replace": _replace, "split": _split}
    own |= {"string": _text, "tojson": _tojson, "round": _rounding(jinja["round"])}
    own["urlencode"] = wraps(jinja["urlencode"])(lambda value: jinja["urlencode"](_short(value)))
    own |= {"sum": _summing(jinja["sum"]), SLICE: lambda value, *ends: value[slice(*ends)]}
    chosen = {**{name: jinja[name] for name in _FROM_JINJA}, **own}
    chosen |= {name: _on_text(name, chosen[name]) for name in _TAKE_TEXT}
    chosen |= {name: _on_short_text(chosen[name]) for name in _TAKE_APART}
    return {name: _passing_on(function) for name, function in chosen.items()} | {"default": _default, "d": _default}


def allowed_tests(jinja: Mapping[str, Any]) -> dict[str, Any]:
    chosen = {**{name: jinja[name] for name in _TESTS}, "null": jinja["none"]}
    return {name: _passing_on(test) for name, test in chosen.items()} | {n: jinja[n] for n in ("defined", "undefined")}


def _passing_on(function: Callable[..., Any]) -> Callable[..., Any]:
    """What is not there passes through, so that a `default` further on can replace it. Lazy results become lists."""

    @wraps(function)
    def passing(*args: Any, **kwargs: Any) -> Any:
        for argument in (*args, *kwargs.values()):
            if isinstance(argument, Missing):
                return argument
        allowance = ALLOWANCE.get()
        allowance.read(*args, *kwargs.values())
        result = function(*args, **kwargs)
        return allowance.made(list(result) if isinstance(result, Iterator) else result)

    return passing


def _on_text(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja2 would spell any other value as Python does, and null as None."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        value = args[hasattr(function, "jinja_pass_arg")]
        if not isinstance(value, str):
            raise ExpressionError(f"`{name}` needs text, but got {brief(value)}")
        return function(*args, **kwargs)

    return checked


def _on_short_text(function: Callable[..., Any]) -> Callable[..., Any]:
    """It holds an object for each character or word of a text."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        value = args[hasattr(function, "jinja_pass_arg")]
        refuse_elements(len(value) if isinstance(value, str) else 0)
        return function(*args, **kwargs)

    return checked


def _default(value: Any, default_value: Any = "") -> Any:
    return default_value if value is None or isinstance(value, Missing) else value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else _tojson(value)


def _tojson(value: Any, indent: int | None = None) -> str:
    spaces = None if indent is None else min(indent, 8)
    text = json.dumps(plain(within_bounds(value)), ensure_ascii=False, indent=spaces)
    refuse_length(len(text))
    return text


def _int(value: Any, default: Any = nothing) -> Any:
    """Unlike Jinja2's, it does not turn what is no number into 0."""
    try:
        return int(float(value) if isinstance(value, str) and "." in value else value)
    except (TypeError, ValueError):
        if default is nothing:
            raise ExpressionError(f"{brief(value)} is not a number") from None
        return default


def _join(values: Iterable[Any], d: str = "", attribute: str | None = None) -> str:
    if attribute is not None:
        values = [value.get(attribute, Missing(obj=value, name=attribute)) for value in values]
    parts = [_text(value) for value in within_bounds(values)]
    refuse_length(sum(map(len, parts)) + len(d) * len(parts))
    return d.join(parts)


def _replace(text: str, old: str, new: str, count: int = -1) -> str:
    refuse_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new, count)


def _split(text: str, separator: str | None = None) -> list[str]:
    parts = text.split(separator, MOST_ELEMENTS)
    refuse_elements(len(parts))
    return parts


def _short(value: Any) -> Any:
    refuse_elements(measure(value, {})[0])
    return value


class _Joined(list[Any]):
    """Adds lists in place. Python's `sum` would copy all that it has for each."""

    def __add__(self, other: list[Any]) -> "_Joined":
        if not isinstance(other, list):
            raise ExpressionError(f"`sum` cannot add {brief(other)} to a list")
        self.extend(ALLOWANCE.get().made(other))
        return self


def _summing(jinja_sum: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(jinja_sum)
    def summed(environment: Any, values: Any, attribute: Any = None, start: Any = 0) -> Any:
        if isinstance(start, list):
            return list(jinja_sum(environment, values, attribute, _Joined(start)))
        if not isinstance(start, int | float):
            raise ExpressionError("`sum` must start from a number or a list")
        return jinja_sum(environment, values, attribute, start)

    return summed


def _rounding(jinja_round: Callable[..., Any]) -> Callable[..., Any]:
    return lambda value, precision=0, method="common": jinja_round(value, max(-300, min(precision, 300)), method)
