"""Writes a value as text in a path, a query, a form, a header or a cookie, in the styles that OpenAPI defines."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from skillpin_plugins.sdk.remote.kind import as_text

# The styles that each place allows. The first is its default.
_QUERY_STYLES = ("form", "spaceDelimited", "pipeDelimited", "deepObject", "json")
STYLES = {
    "path": ("simple", "label", "matrix", "json"),
    "query": _QUERY_STYLES,
    "header": ("simple", "json"),
    "cookie": ("form", "json"),
    "body": _QUERY_STYLES,
}

Escape = Callable[[str], str]

_URL_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
_PLAIN_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_COOKIE_PUNCTUATION = "!#$%&'()*+/:<=>?@[]^`{|}"  # What RFC 6265 allows in a value, and many servers do not decode.


class Parameter(NamedTuple):
    """Where one input is sent, and how.

    Attributes:
        place: `path`, `query`, `header`, `cookie` or `body`.
        name: The service's name for it.
        style: None if the skill states none. An object is then written as JSON.
        explode: Whether each item of a list, or each field of an object, stands by itself.
        content_type: That of its part in a multipart body, if the skill states one.
    """

    place: str
    name: str
    style: str | None = None
    explode: bool = True
    content_type: str | None = None


def escape_url(text: str) -> str:
    """Escape all that has a meaning in a URL."""
    return quote(text, safe="")


def escape_cookie(text: str) -> str:
    """Escape what a cookie cannot hold."""
    return quote(text, safe=_COOKIE_PUNCTUATION)


def in_path(parameter: Parameter, value: Any) -> str:
    """Return what stands for a value in a path, escaped."""
    if parameter.style == "matrix":
        found = pairs(parameter, value, escape_url)
        return "".join(f";{name}={text}" if text else f";{name}" for name, text in found)
    if parameter.style == "label":
        return "." + _joined(parameter, value, escape_url, "." if parameter.explode else ",")
    return _joined(parameter, value, escape_url, ",")


def in_header(parameter: Parameter, value: Any) -> str:
    """Return the value of a header."""
    return _joined(parameter, value, str, ",")


def query_string(given: Iterable[tuple[Parameter, Any]]) -> str:
    """Return a query, or the body of a form."""
    found = (pair for parameter, value in given for pair in pairs(parameter, value, escape_url))
    return "&".join(f"{name}={text}" for name, text in found)


def pairs(parameter: Parameter, value: Any, escape: Escape) -> list[tuple[str, str]]:
    """Return the names and texts that stand for a value, both escaped. A null is left out."""
    name, style = parameter.name, parameter.style
    found: list[tuple[str, Any]]
    if style == "deepObject":
        found = list(_leaves(name, value))
    elif style == "json":
        found = [(name, None if value is None else as_json(value))]
    elif not isinstance(value, list | dict) or (isinstance(value, dict) and not style):
        found = [(name, value)]
    elif parameter.explode:
        fields = value.items() if isinstance(value, dict) else [(name, value)]
        found = [(key, item) for key, items in fields for item in (items if isinstance(items, list) else [items])]
    else:
        delimiters = _PLAIN_DELIMITERS if escape is str else _URL_DELIMITERS
        text = _joined(parameter, value, escape, delimiters.get(style or "", ","))
        return [(escape(name), text)] if value else []
    return [(escape(key), escape(as_text(item))) for key, item in found if item is not None]


def as_json(value: Any) -> str:
    """Return a value as compact JSON, even if it is a text."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _joined(parameter: Parameter, value: Any, escape: Escape, delimiter: str) -> str:
    """Return a value as one text, with the delimiter between its items."""
    if parameter.style == "json":
        return escape(as_json(value))
    if not parameter.style or not isinstance(value, list | dict):
        return escape(as_text(value))
    if isinstance(value, list):
        return delimiter.join(escape(as_text(item)) for item in value if item is not None)
    between = "=" if parameter.explode else delimiter
    fields = ((key, item) for key, item in value.items() if item is not None)
    return delimiter.join(f"{escape(key)}{between}{escape(as_text(item))}" for key, item in fields)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each plain value inside a value, with a name such as `items[0][price]`."""
    if isinstance(value, list | dict):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}[{key}]", part)
    else:
        yield name, value
