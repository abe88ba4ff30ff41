"""Chooses between the modules `pydantic1` and `pydantic2`, which have the same names.

skillpin itself needs pydantic 2, but an isolated pack may have version 1 in its environment.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any, NamedTuple, get_args, get_origin


class FieldSettings(NamedTuple):
    """What a `pydantic.Field` says of a parameter.

    Attributes:
        hint: The parameter's type, with the field's constraints.
        default: The default, or `inspect.Parameter.empty` if there is none or a factory makes it.
        make_default: Returns a fresh default, given the arguments before this one. None if the parameter is required.
        aliases: Other names for the parameter.
    """

    hint: Any
    default: Any
    make_default: Callable[[dict[str, Any]], Any] | None
    aliases: tuple[str, ...]


def backend() -> Any:
    """Import and return the module for the pydantic that is installed."""
    from pydantic import VERSION

    return import_module(f"{__package__}.pydantic{VERSION[0]}")


def read_field(hint: Any, default: Any) -> FieldSettings | None:
    """Read the `pydantic.Field` that is a parameter's default or stands in its `Annotated`, if there is one."""
    metadata = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    fields = [value for value in (*metadata, default) if is_field(value)]
    if not fields:
        return None
    is_version_2 = hasattr(fields[-1], "is_required")  # pydantic 2 also ships version 1, as `pydantic.v1`.
    reader = backend() if is_version_2 else import_module(f"{__package__}.pydantic1")
    settings: FieldSettings = reader.read_field(hint, default, fields[-1])
    return settings


def is_field(value: Any) -> bool:
    """Return whether it is what `pydantic.Field()` returns, without importing pydantic."""
    return any(cls.__name__ == "FieldInfo" and cls.__module__.startswith("pydantic") for cls in type(value).__mro__)
