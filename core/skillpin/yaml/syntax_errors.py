"""Turns the YAML parser's complaints into faults, with the remedy for the mistakes that people really make."""

import json
import re

import yaml

from skillpin import limits
from skillpin.faults import Fault
from skillpin.yaml.nodes import Document

_BLOCK_VALUE = r"(\s*(?:- +)*[^\s:'\"{\[#][^:]*: +)(?![{\[|>'\"&]|\*[^ /])(\S.*?)\s*$"
# Inside {...} or [...]: an unquoted value that holds an expression, or a type such as string[].
_FLOW_VALUE = (
    r"""\"(?:[^"\\]|\\.)*"|'[^']*'"""
    r"|(?<=[\s\[{,])(?P<bare>(?:[^\s,:\[\]{}'\"][^,:\[\]{}]*?)??"
    r"(?:\$\{\{(?:(?!\$\{\{).)*?\}\}[^,\[\]{}]*?)+|\w+(?:\[\])+)(?=\s*(?:[,\]}]|$))"
)
_ODD_SPACE = re.compile(r"(?<=[:-])[^\S \t]|(?<!\S)[^\S \t]")
_MAX_LINE_LENGTH = 500
TOO_DEEP = f"the file nests more than {limits.YAML_LEVELS} levels"


def syntax_fault(document: Document, error: yaml.YAMLError) -> Fault:
    """Return the fault for an error of the parser."""
    if isinstance(error, yaml.reader.ReaderError):
        line = document.text.encode().count(b"\n", 0, error.position) + 1
        hint = "Remove it, or write it as an escape in double quotes. If the file is UTF-16, save it as UTF-8."
        return document.fault(line, 1, "yaml-syntax", "the file holds a control character", hint)

    assert isinstance(error, yaml.MarkedYAMLError)
    mark = error.problem_mark
    assert mark
    if error.problem == "exceeded maximum nesting depth":  # libyaml looks ahead, and so meets its own limit first.
        return document.fault(mark.line + 1, mark.column + 1, "limit", TOO_DEEP, "Flatten it.")
    cause, hint = _explain(document, error, mark.line)
    return document.fault(mark.line + 1, mark.column + 1, "yaml-syntax", f"not valid YAML: {cause}", hint)


def _explain(document: Document, error: yaml.MarkedYAMLError, index: int) -> tuple[str | None, str]:
    """Return the likely cause and its remedy, for an error in the line with this index."""
    line = document.lines[index] if index < len(document.lines) else ""
    indentation = line[: len(line) - len(line.lstrip())]
    if "\t" in indentation:
        return "this line is indented with a tab", "Indent with spaces."
    if line.startswith("```"):
        return "this line is a Markdown code fence", "Remove it, and the one at the other end."
    for near in document.lines[max(0, index - 1) : index + 1]:
        if odd := _ODD_SPACE.search(near):
            holds = f"`{near.strip()[:60]}` holds the space U+{ord(odd[0]):04X}"
            return error.problem, f"YAML takes only plain spaces, and {holds}. Retype it."
    if quoted := _quoted(line):
        return error.problem, f"YAML needs quotes around this value: {quoted}"

    hint = "Check the indentation, the quotes and the brackets here."
    opened = error.context_mark
    if opened and opened.line != index:
        hint = f"This came {error.context} that starts on line {opened.line + 1}. {hint}"
    return error.problem, hint


def _quoted(line: str) -> str | None:
    """Return the line with quotes around the value that needs them, or None if that is not what it lacks."""
    if len(line) > _MAX_LINE_LENGTH or _is_valid(line):
        return None
    if block := re.match(_BLOCK_VALUE, line):
        fixed = block[1] + _quote(block[2])
    else:
        fixed = re.sub(_FLOW_VALUE, lambda found: _quote(found["bare"]) if found["bare"] else found[0], line)
    return fixed.strip() if fixed != line else None


def _quote(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_valid(line: str) -> bool:
    try:
        list(yaml.parse(line, yaml.CSafeLoader))
    except yaml.YAMLError:
        return False
    return True
