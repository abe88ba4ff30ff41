"""Jinja2 as prompts use it: over JSON data, checked before it runs, and ignoring braces that are only text."""

import json
import re
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta, nodes
from jinja2.filters import make_attrgetter
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

import skillpin

# The braces of `{#anchor}` and `{%d}` are only text. A Unicode noncharacter after each hides it from Jinja2's lexer,
# and is removed again after parsing.
_TEXT_BRACE = re.compile(r"\{(?=#(?![-+\s]|[^}\n]*#\})|%(?![-+\s]|.*%\}))")
_HIDDEN = "{\ufdd0"
_MAX_EXCERPT = 200  # Characters.
_USE_RAW = "To keep text with `{{`, `{%` or `{#` as it is, put it between {% raw %} and {% endraw %}."


class _Finding(NamedTuple):
    """A fault at a line of a template."""

    line: int
    code: str
    message: str
    hint: str


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any, indent: int | None = None) -> str:
    # `list` consumes the generators that filters such as `map` return, and raises for an undefined value.
    return json.dumps(value, ensure_ascii=False, indent=indent, default=list)


class _Sandbox(ImmutableSandboxedEnvironment):
    """The environment of all prompts. It writes values as JSON, and refuses undefined ones."""

    def __init__(self) -> None:
        super().__init__(undefined=StrictUndefined, finalize=as_text, keep_trailing_newline=True)
        self.filters |= {"string": as_text, "tojson": _as_json, "join": self._join}
        # Nothing is random, so the same inputs give the same prompt.
        del self.globals["lipsum"]
        del self.filters["random"]

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Look a field up. A missing field called `items` is undefined, and never the method of that name."""
        if isinstance(obj, dict) and argument not in obj:
            return self.undefined(f'there is no "{argument}"')
        return super().getitem(obj, argument)

    def _join(self, values: Iterable[Any], d: str = "", attribute: str | None = None) -> str:
        return d.join(map(as_text, map(make_attrgetter(self, attribute), values)))


class _Rewriter(NodeTransformer):
    """Changes a parsed template, so that it treats data as JSON does and not as Python does."""

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Node:
        """Restore the hidden braces in text."""
        node.data = node.data.replace(_HIDDEN, "{")
        return node

    def visit_Const(self, node: nodes.Const) -> nodes.Node:
        """Restore the hidden braces in a string literal."""
        if isinstance(node.value, str):
            node.value = node.value.replace(_HIDDEN, "{")
        return node

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        """Make `null` mean None."""
        if node.name == "null" and node.ctx == "load":
            return nodes.Const(None, lineno=node.lineno)
        return node

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        """Make `a.b` mean `a["b"]`, so that a field wins over a method."""
        return nodes.Getitem(self.visit(node.node), nodes.Const(node.attr), "load", lineno=node.lineno)

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        """Keep `a.b` a method where it is called, as in `inputs.prices.items()`."""
        callee = node.node
        self.generic_visit(node)
        if isinstance(callee, nodes.Getattr) and isinstance(node.node, nodes.Getitem):
            node.node = nodes.Getattr(node.node.node, callee.attr, "load", lineno=node.lineno)
        return node

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        """Make an `if` without `else` give empty text, and not an undefined value."""
        node.expr2 = node.expr2 or nodes.Const("")
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        """Make `a ~ b` use the filter `join`, which writes values as JSON."""
        parts = nodes.List([self.visit(part) for part in node.nodes])
        no_arguments: tuple[Any, ...] = ([], [], None, None)  # Nodes take their fields by position only.
        return nodes.Filter(parts, "join", *no_arguments, lineno=node.lineno)


_SANDBOX = _Sandbox()


def compile_prompt(text: str, file: str, skill: skillpin.Skill) -> Callable[[dict[str, Any]], str]:
    """Check a template, and return a function that fills it from inputs or raises `SkillError`.

    Raises:
        CheckError: The template has faults. They are placed in `file`.
    """
    template = _compile(text, file, skill)

    def render(inputs: dict[str, Any]) -> str:
        try:
            return template.render(inputs=inputs)
        except Exception as error:  # A filter or an operator may raise anything for this data.
            frames = traceback.extract_tb(error.__traceback__)
            line = next((frame.lineno for frame in reversed(frames) if frame.filename == "<template>"), 1)
            message = f"line {line} of {skill.spec} cannot be filled: {error}"
            raise skillpin.SkillError(message, "expression", retry=False) from None

    return render


def _compile(text: str, file: str, skill: skillpin.Skill) -> Template:
    try:
        tree = _Rewriter().visit(_SANDBOX.parse(_TEXT_BRACE.sub(_HIDDEN, text)))
        tree.set_environment(_SANDBOX)
        # The search for names compiles the tree, which would fail on an unknown filter.
        findings = list(_unsupported_parts(tree)) or list(_unknown_names(tree, skill))
        if not findings:
            return _SANDBOX.from_string(tree)
    except TemplateSyntaxError as error:
        findings = [_Finding(error.lineno, "template-syntax", str(error.message).rstrip("."), _USE_RAW)]
    except (RecursionError, SyntaxError):
        findings = [_Finding(1, "template-syntax", "the template is too deeply nested", "Simplify it.")]
    lines = text.split("\n")
    raise skillpin.CheckError(
        skillpin.Fault(code, message, hint, file, line, excerpt=lines[line - 1][:_MAX_EXCERPT])
        for line, code, message, hint in findings
    )


def _unsupported_parts(tree: nodes.Template) -> Iterator[_Finding]:
    """Find the uses of other files, and of unknown filters and tests."""
    for node in tree.find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
        message = "a prompt cannot take in another file"
        yield _Finding(node.lineno, "template-syntax", message, "Put that text in this one.")
    yield from _unknown_functions(tree.find_all(nodes.Filter), "filter", _SANDBOX.filters)
    yield from _unknown_functions(tree.find_all(nodes.Test), "test", _SANDBOX.tests)


def _unknown_functions(
    uses: Iterable[nodes.Filter | nodes.Test], noun: str, known: Collection[str]
) -> Iterator[_Finding]:
    for node in uses:
        if node.name not in known:
            hint = f"Use one of Jinja2's built-in {noun}s.{_suggestion(node.name, known)}"
            yield _Finding(node.lineno, "unknown-name", f'unknown {noun} "{node.name}"', hint)


def _unknown_names(tree: nodes.Template, skill: skillpin.Skill) -> Iterator[_Finding]:
    """Find the variables that do not exist, and the inputs that the skill does not have."""
    inputs = skill.inputs.names
    undeclared = meta.find_undeclared_variables(tree) - {"inputs"}
    for variable in tree.find_all(nodes.Name):
        name = variable.name
        if name in undeclared and variable.ctx == "load":
            hint = f"Write `inputs.{name}`." if name in inputs else f"Only `inputs` exists here. {_USE_RAW}"
            yield _Finding(variable.lineno, "unknown-name", f'unknown name "{name}"', hint)
    for lookup in tree.find_all(nodes.Getitem):
        is_input = isinstance(lookup.node, nodes.Name) and lookup.node.name == "inputs"
        if not is_input or not isinstance(lookup.arg, nodes.Const):
            continue
        name = str(lookup.arg.value)
        if name not in inputs:
            hint = f"It takes: {', '.join(inputs) or 'nothing'}.{_suggestion(name, inputs)}"
            yield _Finding(lookup.lineno, "unknown-input", f'{skill.pin} has no input "{name}"', hint)


def _suggestion(name: str, known: Iterable[str]) -> str:
    guesses = get_close_matches(name, list(known), n=1)
    return f' Did you mean "{guesses[0]}"?' if guesses else ""
