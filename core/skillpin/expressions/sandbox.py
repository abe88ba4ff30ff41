"""Jinja2 expressions, cut down to data: no calls, no attributes, no globals, and nothing that can blow up."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import TemplateError, TemplateSyntaxError, nodes
from jinja2.environment import TemplateExpression
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from skillpin.expressions import filters
from skillpin.expressions.bounds import ALLOWANCE, Allowance, refuse_bits, within_bounds
from skillpin.expressions.filters import Absent, Missing, plain
from skillpin.expressions.outcomes import ABSENT, AbsentError, ExpressionError, MissingError
from skillpin.expressions.reads import Read
from skillpin.faults import choices
from skillpin.schemas.schema import type_of
from skillpin.values import is_unicode

_LONGEST = 10_000
_SAME_ELEMENTS = {"list", "sort", "unique", "reverse", "select", "reject", "selectattr", "rejectattr"}
_ONE_ELEMENT = {"first", "last", "min", "max"}


class _DataOnly(SandboxedEnvironment):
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
        return self.getitem(obj, attribute)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        for operand in (left, right):
            if isinstance(operand, Missing):
                return operand
        filters.refuse_blow_up(operator, left, right)
        return ALLOWANCE.get().made(self.binop_table[operator](left, right))


class _Rewriter(NodeTransformer):
    def __init__(self, environment: _DataOnly) -> None:
        self._environment = environment

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        return nodes.Const(None) if node.name == "null" else node

    def visit_Const(self, node: nodes.Const) -> nodes.Node:
        if isinstance(node.value, str) and not is_unicode(node.value):
            raise ExpressionError("it holds half of a surrogate pair", "Write the character itself.")
        if isinstance(node.value, float) and not math.isfinite(node.value):
            raise ExpressionError("JSON cannot hold this number", "Write a smaller one.")
        refuse_bits(node.value.bit_length() if isinstance(node.value, int) else 0)
        return node

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        """Jinja2 would leave a slice to Python, where the allowance does not see it."""
        self.generic_visit(node)
        if not isinstance(node.arg, nodes.Slice):
            return node
        ends = [end or nodes.Const(None) for end in (node.arg.start, node.arg.stop, node.arg.step)]
        return nodes.Filter(node.node, filters.SLICE, ends, [], None, None)

    def visit_Call(self, node: nodes.Call) -> NoReturn:
        raise ExpressionError("an expression cannot call functions or methods", "Use a filter, as in `name | upper`.")

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        if node.expr2 is None:
            raise ExpressionError("this `if` has no `else`", "Write `a if condition else b`.")
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        """`~` writes values as JSON, like the text around an expression."""
        return nodes.Filter(nodes.List([self.visit(part) for part in node.nodes]), "join", [], [], None, None)

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        return self._known(node, "filter", self._environment.filters)

    def visit_Test(self, node: nodes.Test) -> nodes.Node:
        return self._known(node, "test", self._environment.tests)

    def _known(self, node: nodes.Filter | nodes.Test, what: str, known: Mapping[str, Any]) -> nodes.Node:
        if node.name not in known:
            names = sorted(name for name in known if name.isidentifier())
            raise ExpressionError(f'unknown {what} "{node.name}"', choices(f"The {what}s are", node.name, names))
        return self.generic_visit(node)


_ENVIRONMENT = _DataOnly()


@lru_cache(maxsize=2048)
def compile_expression(source: str) -> tuple[Callable[[Mapping[str, Any]], Any], tuple[Read, ...], Read | str | None]:
    """The expression as a function of its scope, what it reads, and what it gives."""
    if len(source) > _LONGEST:
        raise ExpressionError(f"it is over {_LONGEST:,} characters", "Move that logic into a skill.")
    try:
        parser = Parser(_ENVIRONMENT, source, state="variable")
        tree = _Rewriter(_ENVIRONMENT).visit(parser.parse_expression())
        if not parser.stream.eos:
            raise TemplateSyntaxError(f"unexpected {parser.stream.current.value!r}", 1)
        assign = nodes.Template([nodes.Assign(nodes.Name("result", "store"), tree)], lineno=1).set_lineno(1)
        compiled = TemplateExpression(_ENVIRONMENT.from_string(assign.set_environment(_ENVIRONMENT)), False)  # type: ignore[arg-type]
        reads = tuple(dict.fromkeys(_reads(tree)))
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

    return render, reads, _read_of(tree) or _type_of(tree)


def _reads(node: nodes.Node, is_inner: bool = False, is_passage: bool = False) -> Iterator[Read]:
    """The longest paths only: `steps.a.outputs`, and not also `steps.a`."""
    read = _read_of(node)
    if read and not is_inner:
        yield read._replace(is_passage=is_passage)
    if isinstance(node, nodes.Filter) and (attribute := _attribute_path(node)):
        yield attribute
    if isinstance(node, nodes.Compare) and (left := _read_of(node.expr)) and not left.lists:
        constants = (
            each.expr for each in node.ops[:1] if each.op in ("eq", "ne") and isinstance(each.expr, nodes.Const)
        )
        yield from (left._replace(equals=constant.value) for constant in constants)
    passes = isinstance(node, nodes.Filter) and (
        node.name in ("length", "count")
        or (node.name in ("map", "sum", "join") and _attribute_path(node) is not None)
        or (node.name in ("list", "selectattr", "rejectattr") and is_passage)
    )
    for child in node.iter_child_nodes():
        is_operand = child is getattr(node, "node", None)
        yield from _reads(child, is_inner=bool(read) and is_operand, is_passage=passes and is_operand)


def _read_of(node: nodes.Node | None) -> Read | None:
    if isinstance(node, nodes.Name):
        return Read((node.name,))
    if not isinstance(node, nodes.Getattr | nodes.Getitem | nodes.Filter) or not (inner := _read_of(node.node)):
        return None
    if isinstance(node, nodes.Filter):
        if node.name == "map":
            return None if node.args or len(node.kwargs) > 1 else _attribute_path(node)
        if node.name in _ONE_ELEMENT:
            return Read(inner.path if inner.lists else (*inner.path, None))
        return inner if node.name in _SAME_ELEMENTS and inner.lists else None
    if inner.lists:
        return None
    if isinstance(node, nodes.Getattr):
        return Read((*inner.path, node.attr))
    key = node.arg.value if isinstance(node.arg, nodes.Const) else None
    return Read((*inner.path, key if type(key) in (str, int) else None))


def _attribute_path(node: nodes.Filter) -> Read | None:
    """What `map(attribute='x')`, `selectattr('x')` and their like read of each element."""
    named = [keyword.value for keyword in node.kwargs if keyword.key == "attribute"]
    named += node.args[:1] if node.name in ("selectattr", "rejectattr") else []
    source = node.node
    while isinstance(source, nodes.Filter) and source.name in _SAME_ELEMENTS:
        source = source.node
    inner = _read_of(source)
    if not (inner and named and isinstance(named[0], nodes.Const) and isinstance(named[0].value, str)):
        return None
    keys = [int(key) if key.isdecimal() else key for key in named[0].value.split(".")]
    return Read((*inner.path, *([] if inner.lists else [None]), *keys), lists=True)


def _type_of(node: nodes.Node) -> str | None:
    if isinstance(node, nodes.Compare | nodes.Test | nodes.Not):
        return "boolean"
    if isinstance(node, nodes.Mul | nodes.Sub | nodes.Div | nodes.FloorDiv | nodes.Mod | nodes.Pow | nodes.Neg):
        return "number"
    if isinstance(node, nodes.Add):
        return "number" if {_type_of(node.left), _type_of(node.right)} & {"integer", "number"} else None
    if isinstance(node, nodes.Const):
        return type_of(node.value)
    if isinstance(node, nodes.Filter):
        return filters.RESULT_TYPES.get(node.name)
    return "array" if isinstance(node, nodes.List) else "object" if isinstance(node, nodes.Dict) else None
