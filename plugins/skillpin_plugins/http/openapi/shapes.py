"""Looks through the references and combinations of a converted schema, at the value that it describes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from skillpin_plugins.http.openapi.schemas import Types, any_of, notes_of, rules_of, type_name
from skillpin_plugins.sdk.remote.settings import Json

_MAX_STEPS = 2000  # Unions that each hold the next one twice would otherwise take for ever.


@dataclass
class Shape:
    """What a schema says of the value at its top.

    Attributes:
        types: The JSON types that it may have, or None if the schema does not say.
        properties: The schemas of an object's properties.
        required: The names of those that are always there.
        has_others: Whether further properties are expected. False if they are forbidden, and None if nothing is said.
        is_union: Whether it has alternatives with different properties, which `properties` then holds together.
    """

    types: set[str] | None = None
    properties: dict[str, Json] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    has_others: bool | None = None
    is_union: bool = False

    def is_only(self, *types: str) -> bool:
        """Return whether the schema says that the value has one of these types, or is null."""
        return self.types is not None and self.types <= {*types, "null"}

    @property
    def may_be_record(self) -> bool:
        """Whether it is an object, or null, with no properties but those that are listed."""
        is_object = self.types is None or self.is_only("object")
        return is_object and not self.has_others and (bool(self.properties) or self.has_others is False)


def shape_of(schema: Json, types: Types) -> Shape:
    """Return the shape of a converted schema."""
    return _shape(schema, types, iter(range(_MAX_STEPS)))


def either(shapes: Sequence[Shape]) -> Shape:
    """Return the shape of a value that has one of these."""
    with_fields = [shape for shape in shapes if shape.types != {"null"}] or shapes
    names = dict.fromkeys(name for shape in with_fields for name in shape.properties)
    stated_types = [shape.types for shape in shapes if shape.types is not None]
    others = {shape.has_others for shape in with_fields}
    return Shape(
        types=set().union(*stated_types) if len(stated_types) == len(shapes) else None,
        properties={
            name: any_of(shape.properties[name] for shape in with_fields if name in shape.properties) for name in names
        },
        required=set.intersection(*(shape.required for shape in with_fields)),
        has_others=True if True in others else False if others == {False} else None,
        is_union=any(shape.is_union or shape.properties != with_fields[0].properties for shape in with_fields),
    )


def with_files(schema: Json, types: Types, depth: int = 0) -> Json | None:
    """Return a schema with `file` for binary text, also in a list or an alternative. None if it has no such text."""
    if depth > 8:
        return None
    if name := type_name(schema):
        target = with_files(types.schema_of(name), types, depth + 1)
        return target and target | notes_of(schema)
    if schema.get("format") == "binary":
        return {"type": "file", **notes_of(schema)}
    if items := with_files(schema.get("items", {}), types, depth + 1) if "items" in schema else None:
        return {**schema, "items": items}
    for part in schema.get("allOf", ()):
        if found := with_files(part, types, depth + 1):
            return found | notes_of(schema)
    alternatives = [(part, with_files(part, types, depth + 1)) for part in schema.get("anyOf", ())]
    if any(found for _, found in alternatives):
        return {"anyOf": [found or part for part, found in alternatives], **notes_of(schema)}
    return None


def _shape(schema: Json, types: Types, steps: Iterator[int]) -> Shape:
    if next(steps, None) is None:
        return Shape(has_others=True, is_union=True)
    stated = schema.get("type")
    others = schema.get("additionalProperties")
    shape = Shape(
        types={stated} if isinstance(stated, str) else set(stated) if stated else None,
        properties=dict(schema.get("properties", {})),
        required=set(schema.get("required", ())),
        has_others=None if others is None else others is not False,
    )
    name = type_name(schema)
    for part in [types.schema_of(name)] if name else schema.get("allOf", ()):
        _add(shape, _shape(part, types, steps))
    if "anyOf" in schema:
        alternatives = either([_shape(part, types, steps) for part in schema["anyOf"]])
        if alternatives.properties.keys() <= shape.properties.keys():  # They only say more about known properties.
            alternatives.properties, alternatives.is_union = {}, False
        _add(shape, alternatives)
    for missing in sorted(shape.required - shape.properties.keys()):
        shape.properties[missing] = {}
    return shape


def _add(shape: Shape, part: Shape) -> None:
    """Add to a shape what a further part of its `allOf` says. Of two schemas for a property, the later one counts."""
    if part.types is not None:
        shape.types = (part.types & (shape.types or part.types)) or part.types
    for name, schema in part.properties.items():
        earlier = shape.properties.get(name, {})
        shape.properties[name] = (notes_of(earlier) if rules_of(schema) else earlier) | schema
    shape.required |= part.required
    shape.has_others = shape.has_others or part.has_others
    shape.is_union |= part.is_union
