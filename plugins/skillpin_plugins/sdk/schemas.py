"""JSON Schemas as other programs want them."""

from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]

_DATA = {"const", "enum", "default", "examples", "required", "dependentRequired"}
_BY_NAME = {"properties", "patternProperties", "dependentSchemas"}
_NOTES = {"title", "description", "default", "examples", "deprecated"}
_MOST_NODES = 5000


def inline(schema: Json, root: Json | None = None) -> Json:
    """The schema with no `$ref`, which many clients and models reject. References point into `root`, or itself.

    Where a type holds itself, or a reference leads nowhere, only what is sure is kept. So the result may admit more.
    """
    whole, left = root or schema, _MOST_NODES

    def expand(node: Any, above: tuple[str, ...]) -> Any:
        nonlocal left
        if isinstance(node, list):
            return [expand(each, above) for each in node]
        if not isinstance(node, dict):
            return node
        left -= 1
        own = {key: part(key, node[key], above) for key in node if key not in ("$ref", "$defs", "definitions")}
        reference = node.get("$ref")
        if not isinstance(reference, str):
            return own
        target = _target(whole, reference)
        if reference in above or left < 0:
            target = {key: target[key] for key in ("type", "description") if key in target}
        target = expand(target, (*above, reference))
        return {**target, **own} if own.keys() & target.keys() <= _NOTES else {"allOf": [target, own]}

    def part(key: str, value: Any, above: tuple[str, ...]) -> Any:
        if key in _BY_NAME and isinstance(value, dict):
            return {name: expand(each, above) for name, each in value.items()}
        return value if key in _DATA else expand(value, above)

    return expand(schema, () if root else ("#",))  # type: ignore[no-any-return]


def _target(root: Json, reference: str) -> Json:
    node: Any = root if reference == "#" or reference.startswith("#/") else {}
    for key in reference.split("/")[1:]:
        name = unquote(key).replace("~1", "/").replace("~0", "~")
        parts = {str(index): each for index, each in enumerate(node)} if isinstance(node, list) else node
        node = parts.get(name) if isinstance(parts, dict) else None
    return node if isinstance(node, dict) else {}
