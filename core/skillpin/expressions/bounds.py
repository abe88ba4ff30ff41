"""Keeps an expression from using too much time or memory: it bounds each value, and the work of one evaluation."""

from contextvars import ContextVar
from typing import Any, TypeVar

from skillpin import limits
from skillpin.expressions.outcomes import ExpressionError
from skillpin.values import measure

T = TypeVar("T")

MAX_BITS = 4096
MAX_ELEMENTS = 16_000_000
_ELEMENT_COST = 32
_HINT = "Do that work in a skill."


class Allowance:
    """How much one evaluation may still make and read.

    What it makes is counted in characters, and an element of a list counts as 32 of them.
    """

    def __init__(self) -> None:
        self._to_make = 24_000_000 * _ELEMENT_COST
        self._to_read = 1_000_000_000

    def read(self, *values: Any) -> None:
        """Count one pass over these values. Raise `ExpressionError` if the allowance is used up."""
        self._to_read -= 100 + sum(len(value) for value in values if isinstance(value, str | list | dict))
        if self._to_read < 0:
            raise ExpressionError(f"it goes over its data too many times. {_HINT}")

    def made(self, value: Any) -> Any:
        """Count a new value, and return it. Raise `ExpressionError` if the allowance is used up."""
        if isinstance(value, str | list | tuple):
            self._to_make -= len(value) * (1 if isinstance(value, str) else _ELEMENT_COST)
            if self._to_make < 0:
                raise ExpressionError(f"it makes too much data. {_HINT}")
        elif isinstance(value, int):
            refuse_bits(value.bit_length())
        return value


ALLOWANCE: ContextVar[Allowance] = ContextVar("allowance")


def refuse_bits(bits: int) -> None:
    """Raise `ExpressionError` if a number of this many bits is too large."""
    if bits > MAX_BITS:
        raise ExpressionError(f"the number would be over {MAX_BITS:,} bits", _HINT)


def refuse_elements(count: int) -> None:
    """Raise `ExpressionError` if text would be split into too many pieces."""
    if count > MAX_ELEMENTS:
        raise ExpressionError(f"it would take text apart into over {MAX_ELEMENTS:,} pieces. {_HINT}")


def refuse_length(length: int) -> None:
    """Raise `ExpressionError` if a value of this length is too large."""
    if length > limits.RESULT_BYTES:
        raise ExpressionError(f"the value would be over {limits.RESULT_BYTES // limits.MB} MB. Pass a file's path.")


def within_bounds(value: T) -> T:
    """Return the value. Raise `ExpressionError` if, with its shared parts written out, it is too large or deep."""
    if isinstance(value, dict | list | tuple):
        size, levels = measure(value, {})
        refuse_length(size)
        if levels > limits.DATA_LEVELS:
            raise ExpressionError(f"the value nests more than {limits.DATA_LEVELS} levels deep. Flatten it.")
    return value
