"""What is typed into a form, and the value that it stands for."""

import pytest

from skillpin_plugins.web.field_errors import FormError
from skillpin_plugins.web.filling import fill_inputs, read_answer, read_inputs
from skillpin_plugins.web.forms import form_of

NUMBER, INTEGER, TEXT = {"type": "number"}, {"type": "integer"}, {"type": "string"}
CONTROLS = [
    (TEXT, "text", "007", "007"),
    ({"type": ["string", "null"]}, "text", "null", "null"),
    ({"type": "string", "format": "date"}, "date", "2026-01-31", "2026-01-31"),
    (INTEGER, "number", "9007199254740993", 9007199254740993),
    ({"anyOf": [NUMBER, {"type": "null"}]}, "number", "1.5", 1.5),
    ({"type": "boolean"}, "choice", "false", False),
    ({"enum": ["1", 1]}, "choice", '"1"', "1"),
    ({"oneOf": [{"const": 2, "title": "Two"}]}, "choice", "2", 2),
    ({"type": "array", "items": {"enum": ["a", "b"]}}, "several", ['"b"'], ["b"]),
    ({"type": "array", "items": INTEGER}, "lines", "1\n2", [1, 2]),
    ({"type": "array", "items": {"type": "object"}}, "json", '[{"a": 1}]', [{"a": 1}]),
    ({"type": "object", "properties": {"n": INTEGER}}, "group", {"n": "3"}, {"n": 3}),
]


def group(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def errors(schema, filled):
    with pytest.raises(FormError) as raised:
        read_answer(schema, filled, "Price")
    return [(".".join(field["path"]), field["message"]) for field in raised.value.fields]


@pytest.mark.parametrize(("schema", "control", "filled", "value"), CONTROLS)
def test_a_field_gets_its_control_and_what_is_typed_there_its_type(schema, control, filled, value):
    assert (form_of(schema)["control"], repr(read_answer(schema, filled, ""))) == (control, repr(value))
    assert fill_inputs(group(a=schema), {"a": value}) == ({"a": filled}, [])


@pytest.mark.parametrize(
    ("typed", "value"),
    [(" 1.5 ", 1.5), ("+3", 3), (".5", 0.5), ("010", 10), ("1e3", 1000.0), ("\uff11\uff12", 12), ("\u22122", -2)],
)
def test_a_number_is_read_as_people_type_it(typed, value):
    assert repr(read_answer(NUMBER, typed, "")) == repr(value)


@pytest.mark.parametrize(
    "typed", ["1,5", "1,500", "1 500", "1_500", "1:30", "0x10", "1e999", "nan", "2\u00b2", "5 EUR"]
)
def test_a_number_that_would_take_a_guess_is_refused(typed):
    assert errors(NUMBER, typed) == [("", "Price must be a number with a point and no commas, such as 1.5 or 1500.")]


def test_a_whole_number_takes_no_point_since_that_may_group_thousands():
    assert errors(INTEGER, "1.000") == [("", "Price must be a whole number in digits alone, such as 1500.")]


def test_each_wrong_field_has_an_error_in_its_own_words():
    schema = group(
        ["speed", "full_name"],
        speed={"enum": ["slow"]},
        full_name=TEXT,
        n={**INTEGER, "maximum": 9, "title": "How many"},
        ids={"type": "array", "items": {**INTEGER, "minimum": 1}},
        home=group(["city"], city=TEXT, mail={**TEXT, "format": "email"}),
        order={"type": "object"},
    )
    filled = {"n": "10", "ids": "1\n\n0\n", "home": {"mail": "me"}, "order": '{"price": 1,5}'}
    *found, (_, of_order) = errors(schema, filled)
    assert found == [
        ("speed", "Choose Speed."),
        ("full_name", "Fill in Full name."),
        ("n", "How many must be at most 9."),
        ("ids", '"0" in Ids must be at least 1.'),
        ("home.city", "Fill in City."),
        ("home.mail", "Mail must be an email address."),
    ]
    assert of_order.startswith('Order, line 1, column 13: the key "5" has no value')


@pytest.mark.parametrize("required", [[], ["n"]])
def test_an_empty_field_gets_the_default_that_it_shows_at_any_depth(required):
    three = {**INTEGER, "default": 3}
    inner = group(required, n=three, note=TEXT)
    assert read_answer(three, None, "") == 3
    assert read_answer(inner, None, "") == {"n": 3}
    assert read_inputs(group(a=inner, b=inner, c=three), {"a": {"note": "x"}}, None) == {"a": {"n": 3, "note": "x"}}


def test_inputs_that_a_form_cannot_hold_as_they_were_are_named():
    texts = {"type": "array", "items": TEXT}
    schema = group(key=TEXT, lines=texts, none={**texts, "default": ["a"]}, crlf=TEXT, same={**TEXT, "default": ""})
    inputs = {"key": "Bearer ***", "lines": ["a\nb"], "none": [], "crlf": "a\r\nb", "same": "", "gone": 1}
    filled, lost = fill_inputs(schema, inputs)
    assert (lost, "key" in filled) == (["Key", "Lines", "None", "Crlf", "Gone"], False)
