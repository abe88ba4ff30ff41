"""What an expression looks at, known before it runs."""

from typing import NamedTuple


class Read(NamedTuple):
    """A path that an expression follows from a name in scope.

    Attributes:
        path: The name and the keys. None stands for a key that only the run knows, or for each element of a list.
        lists: The result is a list of what the path leads to, as after `map(attribute=...)`.
        is_traversal: The value itself is not used: only its length, or fields that other reads name.
        equals: A constant that the value is compared with.
    """

    path: tuple[str | int | None, ...]
    lists: bool = False
    is_traversal: bool = False
    equals: str | float | None = None
