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
    MAX_ELEMENTS,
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
_FILTERS_BY_RESULT = {
    "integer": "count int length wordcount",
    "string": "capitalize join lower replace string title tojson trim truncate upper urlencode",
    "array": "dictsort items list map reject rejectattr select selectattr sort split unique",
}
RESULT_TYPES = {name: kind for kind, names in _FILTERS_BY_RESULT.items() for name in names.split()}
_SPLIT_TEXT = "join list map max min reject rejectattr select selectattr sort title unique wordcount".split()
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
        """Raise the error that using this value causes."""
        self._fail_with_undefined_error()


class Absent(Missing):
    """An output of a step that was skipped or failed."""

    def _error(self, message: str) -> Exception:
        return AbsentError()


def plain(value: Any) -> Any:
    """Return an expression's result as JSON data. Raise if any part of it is missing or absent."""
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


def check_operands(operator: str, left: Any, right: Any) -> None:
    """Raise `ExpressionError` if an operator could make a huge value of these operands."""
    if operator == "+" and isinstance(left, str) and isinstance(right, str):
        refuse_length(len(left) + len(right))
    if operator not in ("*", "**", "%"):
        return
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        raise ExpressionError(f"`{operator}` works on numbers only")
    if operator == "**" and isinstance(left, int) and isinstance(right, int):
        refuse_bits(max(0, left.bit_length() - 1) * right)


def allowed_filters(jinja: Functions) -> Functions:
    """Return the filters of expressions: some of Jinja2's own, and replacements for those that are lax or unbounded."""
    chosen: Functions = {name: jinja[name] for name in _FROM_JINJA}
    chosen |= {
        "float": float,
        "int": _int,
        "join": _join,
        "replace": _replace,
        "round": _rounding(jinja["round"]),
        "split": _split,
        "string": _text,
        "sum": _summing(jinja["sum"]),
        "tojson": _tojson,
        "urlencode": wraps(jinja["urlencode"])(lambda value: jinja["urlencode"](_small_enough(value))),
        SLICE: lambda value, *ends: value[slice(*ends)],
    }
    chosen |= {name: _requiring_text(name, chosen[name]) for name in _TAKE_TEXT}
    chosen |= {name: _requiring_short_text(chosen[name]) for name in _SPLIT_TEXT}
    wrapped = {name: _passing_missing(function) for name, function in chosen.items()}
    return {**wrapped, "default": _default, "d": _default}


def allowed_tests(jinja: Mapping[str, Any]) -> dict[str, Any]:
    """Return the tests of expressions, chosen from Jinja2's own."""
    chosen = {name: _passing_missing(jinja[name]) for name in _TESTS}
    chosen["null"] = _passing_missing(jinja["none"])
    return {**chosen, "defined": jinja["defined"], "undefined": jinja["undefined"]}


def _filtered_value(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Return the value that a filter is applied to. Jinja2 passes some filters their environment first."""
    return args[1] if hasattr(function, "jinja_pass_arg") else args[0]


def _passing_missing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a filter or a test, so that it counts against the allowance and gives lists in place of iterators.

    A missing argument is returned as it is, so that a `default` further on can replace it.
    """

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


def _requiring_text(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a filter that works on text. Jinja2 would spell any other value as Python does, and null as None."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        value = _filtered_value(function, args)
        if not isinstance(value, str):
            raise ExpressionError(f"`{name}` needs text, but got {brief(value)}")
        return function(*args, **kwargs)

    return checked


def _requiring_short_text(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a filter that makes an object for each character or word of a text, to refuse a huge one."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        value = _filtered_value(function, args)
        if isinstance(value, str):
            refuse_elements(len(value))
        return function(*args, **kwargs)

    return checked


def _default(value: Any, default_value: Any = "") -> Any:
    """Return `default_value` for null and for what is missing. Jinja2's own filter keeps null."""
    return default_value if value is None or isinstance(value, Missing) else value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else _tojson(value)


def _tojson(value: Any, indent: int | None = None) -> str:
    spaces = None if indent is None else min(indent, 8)
    text = json.dumps(plain(within_bounds(value)), ensure_ascii=False, indent=spaces)
    refuse_length(len(text))
    return text


def _int(value: Any, default: Any = nothing) -> Any:
    """Convert to an integer. Unlike Jinja2's filter, this does not turn what is no number into 0."""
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
    parts = text.split(separator, MAX_ELEMENTS)
    refuse_elements(len(parts))
    return parts


def _small_enough(value: Any) -> Any:
    refuse_elements(measure(value, {})[0])
    return value


class _Joined(list[Any]):
    """A list that adds others in place. Python's `sum` would copy all that it has for each."""

    def __add__(self, other: list[Any]) -> "_Joined":
        if not isinstance(other, list):
            raise ExpressionError(f"`sum` cannot add {brief(other)} to a list")
        self.extend(ALLOWANCE.get().made(other))
        return self


def _summing(jinja_sum: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `sum`, so that it adds only numbers or lists, and lists in linear time."""

    @wraps(jinja_sum)
    def summed(environment: Any, values: Any, attribute: Any = None, start: Any = 0) -> Any:
        if isinstance(start, list):
            return list(jinja_sum(environment, values, attribute, _Joined(start)))
        if not isinstance(start, int | float):
            raise ExpressionError("`sum` must start from a number or a list")
        return jinja_sum(environment, values, attribute, start)

    return summed


def _rounding(jinja_round: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `round`, so that a huge precision cannot make a huge number."""
    return lambda value, precision=0, method="common": jinja_round(value, max(-300, min(precision, 300)), method)
