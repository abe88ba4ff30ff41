"""The ways in which an expression gives no value."""

from typing import Self


class _Absent:
    """Stands in a scope for the outputs of a step that was skipped or failed. Every part of it is absent too."""

    def __getitem__(self, key: object) -> Self:
        return self


ABSENT = _Absent()


class AbsentError(Exception):
    """An expression used the outputs of a step that was skipped or failed."""


class ExpressionError(Exception):
    """The expression cannot be read, or cannot be evaluated on this data."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class MissingError(ExpressionError):
    """The data has no such field or element."""
