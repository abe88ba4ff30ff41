"""A `null` for an optional field, as strict clients send it."""

import pytest

from skillpin_plugins.sdk.nulls import omit_nulls

TEXT = {"type": "string"}
CARD = {"$ref": "#/$defs/Card"}
DEFINITIONS = {
    "Card": {"type": "object", "properties": {"id": TEXT, "note": TEXT, "next": CARD}, "required": ["id"]},
    "Maybe": {"type": ["string", "null"]},
}


def holding(field, **definitions):
    return {"type": "object", "properties": {"x": field}, "$defs": {**DEFINITIONS, **definitions}}


@pytest.mark.parametrize(
    ("field", "given", "expected"),
    [
        (CARD, {"id": "a", "note": None, "next": {"id": "b", "next": None}}, {"id": "a", "next": {"id": "b"}}),
        ({"type": "array", "items": CARD}, [{"id": "a", "note": None}], [{"id": "a"}]),
        ({"prefixItems": [{}, CARD]}, [{"note": None}, {"id": "a", "note": None}], [{"note": None}, {"id": "a"}]),
        ({"additionalProperties": CARD}, {"k": {"id": "a", "note": None}}, {"k": {"id": "a"}}),
        ({"anyOf": [{"type": "null"}, TEXT, CARD]}, {"id": "a", "note": None}, {"id": "a"}),
        ({"oneOf": [{"required": ["other"]}, CARD]}, {"id": "a", "note": None}, {"id": "a"}),
        ({"allOf": [CARD, {"properties": {"n": TEXT}}]}, {"id": "a", "note": None, "n": None}, {"id": "a"}),
    ],
)
def test_it_is_left_out_at_any_depth(field, given, expected):
    assert omit_nulls({"x": given}, holding(field)) == {"x": expected}


@pytest.mark.parametrize(
    ("field", "given"),
    [
        ({}, None),
        (True, None),
        ({"$ref": "#/$defs/Maybe"}, None),
        ({"enum": ["a", None]}, None),
        ({"type": "object"}, {"free": None}),
        ({"anyOf": [CARD, {"type": "object"}]}, {"id": "a", "note": None}),
        (CARD, {"id": None}),
        (CARD, {"id": "a", "unknown": None}),
        ({"items": TEXT}, [None]),
        ({"additionalProperties": TEXT}, {"k": None}),
    ],
)
def test_it_stays_where_it_is_admitted_or_is_no_optional_field(field, given):
    assert omit_nulls({"x": given}, holding(field)) == {"x": given}


def test_a_union_that_holds_itself_takes_no_exponential_time():
    node = {"$ref": "#/$defs/Node"}
    branches = [{"properties": {"kind": {"const": kind}, "note": TEXT, "part": node}} for kind in "abc"]
    given, expected = {"kind": "c"}, {"kind": "c"}
    for _ in range(40):
        given = {"kind": "c", "note": None, "part": given}
        expected = {"kind": "c", "part": expected}
    assert omit_nulls({"x": given}, holding(node, Node={"anyOf": branches})) == {"x": expected}
