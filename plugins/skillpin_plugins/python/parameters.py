"""One parameter of a skill's function: its description for the definition check, and its argument in a call."""

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from skillpin import SkillError
from skillpin_plugins.python import computed_defaults
from skillpin_plugins.python.backends import is_field, read_field
from skillpin_plugins.python.conversion import Annotation, as_json
from skillpin_plugins.python.description import ParameterDescription
from skillpin_plugins.python.hints import Hint
from skillpin_plugins.python.needs import unmarked_resource

Json = dict[str, Any]
EMPTY = inspect.Parameter.empty
_MAX_SHOWN = 80  # Characters of a refused value in a message.


class Parameter:
    """A parameter that an input fills.

    Attributes:
        annotation: Its type, with the constraints of its `pydantic.Field`.
        default: Its default, or `EMPTY` if it has none or a factory makes it.
        make_default: Makes the default of a `pydantic.Field`, which Python itself would not fill in.
        aliases: Other names that its input may have.
        is_lenient: Whether a possible mismatch of types is only a warning. See `Hint`.
    """

    def __init__(self, declared: inspect.Parameter, hint: Hint) -> None:
        self.name = declared.name
        self.is_positional_only = declared.kind is declared.POSITIONAL_ONLY
        self.default = declared.default
        self.make_default: Callable[[Json], Any] | None = None
        self.aliases: tuple[str, ...] = ()
        self.is_lenient = hint.is_lenient or is_field(declared.default)
        self._unmarked_resource = unmarked_resource(hint)
        self._as_written = declared.default, hint.type
        accepted = hint.type
        field = read_field(accepted, declared.default)
        if field:
            accepted = field.hint
            self.aliases = field.aliases
            if is_field(declared.default) or (field.make_default and declared.default in (EMPTY, ...)):
                self.default = field.default
                self.make_default = field.make_default
        if self.default is None and accepted is not Any:
            accepted = typing.Optional[accepted]  # noqa: UP045
        self.annotation = Annotation(accepted, "validation", hint.unresolved)

    def convert(self, name: str, value: Any) -> Any:
        """Convert the input `name` to this parameter's type. Raises `SkillError`."""
        try:
            return self.annotation.from_json(value)
        except ValueError as error:
            raise SkillError(_bad_input_message(name, error), "bad-input", retry=False) from None

    def describe(self, defaults: Json) -> ParameterDescription:
        """Describe the parameter for the definition check. `defaults` are those of skill.yaml."""
        description = ParameterDescription(
            schema=self.annotation.schema,
            unresolved=self.annotation.unresolved,
            is_lenient=self.is_lenient,
            aliases=list(self.aliases),
            is_positional_only=self.is_positional_only,
            defaults=computed_defaults.describe(*self._as_written),
        )
        if self._unmarked_resource:
            description["unmarked_resource"] = self._unmarked_resource
        stated = [defaults[name] for name in (self.name, *self.aliases) if name in defaults]
        if self.default is not EMPTY:
            description["default"] = repr(self.default)
            with suppress(Exception):  # It has no JSON form. Any object may be a default, and raise anything.
                written = self._as_input(self.default)
                if not self._is_altered(written, self.default):
                    description["json_default"] = written
                description["is_same_default"] = bool(stated) and self._is_same(stated[0], self.default)
        elif self.make_default:
            description["default"] = "what its factory makes"
            if stated:  # The factory may have side effects, so call it only if there is something to compare with.
                with suppress(Exception):
                    made = self.make_default({})
                    description["default"] = repr(made)
                    description["is_same_default"] = self._is_same(stated[0], made)
        return description

    def _as_input(self, value: Any) -> Any:
        """Return the input that would become this value. Raises `ValueError` if there is none."""
        # The type may have a JSON form of its own, as bytes in base64 do. But a serializer need not be the inverse of
        # the validator, so that form counts only if it converts back.
        with suppress(Exception):
            if not self.annotation.is_simple:
                written = self.annotation.adapter.write(value)
                if self.annotation.from_json(written) == value:
                    return written
        return as_json(value)

    def _is_altered(self, written: Any, default: Any) -> bool:
        """Return whether a validator would make another value of a default, if that came as an input."""
        with suppress(Exception):
            converted = self.annotation.from_json(written)
            return bool(converted != default and as_json(converted) != as_json(default))
        return False

    def _is_same(self, stated: Any, default: Any) -> bool:
        """Return whether the default that skill.yaml states equals the function's."""
        if isinstance(stated, bool) != isinstance(self._as_input(default), bool):  # In Python, True equals 1.
            return False
        with suppress(ValueError):
            if self.annotation.from_json(stated) == default:
                return True
        return bool(stated == as_json(default))


def _bad_input_message(name: str, error: Any) -> str:
    if not hasattr(error, "errors"):  # It is not pydantic's `ValidationError`.
        return f'input "{name}": {error}'
    first = error.errors()[0]
    path = name
    for key in first["loc"]:
        if isinstance(key, int):
            path += f"[{key}]"
        elif key != "__root__":
            path += f".{key}"
    message = f'input "{path}" does not fit the function\'s annotation: {first["msg"]}'
    # A long value is left out and not cut, since a secret that is cut can no longer be masked.
    shown = repr(first.get("input"))
    if "input" in first and len(shown) <= _MAX_SHOWN:
        message += f"; got {shown}"
    return message
