"""What is wrong with a field of a form, in words for whoever fills it in."""

import json
from typing import Any, TypedDict

import skillpin
from skillpin_plugins.server.service import RefusalError

# By JSON Schema keyword, what it asks of a value. `{}` stands for the keyword's own value.
_DEMANDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} entries",
    "maxItems": "must have at most {} entries",
    "uniqueItems": "must not have an entry twice",
    "pattern": "must match the pattern {}",
    "enum": "must be one of {}",
    "required": "lacks the field {}",
}
_FORMATS = {
    "date": "a date, such as 2031-07-01",
    "date-time": "a date and a time with its zone, such as 2031-07-01T09:30:00+02:00",
    "time": "a time with its zone, such as 09:30:00+02:00",
    "duration": "a length of time, such as PT1H30M",
    "email": "an email address",
    "uri": "a whole address, such as https://example.org",
}
_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list, such as [1, 2]",
    "object": 'an object, such as {"a": 1}',
    "null": "null",
}


class FieldError(TypedDict):
    """An error, with the names of the groups and the field beside which it stands."""

    path: list[str]
    message: str


class FormError(RefusalError):
    """A form has `fields` that are wrong, in its own order."""

    def __init__(self, fields: list[FieldError]) -> None:
        super().__init__("bad-input", " ".join(field["message"] for field in fields))
        self.fields = fields


def describe_misfit(schema: dict[str, Any], value: Any, title: str, *, has_lines: bool) -> str:
    """Return the first reason why the value of the field with this title does not fit its schema."""
    error = next(iter(skillpin.compile_schema(schema).iter_errors(value)), None)
    if not error:
        return f"{title} is not valid."
    subject = title
    if error.instance_path and has_lines:
        subject = f'"{error.instance!s:.40}" in {title}'
    elif error.instance_path:
        subject = f"{'.'.join(map(str, error.instance_path))} in {title}"

    keyword = error.kind.name
    detail: Any = next(iter(error.kind.as_dict().values()), None)
    if keyword == "type":
        return f"{subject} must be {' or '.join(_TYPES[name] for name in detail)}."
    if keyword == "format":
        return f"{subject} must be {_FORMATS.get(detail, f'in the format {detail}')}."
    if keyword in _DEMANDS:
        shown = detail if isinstance(detail, str) else json.dumps(detail, ensure_ascii=False)
        return f"{subject} {_DEMANDS[keyword].format(shown)}."
    return f"{subject} is not valid: {error.message:.300}"
