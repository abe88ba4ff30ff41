"""Jinja2 as prompts use it: over JSON data, checked before it runs, and blind to braces that are only text."""

import json
import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes
from jinja2.filters import make_attrgetter
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

import skillpin

# `{#anchor}` and `{%d}` open nothing. A noncharacter hides them from the lexer, and is taken out after parsing.
_ONLY_TEXT = re.compile(r"\{(?=#(?![-+\s]|[^}\n]*#\})|%(?![-+\s]|.*%\}))")
_HIDDEN = "{\ufdd0"
_RAW = "To keep text with `{{`, `{%` or `{#` as it is, put it between {% raw %} and {% endraw %}."

Finding = tuple[int, str, str, str]  # A line, and a fault's code, message and hint.


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any, indent: int | None = None) -> str:
    # `list` drains what filters such as `map` give, and raises for what is undefined.
    return json.dumps(value, ensure_ascii=False, indent=indent, default=list)


class _Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        super().__init__(undefined=StrictUndefined, finalize=as_text, keep_trailing_newline=True)
        self.filters |= {"string": as_text, "tojson": _as_json, "join": self._join}
        # The same inputs give the same prompt.
        del self.globals["lipsum"], self.filters["random"]

    def getitem(self, obj: Any, argument: Any) -> Any:
        """A field called `items` is that field or is undefined, and is never the method."""
        if isinstance(obj, dict) and argument not in obj:
            return self.undefined(f'there is no "{argument}"')
        return super().getitem(obj, argument)

    def _join(self, values: Iterable[Any], d: str = "", attribute: str | None = None) -> str:
        return d.join(map(as_text, map(make_attrgetter(self, attribute), values)))


class _Rewriter(NodeTransformer):
    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Node:
        node.data = node.data.replace(_HIDDEN, "{")
        return node

    def visit_Const(self, node: nodes.Const) -> nodes.Node:
        node.value = node.value.replace(_HIDDEN, "{") if isinstance(node.value, str) else node.value
        return node

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        return nodes.Const(None, lineno=node.lineno) if (node.name, node.ctx) == ("null", "load") else node

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        return nodes.Getitem(self.visit(node.node), nodes.Const(node.attr), "load", lineno=node.lineno)

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        """What is called is a method after all, as in `inputs.prices.items()`."""
        callee = node.node
        self.generic_visit(node)
        if isinstance(callee, nodes.Getattr) and isinstance(node.node, nodes.Getitem):
            node.node = nodes.Getattr(node.node.node, callee.attr, "load", lineno=node.lineno)
        return node

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        node.expr2 = node.expr2 or nodes.Const("")
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        parts = nodes.List([self.visit(part) for part in node.nodes])
        return nodes.Filter(parts, "join", [], [], None, None, lineno=node.lineno)


_SANDBOX = _Sandbox()


def compile_prompt(text: str, file: str, skill: skillpin.Skill) -> Callable[[dict[str, Any]], str]:
    """What fills the template from inputs, or raises `SkillError`. Raises `CheckError`."""
    try:
        tree = _Rewriter().visit(_SANDBOX.parse(_ONLY_TEXT.sub(_HIDDEN, text)))
        tree.set_environment(_SANDBOX)
        findings = list(_unknown_parts(tree)) or list(_unknown_names(tree, skill))
        template = None if findings else _SANDBOX.from_string(tree)
    except TemplateSyntaxError as error:
        findings, template = [(error.lineno, "template-syntax", str(error.message).rstrip("."), _RAW)], None
    except (RecursionError, SyntaxError):
        findings, template = [(1, "template-syntax", "the template is too deeply nested", "Simplify it.")], None
    if not template:
        lines = text.split("\n")
        raise skillpin.CheckError(
            skillpin.Fault(code, message, hint, file, line, excerpt=lines[line - 1][:200])
            for line, code, message, hint in findings
        )

    def render(inputs: dict[str, Any]) -> str:
        try:
            return template.render(inputs=inputs)
        except Exception as error:  # Whatever a filter or an operator makes of this data.
            frames = traceback.extract_tb(error.__traceback__)
            line = next((each.lineno for each in reversed(frames) if each.filename == "<template>"), 1)
            message = f"line {line} of {skill.spec} cannot be filled: {error}"
            raise skillpin.SkillError(message, "expression", retry=False) from None

    return render


def _unknown_parts(tree: nodes.Template) -> Iterator[Finding]:
    for node in tree.find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
        yield node.lineno, "template-syntax", "a prompt cannot take in another file", "Put that text in this one."
    for each in (*tree.find_all(nodes.Filter), *tree.find_all(nodes.Test)):
        what, known = ("filter", _SANDBOX.filters) if isinstance(each, nodes.Filter) else ("test", _SANDBOX.tests)
        if each.name not in known:
            hint = f"Use one of Jinja2's built-in {what}s.{_guess(each.name, known)}"
            yield each.lineno, "unknown-name", f'unknown {what} "{each.name}"', hint


def _unknown_names(tree: nodes.Template, skill: skillpin.Skill) -> Iterator[Finding]:
    names = skill.inputs.names
    unknown = meta.find_undeclared_variables(tree) - {"inputs"}
    for name in tree.find_all(nodes.Name):
        if name.name in unknown and name.ctx == "load":
            hint = f"Write `inputs.{name.name}`." if name.name in names else f"Only `inputs` exists here. {_RAW}"
            yield name.lineno, "unknown-name", f'unknown name "{name.name}"', hint
    for node in tree.find_all(nodes.Getitem):
        is_input = isinstance(node.node, nodes.Name) and node.node.name == "inputs"
        if is_input and isinstance(node.arg, nodes.Const) and (field := str(node.arg.value)) not in names:
            hint = f"It takes: {', '.join(names) or 'nothing'}.{_guess(field, names)}"
            yield node.lineno, "unknown-input", f'{skill.pin} has no input "{field}"', hint


def _guess(name: str, known: Iterable[str]) -> str:
    return "".join(f' Did you mean "{each}"?' for each in get_close_matches(name, list(known), n=1))
