"""Spares Typer the conversion of values that need none.

Typer converts with pydantic, even a default of None. Importing that would take a seventh of a short run.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from functools import partial
from typing import Any


def pass_plain_values(parameters: Iterable[Any]) -> None:
    """Have the parameters of a built-in command take text and defaults as they are.

    Typer still converts every other value. This is not for other plugins' commands, which may give text a `parser`.
    """
    for parameter in parameters:
        # Typer does not promise these attributes. A version without them converts every value.
        annotation = getattr(getattr(parameter, "type_descriptor", None), "validation_annotation", None)
        if annotation:
            parameter.process_value = partial(_process_value, parameter, annotation, parameter.process_value)


def _process_value(parameter: Any, annotation: Any, convert: Callable[..., Any], context: Any, value: Any) -> Any:
    is_plain = _is_of_plain_type(value, annotation) if value else value is None and not parameter.required
    if not is_plain:
        return convert(context, value)
    return parameter.callback(context, parameter, value) if parameter.callback else value


def _is_of_plain_type(value: Any, annotation: Any) -> bool:
    """Whether the value has the annotation's type already, and that is one with no range or path to check."""
    if annotation == list[str]:
        return type(value) is list and all(type(item) is str for item in value)
    return type(value) is annotation and (annotation is str or isinstance(value, Enum))
