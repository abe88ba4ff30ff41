"""Takes descriptions from a docstring in the Google, NumPy or Sphinx style."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import docstring_parser

# Every section of those styles has a line that ends in a colon, starts with one, or underlines a heading.
_SECTION = re.compile(r":[ \t]*$|^[ \t]*(:|---)", re.MULTILINE)
# Every section of a style other than Google's has a line that starts with one of these.
_NOT_GOOGLE = re.compile(r"^[^\S\n]*(:|@|---|\.\.)", re.MULTILINE)


class Docstring(NamedTuple):
    """What a docstring says of the function, of each parameter, and of the result."""

    description: str
    parameters: dict[str, str]
    returns: str


@lru_cache(maxsize=1024)
def read_docstring(text: str) -> Docstring:
    """Split a docstring into its parts. One that cannot be parsed is all description."""
    whole = Docstring(text.strip(), {}, "")
    if not _SECTION.search(text):
        return whole
    import docstring_parser

    try:
        parsed = _parse(f"\n{text}")  # The break keeps a first line's section from being unindented.
    except docstring_parser.ParseError:
        return whole
    parameters = {
        name.strip(): _on_one_line(parameter.description)
        for parameter in parsed.params
        for name in parameter.arg_name.split(",")  # NumPy's style has `x, y : int`.
    }
    returns = _on_one_line(parsed.returns.description) if parsed.returns else ""
    return Docstring((parsed.description or "").strip(), parameters, returns)


def _parse(text: str) -> "docstring_parser.Docstring":
    """Parse a docstring in the style that finds the most in it. Trying them all is slow, and often needless."""
    import docstring_parser

    if not _NOT_GOOGLE.search(text):
        with suppress(docstring_parser.ParseError):
            parsed = docstring_parser.parse(text, docstring_parser.DocstringStyle.GOOGLE)
            if parsed.meta:
                return parsed
    return docstring_parser.parse(text)


def _on_one_line(text: str | None) -> str:
    return " ".join((text or "").split())
