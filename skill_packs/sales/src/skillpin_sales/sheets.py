"""What a CSV file and a workbook's sheet have in common: records whose cells are text."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

# A header is looked for in the first lines, and the lines below it show what its columns hold.
HEADER_LINES = 50
TOP_LINES = 150


class Record(NamedTuple):
    """`numbers` has the places of the cells that a workbook stores as numbers. Their decimal mark is a point."""

    line: int
    text: str
    cells: list[str]
    numbers: frozenset[int] = frozenset()


class Sheet(Protocol):
    """A CSV file as one separator cuts it, or one sheet of a workbook. The one has no title, the other no separator."""

    title: str
    separator: str

    def top(self) -> list[Record]:
        """The first records. They may be a title, so nothing in them is a fault."""

    def below(self, line: int) -> Iterator[Record]:
        """The records after the one whose `line` in `top` is given."""
