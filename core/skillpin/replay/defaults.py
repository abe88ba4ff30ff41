"""Undoes the defaults in recorded inputs, so that a default which has changed shows in a replay."""

from collections.abc import Collection

from skillpin.records import Json
from skillpin.schemas.fields import Fields
from skillpin.values import is_same


def outdated_defaults(inputs: Json, old_defaults: Json, fields: Fields) -> list[str]:
    """Return the inputs that have their old default, where that is no longer the default."""
    unchanged = fields.defaults
    return [
        name
        for name, default in old_defaults.items()
        if name in inputs
        and is_same(inputs[name], default)
        and not (name in unchanged and is_same(unchanged[name], default))
    ]


def without(inputs: Json, names: Collection[str]) -> Json:
    """Return inputs without these."""
    return {name: value for name, value in inputs.items() if name not in names}


def left_out_note(name: str) -> str:
    """Say that an input was left out. The journal does not tell whether its caller had given it."""
    return f'input "{name}" was taken to have been left out, since it had its old default'
