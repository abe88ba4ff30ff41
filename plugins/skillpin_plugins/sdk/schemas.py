"""JSON Schemas as other programs want them."""

from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]

_DATA_KEYWORDS = {"const", "enum", "default", "examples", "required", "dependentRequired"}  # They hold no schemas.
_SCHEMAS_BY_NAME = {"properties", "patternProperties", "dependentSchemas"}
_REFERENCE_KEYWORDS = {"$ref", "$defs", "definitions"}
_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated"}
_MAX_NODES = 5000  # Types that each use the next one twice would otherwise grow exponentially.


def inline(schema: Json, root: Json | None = None) -> Json:
    """Return the schema with each `$ref` replaced by its target, since many clients and models reject references.

    References point into `root`, or by default into the schema itself. Where a type holds itself, or a reference leads
    nowhere, only what is certain is kept. So the result may accept more values than the original.
    """
    enclosing = () if root else ("#",)
    inlined: Json = _Inliner(root or schema).expand(schema, enclosing)
    return inlined


class _Inliner:
    """Expands references into `root`, up to a limit on the size of the result."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes_left = _MAX_NODES

    def expand(self, node: Any, enclosing: tuple[str, ...]) -> Any:
        """Return a copy of a part of a schema without references. `enclosing` are those being expanded around it."""
        if isinstance(node, list):
            return [self.expand(item, enclosing) for item in node]
        if not isinstance(node, dict):
            return node
        self._nodes_left -= 1
        own = {key: self._expand_keyword(key, node[key], enclosing) for key in node if key not in _REFERENCE_KEYWORDS}
        reference = node.get("$ref")
        if not isinstance(reference, str):
            return own
        target = resolve(self._root, reference)
        if reference in enclosing or self._nodes_left < 0:
            target = {key: target[key] for key in ("type", "description") if key in target}
        target = self.expand(target, (*enclosing, reference))
        shared_keywords = own.keys() & target.keys()
        if shared_keywords <= _ANNOTATIONS:  # Merging then loses no constraint.
            return {**target, **own}
        return {"allOf": [target, own]}

    def _expand_keyword(self, key: str, value: Any, enclosing: tuple[str, ...]) -> Any:
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            return {name: self.expand(schema, enclosing) for name, schema in value.items()}
        if key in _DATA_KEYWORDS:
            return value
        return self.expand(value, enclosing)


def resolve(root: Json, reference: str) -> Json:
    """Follow a JSON Pointer such as `#/$defs/Card`. Any other reference gives the schema that accepts everything."""
    if reference != "#" and not reference.startswith("#/"):
        return {}
    node: Any = root
    for token in reference.split("/")[1:]:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        if not isinstance(node, dict):
            return {}
        node = node.get(unquote(token).replace("~1", "/").replace("~0", "~"))
    return node if isinstance(node, dict) else {}
