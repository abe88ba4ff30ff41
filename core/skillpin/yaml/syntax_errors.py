"""Turns the YAML parser's complaints into faults, with the remedy for the mistakes that people really make."""

import json
import re

import yaml

from skillpin import limits
from skillpin.faults import Fault
from skillpin.yaml.nodes import Document

_BLOCK_VALUE = re.compile(r"(\s*(?:- +)*[^\s:'\"{\[#][^:]*: +)(?![{\[|>'\"&*])(\S.*?)\s*$")
# Inside {...} or [...]: an unquoted value that holds an expression, or a type such as string[].
_FLOW_VALUE = re.compile(
    r"""\"(?:[^"\\]|\\.)*"|'[^']*'"""
    r"|(?<=[\s\[{,])(?P<bare>(?:[^\s,:\[\]{}'\"][^,:\[\]{}]*?)??"
    r"(?:\$\{\{(?:(?!\$\{\{).)*?\}\}[^,\[\]{}]*?)+|\w+(?:\[\])+)(?=\s*(?:[,\]}]|$))"
)
_ODD_SPACE = re.compile(r"(?<=[:-])[^\S \t]|(?<!\S)[^\S \t]")
_LONGEST_LINE = 500
TOO_DEEP = f"the file nests more than {limits.YAML_LEVELS} levels"


def syntax_fault(document: Document, error: yaml.YAMLError) -> Fault:
    if isinstance(error, yaml.reader.ReaderError):
        line = document.text.encode().count(b"\n", 0, error.position) + 1
        hint = "Remove it, or write it as an escape in double quotes. If the file is UTF-16, save it as UTF-8."
        return document.fault(line, 1, "yaml-syntax", "the file holds a control character", hint)
    assert isinstance(error, yaml.MarkedYAMLError)
    assert error.problem_mark
    mark, opened = error.problem_mark, error.context_mark
    if error.problem == "exceeded maximum nesting depth":  # libyaml looks ahead, and so meets its own limit first.
        return document.fault(mark.line + 1, mark.column + 1, "limit", TOO_DEEP, "Flatten it.")
    text = document.lines[mark.line] if mark.line < len(document.lines) else ""
    message, hint = f"not valid YAML: {error.problem}", "Check the indentation, the quotes and the brackets here."
    if "\t" in text[: len(text) - len(text.lstrip())]:
        message, hint = "not valid YAML: this line is indented with a tab", "Indent with spaces."
    elif text.startswith("```"):
        message, hint = "not valid YAML: this line is a Markdown code fence", "Remove it, and the one at the other end."
    elif odd := next(
        filter(None, (_ODD_SPACE.search(line) for line in document.lines[max(0, mark.line - 1) : mark.line + 1])), None
    ):
        hint = (
            f"YAML takes only plain spaces, and `{odd.string.strip()[:60]}` holds the space U+{ord(odd[0]):04X}. "
            "Retype it."
        )
    elif quoted := _quoted(text):
        hint = f"YAML needs quotes around this value: {quoted}"
    elif opened and opened.line != mark.line:
        hint = f"This came {error.context} that starts on line {opened.line + 1}. {hint}"
    return document.fault(mark.line + 1, mark.column + 1, "yaml-syntax", message, hint)


def _quoted(line: str) -> str | None:
    """The line with quotes around the value that needs them, if that makes it valid."""
    if len(line) > _LONGEST_LINE or _is_valid(line):
        return None
    if block := _BLOCK_VALUE.match(line):
        mended = block[1] + _quote(block[2])
    else:
        mended = _FLOW_VALUE.sub(lambda found: _quote(found["bare"]) if found["bare"] else found[0], line)
    return mended.strip() if mended != line else None


def _quote(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_valid(line: str) -> bool:
    try:
        list(yaml.parse(line, yaml.CSafeLoader))
    except yaml.YAMLError:
        return False
    return True
