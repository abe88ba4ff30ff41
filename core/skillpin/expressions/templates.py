"""Values from a file that may hold `${{ }}`, compiled once and rendered for each run. Data is never evaluated."""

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

_FEW = 16
_PLAIN_PATH = re.compile(r"(?:inputs|steps|run|item|index|previous|outputs|event)(?:\.[A-Za-z_]\w*)*")
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[{}'"]""", re.DOTALL)


@dataclass(slots=True)
class Constant:
    node: Node
    value: Any

    def render(self, scope: Scope) -> Any:
        return self.value


@dataclass(slots=True)
class Expression:
    """`reads` is every path that it looks at. `gives` is the path, or the JSON type, of its result, where known."""

    node: Node
    source: str
    render: Callable[[Scope], Any]
    reads: tuple[Read, ...]
    gives: Read | str | None


@dataclass(slots=True)
class Text:
    node: Node
    parts: list[Constant | Expression]

    def render(self, scope: Scope) -> str:
        texts, length = [], 0
        for part in self.parts:
            texts.append(as_text(part.render(scope)))
            refuse_length(length := length + len(texts[-1]))
        return "".join(texts)


@dataclass(slots=True)
class ListOf:
    node: Node
    parts: list[Template]
    is_wide: bool

    def render(self, scope: Scope) -> list[Any]:
        value = [part.render(scope) for part in self.parts]
        return within_bounds(value) if self.is_wide else value


@dataclass(slots=True)
class MapOf:
    node: Node
    parts: dict[str, Template]
    is_wide: bool

    def render(self, scope: Scope) -> dict[str, Any]:
        value = {key: part.render(scope) for key, part in self.parts.items()}
        return within_bounds(value) if self.is_wide else value


# `render` raises AbsentError or ExpressionError. Its result may share parts with the scope.
Template = Constant | Expression | Text | ListOf | MapOf


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def expressions_of(template: Template | None) -> Iterator[Expression]:
    if isinstance(template, Expression):
        yield template
    elif isinstance(template, Text | ListOf | MapOf):
        for part in template.parts.values() if isinstance(template, MapOf) else template.parts:
            yield from expressions_of(part)


def holds(condition: Template, scope: Scope) -> bool:
    """Render a condition, which must be true or false and not merely truthy."""
    value = condition.render(scope)
    if not isinstance(value, bool):
        raise ExpressionError(f"`{condition.node.text.strip()}` must be true or false, but is {brief(value)}")
    return value


def read_template(node: Node, faults: list[Fault]) -> Template:
    """An expression with a fault is replaced by one of unknown type, so that checking can go on."""
    if isinstance(node.value, str):
        return _read_text(node, faults) if "${{" in node.value else Constant(node, node.value)
    if isinstance(node.value, list):
        elements = [read_template(child, faults) for child in node.value]
        if not all(isinstance(part, Constant) for part in elements):
            return ListOf(node, elements, _is_wide(elements))
    elif isinstance(node.value, dict):
        entries = {key: read_template(child, faults) for key, child in node.value.items()}
        if not all(isinstance(part, Constant) for part in entries.values()):
            return MapOf(node, entries, _is_wide(entries.values()))
    return Constant(node, node.data())


def _is_wide(parts: Iterable[Template]) -> bool:
    """Whether they have so many expressions, as aliases can give them, that their value must be measured."""
    return any(islice((each for part in parts for each in expressions_of(part)), _FEW, None))


def read_condition(node: Node, faults: list[Fault]) -> Template:
    """As `read_template`, but `${{ }}` may be left out."""
    if isinstance(node.value, str) and not node.value.lstrip().startswith("${{"):
        return _expression(node, node.value, faults)
    return read_template(node, faults)


def passing_on(node: Node, name: str) -> Template:
    """The expression `inputs.<name>`."""
    read = Read(("inputs", name))
    return Expression(node, f"inputs.{name}", _follow(f"inputs.{name}"), (read,), read)


def _read_text(node: Node, faults: list[Fault]) -> Template:
    parts: list[Constant | Expression] = []
    text, position = node.value, 0
    while (start := text.find("${{", position)) >= 0:
        end = _closing(text, start + 3)
        if end is None:
            hint = "Close each quote in it, and end it with }}. To write the marker itself, use ${{ '${{' }}."
            faults.append(node.fault("bad-expression", "this ${{ is never closed", hint))
            return _unknown(node)
        parts += [Constant(node, text[position:start]), _expression(node, text[start + 3 : end], faults)]
        position = end + 2
    if len(parts) == 2 and not text[position:].strip() and not parts[0].render({}).strip():
        return parts[1]
    return Text(node, [*parts, Constant(node, text[position:])])


def _closing(text: str, position: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, position):
        if token[0] in ("'", '"'):
            break
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth = max(0, depth + (token[0] == "{") - (token[0] == "}"))
    return None


def _expression(node: Node, source: str, faults: list[Fault]) -> Expression:
    source = source.strip()
    if _PLAIN_PATH.fullmatch(source):  # Most expressions are this, and so need not even import Jinja2.
        read = Read(tuple(source.split(".")))
        return Expression(node, source, _follow(source), (read,), read)
    from skillpin.expressions.sandbox import compile_expression

    try:
        return Expression(node, source, *compile_expression(source))
    except ExpressionError as error:
        faults.append(node.fault("bad-expression", f"cannot read {brief(source)}: {error}", error.hint, near=source))
        return _unknown(node)


def _unknown(node: Node) -> Expression:
    return Expression(node, "", lambda scope: None, (), None)


def _follow(source: str) -> Callable[[Scope], Any]:
    keys = source.split(".")

    def render(scope: Scope) -> Any:
        value: Any = scope
        try:
            for key in keys:
                value = value[key]
        except (KeyError, TypeError):
            owner = dotted(keys[: _reach(scope, keys)])
            raise MissingError(f'in `{source}`: {owner} has no "{key}"; it is {brief(value)}') from None
        if value is ABSENT:
            raise AbsentError
        return value

    return render


def _reach(value: Any, keys: list[str]) -> int:
    """How many of the keys can be followed."""
    for count, key in enumerate(keys):
        if not isinstance(value, Mapping) or key not in value:
            return count
        value = value[key]
    return len(keys)
