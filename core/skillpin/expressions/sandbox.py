"""Compiles Jinja2 expressions, cut down to data: no calls, no attributes, no globals, and no unbounded work."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.environment import TemplateExpression
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from skillpin.expressions import filters
from skillpin.expressions.analysis import find_reads, path_of, result_type
from skillpin.expressions.bounds import ALLOWANCE, Allowance, refuse_bits, within_bounds
from skillpin.expressions.filters import Absent, Missing, plain
from skillpin.expressions.outcomes import ABSENT, AbsentError, ExpressionError, MissingError
from skillpin.expressions.reads import Read
from skillpin.faults import choices
from skillpin.values import is_unicode

_MAX_LENGTH = 10_000


class _DataOnly(SandboxedEnvironment):
    """The Jinja2 environment of expressions."""

    intercepted_binops = frozenset({"+", "-", "*", "/", "//", "%", "**"})

    def __init__(self) -> None:
        # Not optimized, or Jinja2 would run filters on constants while it compiles.
        super().__init__(undefined=Missing, optimized=False)
        self.globals = {}
        self.filters = filters.allowed_filters(self.filters)
        self.tests = filters.allowed_tests(self.tests)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Look up data and nothing else, so that a field called `items` is that field."""
        if isinstance(obj, Missing):
            return obj
        if isinstance(argument, Missing):
            return argument
        try:
            value = (list(obj) if isinstance(obj, Iterator) else obj)[argument]
        except (LookupError, TypeError):
            return Missing(obj=obj, name=argument)
        return Absent() if value is ABSENT else value

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Treat `a.b` as `a["b"]`."""
        return self.getitem(obj, attribute)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        """Apply an operator within the allowance. A missing operand is the result."""
        for operand in (left, right):
            if isinstance(operand, Missing):
                return operand
        filters.check_operands(operator, left, right)
        return ALLOWANCE.get().made(self.binop_table[operator](left, right))


class _Rewriter(NodeTransformer):
    """Refuses the syntax that expressions may not use, and rewrites the rest so that it can be bounded."""

    def __init__(self, environment: _DataOnly) -> None:
        self._environment = environment

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        """Read `null` as JSON does."""
        return nodes.Const(None) if node.name == "null" else node

    def visit_Const(self, node: nodes.Const) -> nodes.Node:
        """Refuse a constant that JSON cannot hold."""
        if isinstance(node.value, str) and not is_unicode(node.value):
            raise ExpressionError("it holds half of a surrogate pair", "Write the character itself.")
        if isinstance(node.value, float) and not math.isfinite(node.value):
            raise ExpressionError("JSON cannot hold this number", "Write a smaller one.")
        if isinstance(node.value, int):
            refuse_bits(node.value.bit_length())
        return node

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        """Turn a slice into a filter. Jinja2 would leave it to Python, out of sight of the allowance."""
        self.generic_visit(node)
        if not isinstance(node.arg, nodes.Slice):
            return node
        ends = [end or nodes.Const(None) for end in (node.arg.start, node.arg.stop, node.arg.step)]
        return _filter(node.node, filters.SLICE, ends)

    def visit_Call(self, node: nodes.Call) -> NoReturn:
        """Refuse every call."""
        raise ExpressionError("an expression cannot call functions or methods", "Use a filter, as in `name | upper`.")

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        """Refuse an `if` without `else`, whose value could be undefined."""
        if node.expr2 is None:
            raise ExpressionError("this `if` has no `else`", "Write `a if condition else b`.")
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        """Turn `~` into `join`, which writes values as JSON, like the text around an expression."""
        return _filter(nodes.List([self.visit(part) for part in node.nodes]), "join", [])

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        """Refuse an unknown filter."""
        return self._require_known(node, "filter", self._environment.filters)

    def visit_Test(self, node: nodes.Test) -> nodes.Node:
        """Refuse an unknown test."""
        return self._require_known(node, "test", self._environment.tests)

    def _require_known(self, node: nodes.Filter | nodes.Test, what: str, known: Mapping[str, Any]) -> nodes.Node:
        if node.name not in known:
            names = sorted(name for name in known if name.isidentifier())
            raise ExpressionError(f'unknown {what} "{node.name}"', choices(f"The {what}s are", node.name, names))
        return self.generic_visit(node)


def _filter(operand: nodes.Expr, name: str, arguments: Sequence[nodes.Expr]) -> nodes.Filter:
    """Return the node of `operand | name(arguments)`. Jinja2's nodes take their fields only by position."""
    kwargs: list[nodes.Keyword] = []
    return nodes.Filter(operand, name, list(arguments), kwargs, None, None)


_ENVIRONMENT = _DataOnly()


@lru_cache(maxsize=2048)
def compile_expression(source: str) -> tuple[Callable[[Mapping[str, Any]], Any], tuple[Read, ...], Read | str | None]:
    """Return the `render`, `reads` and `gives` of an `Expression`, or raise `ExpressionError`."""
    if len(source) > _MAX_LENGTH:
        raise ExpressionError(f"it is over {_MAX_LENGTH:,} characters", "Move that logic into a skill.")
    try:
        parser = Parser(_ENVIRONMENT, source, state="variable")
        tree = _Rewriter(_ENVIRONMENT).visit(parser.parse_expression())
        if not parser.stream.eos:
            raise TemplateSyntaxError(f"unexpected {parser.stream.current.value!r}", 1)
        assign = nodes.Template([nodes.Assign(nodes.Name("result", "store"), tree)], lineno=1).set_lineno(1)
        compiled = TemplateExpression(_ENVIRONMENT.from_string(assign.set_environment(_ENVIRONMENT)), False)  # type: ignore[arg-type]
        reads = tuple(dict.fromkeys(find_reads(tree)))
    except (TemplateError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.message if isinstance(error, TemplateError) else "it is too large or too deeply nested"
        hint = "Write `and`, `or` and `not`, and `==` to compare. Put ${{ }} around the whole expression, once."
        raise ExpressionError(str(cause).replace("end of template", "end of the expression"), hint) from None

    def render(scope: Mapping[str, Any]) -> Any:
        ALLOWANCE.set(Allowance())
        try:
            return plain(within_bounds(compiled(scope)))
        except MissingError as error:
            raise MissingError(f"in `{source}`: {error}") from None
        except AbsentError:
            raise
        except Exception as error:  # Whatever a filter or an operator makes of this data.
            raise ExpressionError(f"in `{source}`: {error}") from None

    return render, reads, path_of(tree) or result_type(tree)
