"""Finds out from an expression's syntax tree what it reads and what it gives, without evaluating it."""

from collections.abc import Iterator

from jinja2 import nodes

from skillpin.expressions.filters import RESULT_TYPES
from skillpin.expressions.reads import Read
from skillpin.schemas.schema import type_of

# Filters that give a list of some of a list's elements, and filters that give one of them.
_SAME_ELEMENTS = {"list", "sort", "unique", "reverse", "select", "reject", "selectattr", "rejectattr"}
_ONE_ELEMENT = {"first", "last", "min", "max"}


def find_reads(node: nodes.Node, *, is_inner: bool = False, is_traversal: bool = False) -> Iterator[Read]:
    """Yield the paths that an expression reads. Only the longest count: `steps.a.outputs`, and not also `steps.a`.

    Args:
        node: The expression, or a part of it.
        is_inner: The part is the start of a longer path.
        is_traversal: The part's own value is not used, as in `part | length`.
    """
    read = path_of(node)
    if read and not is_inner:
        yield read._replace(is_traversal=is_traversal)
    if isinstance(node, nodes.Filter) and (attribute := _attribute_path(node)):
        yield attribute
    if isinstance(node, nodes.Compare) and (comparison := _comparison(node)):
        yield comparison

    operand = getattr(node, "node", None)  # What a filter, a test or a lookup is applied to.
    for child in node.iter_child_nodes():
        if child is operand:
            yield from find_reads(child, is_inner=bool(read), is_traversal=_only_traverses(node, is_traversal))
        else:
            yield from find_reads(child)


def _comparison(node: nodes.Compare) -> Read | None:
    """Return the read of `path == constant` or `path != constant`."""
    left, first = path_of(node.expr), node.ops[0]
    if left and not left.lists and first.op in ("eq", "ne") and isinstance(first.expr, nodes.Const):
        return left._replace(equals=first.expr.value)
    return None


def _only_traverses(node: nodes.Node, is_traversal: bool) -> bool:
    """Return whether `node` is a filter that uses only the length of its operand, or named fields of its elements."""
    if not isinstance(node, nodes.Filter):
        return False
    if node.name in ("map", "sum", "join"):
        return _attribute_path(node) is not None
    if node.name in ("list", "selectattr", "rejectattr"):
        return is_traversal
    return node.name in ("length", "count")


def path_of(node: nodes.Node | None) -> Read | None:
    """Return the path that an expression's value comes from, or None if it computes a new value."""
    if isinstance(node, nodes.Name):
        return Read((node.name,))
    if not isinstance(node, nodes.Getattr | nodes.Getitem | nodes.Filter):
        return None
    inner = path_of(node.node)
    if not inner:
        return None
    if isinstance(node, nodes.Filter):
        return _path_through_filter(node, inner)
    if inner.lists:
        return None
    if isinstance(node, nodes.Getattr):
        return Read((*inner.path, node.attr))
    if isinstance(node.arg, nodes.Const) and type(node.arg.value) in (str, int):
        return Read((*inner.path, node.arg.value))
    return Read((*inner.path, None))


def _path_through_filter(node: nodes.Filter, inner: Read) -> Read | None:
    if node.name == "map" and not node.args and len(node.kwargs) <= 1:
        return _attribute_path(node)
    if node.name in _ONE_ELEMENT:
        return Read(_element_path(inner))
    if node.name in _SAME_ELEMENTS and inner.lists:
        return inner
    return None


def _element_path(read: Read) -> tuple[str | int | None, ...]:
    """Return the path to an element of the list that `read` gives."""
    return read.path if read.lists else (*read.path, None)


def _attribute_path(node: nodes.Filter) -> Read | None:
    """Return what `map(attribute='x')`, `selectattr('x')` and their like read of each element."""
    named = [keyword.value for keyword in node.kwargs if keyword.key == "attribute"]
    if node.name in ("selectattr", "rejectattr"):
        named += node.args[:1]
    if not named or not isinstance(named[0], nodes.Const) or not isinstance(named[0].value, str):
        return None

    source = node.node
    while isinstance(source, nodes.Filter) and source.name in _SAME_ELEMENTS:
        source = source.node
    inner = path_of(source)
    if not inner:
        return None
    keys = [int(key) if key.isdecimal() else key for key in named[0].value.split(".")]
    return Read((*_element_path(inner), *keys), lists=True)


def result_type(node: nodes.Node) -> str | None:
    """Return the JSON type of an expression's value, if its outermost operation tells."""
    if isinstance(node, nodes.Compare | nodes.Test | nodes.Not):
        return "boolean"
    if isinstance(node, nodes.Mul | nodes.Sub | nodes.Div | nodes.FloorDiv | nodes.Mod | nodes.Pow | nodes.Neg):
        return "number"
    if isinstance(node, nodes.Add):  # It also joins texts and lists.
        has_number = {result_type(node.left), result_type(node.right)} & {"integer", "number"}
        return "number" if has_number else None
    if isinstance(node, nodes.Const):
        return type_of(node.value)
    if isinstance(node, nodes.Filter):
        return RESULT_TYPES.get(node.name)
    if isinstance(node, nodes.List):
        return "array"
    if isinstance(node, nodes.Dict):
        return "object"
    return None
