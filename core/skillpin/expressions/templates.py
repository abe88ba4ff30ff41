"""Values from a file that may hold `${{ }}`. Each is compiled once, and rendered for each run.

Only what the file says is an expression. Data is never evaluated.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from skillpin.expressions.bounds import refuse_length, within_bounds
from skillpin.expressions.outcomes import ABSENT, AbsentError, ExpressionError, MissingError
from skillpin.expressions.reads import Read
from skillpin.faults import Fault
from skillpin.values import brief, dotted
from skillpin.yaml.nodes import Node

Scope = Mapping[str, Any]

_MAX_UNMEASURED = 16
_PLAIN_PATH = re.compile(r"(?:inputs|steps|run|item|index|previous|outputs|event)(?:\.[A-Za-z_]\w*)*")
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[{}'"]""", re.DOTALL)


@dataclass(slots=True)
class Constant:
    """A value with no expression in it."""

    node: Node
    value: Any

    def render(self, scope: Scope) -> Any:
        """Return the value."""
        return self.value


@dataclass(slots=True)
class Expression:
    """One expression.

    Attributes:
        source: Its text, without `${{ }}`.
        render: Evaluates it in a scope.
        reads: Every path that it looks at.
        gives: The path that its value comes from, or else that value's JSON type, or None if neither is known.
    """

    node: Node
    source: str
    render: Callable[[Scope], Any]
    reads: tuple[Read, ...]
    gives: Read | str | None


@dataclass(slots=True)
class Text:
    """Text with expressions in it."""

    node: Node
    parts: list[Constant | Expression]

    def render(self, scope: Scope) -> str:
        """Return the text. A value that is no text is written as JSON."""
        texts, length = [], 0
        for part in self.parts:
            texts.append(as_text(part.render(scope)))
            length += len(texts[-1])
            refuse_length(length)
        return "".join(texts)


@dataclass(slots=True)
class ListOf:
    """A list with expressions in it. With `must_measure`, its value could be too large."""

    node: Node
    parts: list[Template]
    must_measure: bool

    def render(self, scope: Scope) -> list[Any]:
        """Return the list."""
        value = [part.render(scope) for part in self.parts]
        return within_bounds(value) if self.must_measure else value


@dataclass(slots=True)
class MapOf:
    """A mapping with expressions in it. With `must_measure`, its value could be too large."""

    node: Node
    parts: dict[str, Template]
    must_measure: bool

    def render(self, scope: Scope) -> dict[str, Any]:
        """Return the mapping."""
        value = {key: part.render(scope) for key, part in self.parts.items()}
        return within_bounds(value) if self.must_measure else value


# `render` raises AbsentError or ExpressionError. Its result may share parts with the scope.
Template = Constant | Expression | Text | ListOf | MapOf


def as_text(value: Any) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def expressions_of(template: Template | None) -> Iterator[Expression]:
    """Yield every expression in a template, at any depth."""
    if isinstance(template, Expression):
        yield template
    elif isinstance(template, Text | ListOf):
        for part in template.parts:
            yield from expressions_of(part)
    elif isinstance(template, MapOf):
        for part in template.parts.values():
            yield from expressions_of(part)


def names_read(template: Template | None) -> set[str]:
    """Return the names in scope that a template uses, such as `inputs` or `item`."""
    return {str(read.path[0]) for expression in expressions_of(template) for read in expression.reads}


def holds(condition: Template, scope: Scope) -> bool:
    """Evaluate a condition. Its value must be true or false, and not merely truthy."""
    value = condition.render(scope)
    if not isinstance(value, bool):
        raise ExpressionError(f"`{condition.node.text.strip()}` must be true or false, but is {brief(value)}")
    return value


def read_template(node: Node, faults: list[Fault]) -> Template:
    """Compile a value from a file.

    An expression with a fault is replaced by one of unknown type, so that checking can go on.
    """
    if isinstance(node.value, str):
        return _read_text(node, faults) if "${{" in node.value else Constant(node, node.value)
    if isinstance(node.value, list):
        elements = [read_template(child, faults) for child in node.value]
        if not all(isinstance(part, Constant) for part in elements):
            return ListOf(node, elements, _must_measure(elements))
    elif isinstance(node.value, dict):
        entries = {key: read_template(child, faults) for key, child in node.value.items()}
        if not all(isinstance(part, Constant) for part in entries.values()):
            return MapOf(node, entries, _must_measure(entries.values()))
    return Constant(node, node.data())


def read_templates(owner: Node, key: str, faults: list[Fault]) -> dict[str, Template]:
    """Compile each value of the mapping under `key`, such as `with`."""
    return {name.text: read_template(value, faults) for name, value in owner.entries(key)}


def _must_measure(parts: Iterable[Template]) -> bool:
    """Return whether there are so many expressions that the value could be huge. YAML aliases can multiply them."""
    expressions = (expression for part in parts for expression in expressions_of(part))
    return any(islice(expressions, _MAX_UNMEASURED, None))


def read_condition(node: Node, faults: list[Fault]) -> Template:
    """Compile a condition, which may leave out `${{ }}`."""
    if isinstance(node.value, str) and not node.value.lstrip().startswith("${{"):
        return _expression(node, node.value, faults)
    return read_template(node, faults)


def input_reference(node: Node, name: str) -> Template:
    """Return the expression `inputs.<name>`."""
    read = Read(("inputs", name))
    return Expression(node, f"inputs.{name}", _path_reader(f"inputs.{name}"), (read,), read)


def _read_text(node: Node, faults: list[Fault]) -> Template:
    parts: list[Constant | Expression] = []
    text, position = node.value, 0
    while (start := text.find("${{", position)) >= 0:
        end = _find_closing(text, start + 3)
        if end is None:
            hint = "Close each quote in it, and end it with }}. To write the marker itself, use ${{ '${{' }}."
            faults.append(node.fault("bad-expression", "this ${{ is never closed", hint))
            return _unknown(node)
        parts += [Constant(node, text[position:start]), _expression(node, text[start + 3 : end], faults)]
        position = end + 2
    is_one_expression = len(parts) == 2 and not parts[0].render({}).strip() and not text[position:].strip()
    if is_one_expression:  # It keeps its type, and is not turned into text.
        return parts[1]
    return Text(node, [*parts, Constant(node, text[position:])])


def _find_closing(text: str, position: int) -> int | None:
    """Return the position of the `}}` that ends an expression. Braces in quotes or in a mapping do not count."""
    depth = 0
    for token in _TOKEN.finditer(text, position):
        if token[0] in ("'", '"'):  # A quote that is never closed.
            break
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        if token[0] == "{":
            depth += 1
        elif token[0] == "}" and depth:
            depth -= 1
    return None


def _expression(node: Node, source: str, faults: list[Fault]) -> Expression:
    source = source.strip()
    if _PLAIN_PATH.fullmatch(source):  # Most expressions are this, and so need not even import Jinja2.
        read = Read(tuple(source.split(".")))
        return Expression(node, source, _path_reader(source), (read,), read)
    from skillpin.expressions.sandbox import compile_expression

    try:
        return Expression(node, source, *compile_expression(source))
    except ExpressionError as error:
        faults.append(node.fault("bad-expression", f"cannot read {brief(source)}: {error}", error.hint, near=source))
        return _unknown(node)


def _unknown(node: Node) -> Expression:
    return Expression(node, "", lambda scope: None, (), None)


def _path_reader(source: str) -> Callable[[Scope], Any]:
    """Return a function that evaluates a plain path, such as `steps.read.outputs.lines`."""
    keys = source.split(".")

    def render(scope: Scope) -> Any:
        value: Any = scope
        try:
            for key in keys:
                value = value[key]
        except (KeyError, TypeError):
            owner = dotted(keys[: _keys_found(scope, keys)])
            raise MissingError(f'in `{source}`: {owner} has no "{key}"; it is {brief(value)}') from None
        if value is ABSENT:
            raise AbsentError
        return value

    return render


def _keys_found(value: Any, keys: list[str]) -> int:
    """Return how many of the keys can be followed."""
    for count, key in enumerate(keys):
        if not isinstance(value, Mapping) or key not in value:
            return count
        value = value[key]
    return len(keys)
