"""One side of a contract: the inputs or the outputs of a skill or a flow."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from skillpin.schemas.file_places import FilePlaces
from skillpin.schemas.schema import Schema
from skillpin.schemas.validation import Problem, Validator, compile_schema, problems
from skillpin.values import dotted

_MAX_PROBLEMS = 5


class Fields:
    """The inputs or the outputs of a skill or a flow.

    Attributes:
        schema: The JSON Schema of an object with these fields and no others. Its references all point into `$defs`.
        names: The names of the fields.
        required: The names of those that may not be left out.
        defaults: The default of each field that has one.
    """

    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = schema
        self.names: tuple[str, ...] = tuple(schema["properties"])
        self.required: tuple[str, ...] = tuple(schema["required"])
        self.defaults = {name: rule["default"] for name, rule in schema["properties"].items() if "default" in rule}

    def field(self, name: str) -> dict[str, Any]:
        """Return the JSON Schema of one field, standing alone."""
        return Schema.of(self.schema).part(name).document

    def describe(self, name: str) -> str:
        """Return the type of one field in words, such as "a list of strings"."""
        return str(Schema.of(self.schema).part(name))

    def accepts(self, name: str, value: Any) -> bool:
        """Return whether a JSON value is valid for one field."""
        return compile_schema(self.field(name)).is_valid(value)

    @cached_property
    def has_files(self) -> bool:
        """Whether any field is a file, or can hold one at any depth."""
        return self.places.exist

    def replace_files(
        self, values: Mapping[str, Any], convert: Callable[[Any, tuple[str | int, ...]], Any]
    ) -> dict[str, Any]:
        """Return the values with `convert(part, path)` in place of each part that is meant as a file.

        That is whatever stands where only a file or null fits, so it need not be valid. The values are not changed.
        """
        replaced: dict[str, Any] = self.places.replace(dict(values), convert)
        return replaced

    @cached_property
    def places(self) -> FilePlaces:
        """Where an object with these fields has files."""
        return FilePlaces(Schema.of(self.schema))

    @cached_property
    def validator(self) -> Validator:
        """Validates an object with these fields."""
        return compile_schema(self.schema)

    @cached_property
    def filled(self) -> Schema:
        """The schema of the values once their defaults are filled in."""
        return Schema.of({**self.schema, "required": [*self.required, *self.defaults]})

    def problems(self, values: Any) -> list[Problem]:
        """Return the first few things that are wrong with an object."""
        return [] if self.validator.is_valid(values) else problems(self.validator, values, _MAX_PROBLEMS)


def in_words(side: str, problem: Problem) -> str:
    """Describe a problem of a field. `side` is "input" or "output"."""
    separator = " " if problem.keyword in ("required", "additionalProperties") else ": "
    return f'{side} "{dotted(problem.path)}"{separator}{problem.text}'
