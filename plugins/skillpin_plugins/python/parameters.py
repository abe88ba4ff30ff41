"""One parameter of a skill's function: what the definition check is told of it, and what a call passes for it."""

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from skillpin import SkillError
from skillpin_plugins.python import hints

Json = dict[str, Any]
EMPTY = inspect.Parameter.empty
_LONGEST_SHOWN = 80


class Parameter:
    """A parameter that an input fills.

    Attributes:
        annotation: Its type, with the constraints of its `pydantic.Field`.
        default: Its default, or `EMPTY` if it has none or a factory makes it.
        make_default: For a default in a `pydantic.Field`, which Python itself would not fill in.
        aliases: Other names that its input may have.
        is_lenient: Whether a doubt about its type is only a warning. So it is where the type is stated in a way that
            plain Python never reads, since a function that works may well disagree with that.
    """

    def __init__(self, declared: inspect.Parameter, hint: Any, unresolved: str | None, is_lenient: bool) -> None:
        self.name = declared.name
        self.is_positional_only = declared.kind is declared.POSITIONAL_ONLY
        self.default = declared.default
        self.make_default: Callable[[Json], Any] | None = None
        self.aliases: tuple[str, ...] = ()
        self.is_lenient = is_lenient or hints.is_field(declared.default)
        if field := hints.read_field(hint, declared.default):
            hint, self.aliases = field.hint, field.aliases
            if hints.is_field(declared.default) or (field.make_default and declared.default in (EMPTY, ...)):
                self.default, self.make_default = field.default, field.make_default
        if self.default is None and hint is not Any:
            hint = typing.Optional[hint]  # noqa: UP045
        self.annotation = hints.Annotation(hint, "validation", unresolved)

    def convert(self, name: str, value: Any) -> Any:
        """The argument for the input `name`. Raises `SkillError`."""
        try:
            return self.annotation.from_json(value)
        except ValueError as error:
            raise SkillError(_refusal(name, error), "bad-input", retry=False) from None

    def describe(self, defaults: Json) -> Json:
        """The parameter as JSON, for `compare`. `defaults` are those of skill.yaml."""
        found: Json = {
            "schema": self.annotation.schema,
            "unresolved": self.annotation.unresolved,
            "is_lenient": self.is_lenient,
            "aliases": list(self.aliases),
            "by_position": self.is_positional_only,
        }
        stated = [defaults[name] for name in (self.name, *self.aliases) if name in defaults]
        if self.default is not EMPTY:
            found["default"] = repr(self.default)
            with suppress(ValueError):
                found["json_default"] = self._as_input(self.default)
                found["same_default"] = bool(stated) and self._is_same(stated[0], self.default)
        elif self.make_default:
            found["default"] = "what its factory makes"
            if stated:  # Only then, since a factory may have effects.
                with suppress(Exception):
                    made = self.make_default({})
                    found["default"] = repr(made)
                    found["same_default"] = self._is_same(stated[0], made)
        return found

    def _as_input(self, value: Any) -> Any:
        """The JSON that stands for a value. Raises `ValueError` if there is none."""
        with suppress(Exception):  # As for bytes in base64. A serializer need not be the inverse of the validator.
            if not self.annotation.is_simple:
                written = self.annotation.adapter.write(value)
                if self.annotation.from_json(written) == value:
                    return written
        return hints.as_json(value)

    def _is_same(self, stated: Any, default: Any) -> bool:
        if isinstance(stated, bool) != isinstance(self._as_input(default), bool):
            return False
        with suppress(ValueError):
            if self.annotation.from_json(stated) == default:
                return True
        return bool(stated == hints.as_json(default))


def _refusal(name: str, error: Any) -> str:
    if not hasattr(error, "errors"):
        return f'input "{name}": {error}'
    first = error.errors()[0]
    where = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"] if key != "__root__")
    message = f'input "{name}{where}" does not fit the function\'s annotation: {first["msg"]}'
    # A long value is left out and not cut, since a secret that is cut can no longer be masked.
    shown = repr(first.get("input"))
    return f"{message}; got {shown}" if "input" in first and len(shown) <= _LONGEST_SHOWN else message
