"""What an expression looks at, known before it runs."""

from typing import NamedTuple


class Read(NamedTuple):
    """A path from a name in scope. None stands for a key that only the run knows, or for each element of a list.

    `lists` says that the result is a list of what the path leads to, as after `map(attribute=...)`.
    `is_passage` says that the value itself is not used: only its length, or fields that other reads name.
    `equals` is a constant that it is compared with.
    """

    path: tuple[str | int | None, ...]
    lists: bool = False
    is_passage: bool = False
    equals: str | float | None = None
