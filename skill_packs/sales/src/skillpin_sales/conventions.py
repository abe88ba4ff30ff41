"""What a column's other cells tell about one that can be read in two ways."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Generic, TypeVar

from .doubts import Doubt

T = TypeVar("T")


class Convention(Generic[T]):
    """Such as the order of a date. `see` every cell, then `settle`, then `read` them.

    `name` is the input that chooses one of the `ways`, and `readings` gives a cell's value in each way that it fits.
    """

    def __init__(
        self, name: str, ways: tuple[str, ...], readings: Callable[[str], Mapping[str, T]], given: str | None
    ) -> None:
        self._name = name
        self._ways = (given,) if given else ways
        self._readings = readings
        self._misfits: dict[str, str] = {}
        self._doubts: dict[tuple[str, str], str] = {}

    def see(self, line: int, cell: str) -> None:
        readings = self._readings(cell)
        for way in self._ways:
            if readings and way not in readings:
                self._misfits.setdefault(way, f"{cell!r} on line {line} is not {way}")
        for one, other in combinations(readings, 2):
            if readings[one] != readings[other] and (one, other) not in self._doubts:
                self._doubts[one, other] = (
                    f"line {line}: {cell!r} could be {readings[one]} ({one}) or {readings[other]} ({other})"
                )

    def settle(self) -> Doubt | None:
        """Keep the ways that fit every cell. If none does, each cell must be clear by itself."""
        fitting = tuple(way for way in self._ways if way not in self._misfits)
        self._ways = fitting or self._ways
        for (one, other), doubt in self._doubts.items():
            if one in self._ways and other in self._ways:
                mixed = "" if fitting else f"the rows disagree: {self._misfits[one]}, and {self._misfits[other]}"
                text = (
                    f"{doubt}, and {mixed or 'no other row shows which'}. "
                    f"Give -i {self._name}={one} or -i {self._name}={other}."
                )
                return Doubt(self._name, text)
        return None

    def read(self, cell: str) -> T | None:
        readings = self._readings(cell)
        return next((readings[way] for way in self._ways if way in readings), None)
