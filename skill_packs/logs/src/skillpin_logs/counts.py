"""What the steps pass to each other. `pack.yaml` has the schemas."""

from typing import TypedDict

MOST_UNPARSED = 10


class File(TypedDict):
    path: str
    size: int


class Unparsed(TypedDict):
    path: str
    line: int
    text: str


class Counts(TypedDict):
    lines: int
    parsed: int
    errors: int
    by_module: dict[str, int]
    by_time: dict[str, int]
    unparsed: list[Unparsed]
    notes: list[str]
