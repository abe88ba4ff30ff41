"""What keeps an expression from blowing up: bounds on each value, and an allowance for one evaluation."""

from contextvars import ContextVar
from typing import Any, TypeVar

from skillpin import limits
from skillpin.expressions.outcomes import ExpressionError
from skillpin.values import measure

T = TypeVar("T")

MOST_BITS = 4096
MOST_ELEMENTS = 16_000_000
_HINT = "Do that work in a skill."


class Allowance:
    """Elements and characters that may still be made, and looked at. A character is a 32nd of an element."""

    def __init__(self) -> None:
        self._to_make = 24_000_000 * 32
        self._to_read = 1_000_000_000

    def read(self, *values: Any) -> None:
        self._to_read -= 100 + sum(len(value) for value in values if isinstance(value, str | list | dict))
        if self._to_read < 0:
            raise ExpressionError(f"it goes over its data too many times. {_HINT}")

    def made(self, value: Any) -> Any:
        if isinstance(value, str | list | tuple):
            self._to_make -= len(value) * (1 if isinstance(value, str) else 32)
            if self._to_make < 0:
                raise ExpressionError(f"it makes too much data. {_HINT}")
        elif isinstance(value, int):
            refuse_bits(value.bit_length())
        return value


ALLOWANCE: ContextVar[Allowance] = ContextVar("allowance")


def refuse_bits(bits: int) -> None:
    if bits > MOST_BITS:
        raise ExpressionError(f"the number would be over {MOST_BITS:,} bits", _HINT)


def refuse_elements(count: int) -> None:
    if count > MOST_ELEMENTS:
        raise ExpressionError(f"it would take text apart into over {MOST_ELEMENTS:,} pieces. {_HINT}")


def refuse_length(length: int) -> None:
    if length > limits.RESULT_BYTES:
        raise ExpressionError(f"the value would be over {limits.RESULT_BYTES // limits.MB} MB. Pass a file's path.")


def within_bounds(value: T) -> T:
    """The value, unless it would be too large or too deep once its shared parts are written out."""
    if isinstance(value, dict | list | tuple):
        size, levels = measure(value, {})
        refuse_length(size)
        if levels > limits.DATA_LEVELS:
            raise ExpressionError(f"the value nests more than {limits.DATA_LEVELS} levels deep. Flatten it.")
    return value
