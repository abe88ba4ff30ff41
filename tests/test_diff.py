"""`diff`, and the version rules behind it."""

import json

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skillpin
from kit import skill_files
from skillpin.packs.changes import bump_of, changes, is_enough, version_after


def diff(project, old, new, versions=("1.0.0", "2.0.0")):
    for folder, contract, version in zip(("a", "b"), (old, new), versions, strict=True):
        project.skill("it", contract, "def main(**_): ...", version=version, folder=folder)
    with skillpin.Project(project.root) as opened:
        return opened.diff(*(f"demo/it@{version}" for version in versions))


def obj(inner, more=""):
    return f"{{type: object, properties: {{a: {inner}}}{more}}}"


# A narrower field, a wider one, and the words for going from the first to the second.
WIDENINGS = [
    ("integer", "number", '"x" was an integer, and is now a number'),
    ("string", "{type: [string, null]}", '"x" was a string, and is now a string or null'),
    ("string", "{anyOf: [string, 'integer[]']}", '"x" was a string, and is now a string or a list of integers'),
    ("{enum: [a]}", "{enum: [a, b]}", '"x" was "a", and is now "a" or "b"'),
    ("{enum: [a]}", "string", '"x" was "a", and is now a string'),
    ("{type: integer, minimum: 1}", "{type: integer, minimum: 0}", '"x" was an integer with at least 1, and is now an integer with at least 0'),
    ("{type: string, maxLength: 5}", "string", '"x" was a string with at most 5 characters, and is now a string'),
    ("{type: string, pattern: ^a}", "string", '"x" was a string with text matching "^a", and is now a string'),
    ("{type: string, format: date}", "string", '"x" was a string with the format "date", and is now a string'),
    ("'integer[]'", "'number[]'", '"x[]" was an integer, and is now a number'),
    ("{type: array, minItems: 1}", "array", '"x" was a list with at least 1 items, and is now a list'),
    (obj("integer"), obj("number"), '"x.a" was an integer, and is now a number'),
    (obj("string", ", required: [a]"), obj("string"), '"x.a" was required, and is now optional'),
    ("{$ref: '#/$defs/N', $defs: {N: integer}}", "{$ref: '#/$defs/M', $defs: {M: number}}", '"x" was an integer, and is now a number'),
    ("string", "{type: string, optional: true}", '"x" is now optional'),
]  # fmt: skip


@pytest.mark.parametrize(("narrow", "wide", "words"), WIDENINGS, ids=[case[2] for case in WIDENINGS])
def test_inputs_may_widen_and_outputs_may_narrow(project, narrow, wide, words):
    def outcome(side, old, new):
        data = diff(project, f"{side}s: {{x: {old}}}", f"{side}s: {{x: {new}}}").data
        return data["bump"], [change["message"] for change in data["changes"]]

    assert outcome("input", narrow, wide) == ("minor", [f"input {words}"])
    assert outcome("output", narrow, wide) == ("major", [f"output {words}"])
    assert (outcome("input", wide, narrow)[0], outcome("output", wide, narrow)[0]) == ("major", "minor")


@pytest.mark.parametrize(
    ("old", "new", "bump", "message"),
    [
        ("inputs: {limit: {default: 1}}", "inputs: {limit: {}}", "major", 'input "limit" is now required'),
        ("inputs: {x: {default: 1}}", "inputs: {x: {default: 2}}", "major", 'input "x" now defaults to 2, not 1'),
        ("inputs: {x: {default: 1}}", "inputs: {x: {default: true}}", "major", 'input "x" now defaults to true, not 1'),
        ("inputs: {x: {enum: [0, 1]}}", "inputs: {x: {enum: [false, true]}}", "major", 'input "x" was 0 or 1, and is now false or true'),
        ("", "inputs: {x: string}", "major", 'input "x" is new, and required'),
        ("", "inputs: {x: {default: 1}}", "minor", 'input "x" is new'),
        ("inputs: {x: {optional: true}}", "", "major", 'input "x" was removed'),
        ("", "outputs: {x: string}", "minor", 'output "x" is new'),
        ("outputs: {x: string}", "", "major", 'output "x" was removed'),
        (f"outputs: {{x: {obj('string', ', additionalProperties: false')}}}", "outputs: {x: {type: object, additionalProperties: false}}", "major", 'output "x.a" was declared, and is now not allowed'),
        ("inputs: {x: object}", f"inputs: {{x: {obj('string')}}}", "unknown", 'input "x.a" was not declared, and is now a string'),
        ("inputs: {x: {type: string, pattern: ^ab}}", "inputs: {x: {type: string, pattern: ^a}}", "unknown", 'input "x" was a string with text matching "^ab", and is now a string with text matching "^a"'),
        ("inputs: {x: string}", "inputs: {x: {type: string, description: Hm.}}", "patch", 'input "x" is described differently, and admits the same values'),
    ],
)  # fmt: skip
def test_a_change_in_words(project, old, new, bump, message):
    assert diff(project, old, new).data == {
        "bump": bump,
        "changes": [{"skill": "demo/it", "bump": bump, "message": message}],
    }


@pytest.mark.parametrize(
    ("versions", "use"),
    [(("1.0.0", "1.9.0"), "2.0.0"), (("1.2.3", "2.0.0-rc.1"), None), (("0.1.0", "0.1.1"), "0.2.0"), (("0.1.0", "0.2.0"), None), (("2.0.0-rc.1", "2.0.0"), None)],
)  # fmt: skip
def test_a_version_too_small_for_a_breaking_change_names_the_one_to_use(project, versions, use):
    assert [fault.hint for fault in diff(project, "outputs: {x: string}", "", versions).faults] == (
        [f"Use {use}."] if use else []
    )


def test_wheels_and_folders_guard_a_release(project, env):
    def release(version, *skills):
        files = {
            name: text
            for v, contract, code in skills
            for name, text in skill_files("it", contract, code, v, f"v{v[0]}").items()
        }
        return env.release("text", version, files)

    def outcome(new):
        done = project("diff", first, new, "--json")
        return done.code, done.json["bump"], [fault["hint"] for fault in done.json["faults"]]

    one, two = ("1.0.0", "outputs: {x: string}", "a"), ("2.0.0", "", "a")
    first = release("1.0.0", one)
    assert outcome(env.folder / "text-1.0.0") == (0, "none", [])
    assert outcome(release("1.0.1", (*one[:2], "b"))) == (0, "patch", [])
    assert outcome(release("1.1.0", one, two)) == (0, "minor", [])
    assert outcome(release("1.2.0", two)) == (2, "major", ["Use 2.0.0."])
    assert outcome(release("2.0.0", ("1.0.1", "", "a"))) == (2, "major", ["Use 2.0.0."])
    assert outcome(release("3.0.0")) == (0, "major", [])


VALUES = st.recursive(
    st.sampled_from([None, True, False, -1, 0, 1, 2, 3, 1.5, "", "a", "ab", "b", "2026-12-25"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=4,
)
SMALL = st.integers(0, 3)


def typed(kind, **optional):
    return st.fixed_dictionaries({"type": st.just(kind)}, optional=optional)


SCHEMAS = st.recursive(
    st.one_of(
        st.sampled_from([{}, {"type": "null"}, {"type": "boolean"}, {"type": ["string", "null"]}, {"$ref": "#/$defs/T"}]),
        typed("integer", minimum=SMALL, maximum=SMALL, multipleOf=st.integers(1, 3)),
        typed("number", exclusiveMinimum=SMALL, maximum=SMALL),
        typed("string", minLength=SMALL, maxLength=SMALL, pattern=st.sampled_from(["^a", "b", "^ab"]), format=st.just("date")),
        st.lists(VALUES, min_size=1, max_size=3, unique_by=json.dumps).map(lambda values: {"enum": values}),
    ),
    lambda inner: st.one_of(
        typed("array", items=inner, prefixItems=st.lists(inner, min_size=1, max_size=2), minItems=SMALL, maxItems=SMALL, uniqueItems=st.booleans()),
        typed("object", properties=st.dictionaries(st.sampled_from("ab"), inner), required=st.lists(st.sampled_from("ab"), unique=True), additionalProperties=st.booleans() | inner),
        st.builds(lambda key, parts: {key: parts}, st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, min_size=1, max_size=3)),
        inner.map(lambda part: {"not": part}),
    ),
    max_leaves=4,
)  # fmt: skip
LEAVES = st.sampled_from(["integer", "number", "string"])


@st.composite
def near(draw, schema):
    """Usually the same schema with one part dropped or replaced: unrelated pairs are nearly always breaking."""
    keys = sorted(schema.keys() - {"type"})
    if not keys or draw(st.integers(0, 5)) == 0:
        return draw(SCHEMAS)
    key = draw(st.sampled_from(keys))
    if key in ("items", "not") and draw(st.booleans()):
        return {**schema, key: draw(near(schema[key]))}
    if key == "properties" and schema[key] and draw(st.booleans()):
        return {**schema, key: {name: draw(near(part)) for name, part in schema[key].items()}}
    if key.endswith("Of") and draw(st.booleans()):
        return {**schema, key: [*schema[key][draw(st.integers(0, 1)) :], draw(SCHEMAS)]}
    return {name: value for name, value in schema.items() if name != key}


def side(field, leaf):
    tree = {"anyOf": [{"type": leaf}, {"type": "array", "items": {"$ref": "#/$defs/T"}}]}
    return {
        "type": "object",
        "properties": {"x": field},
        "required": ["x"],
        "additionalProperties": False,
        "$defs": {"T": tree},
    }


@settings(max_examples=400)
@given(st.data(), SCHEMAS, LEAVES, LEAVES, st.lists(VALUES, min_size=15, max_size=15))
def test_a_breaking_change_is_never_called_compatible(data, schema, leaf, other_leaf, values):
    """If some value fits `a` but not `b`, an input may not go from `a` to `b`, nor an output from `b` to `a`."""
    pair, empty = [side(schema, leaf), side(data.draw(near(schema)), other_leaf)], {"properties": {}, "required": []}
    values += [None, True, -1, 0, 1, 2, 3, 4, 1.5, "", "a", "ab", "b", "abab", "2026-12-25", [], {}]
    for a, b in (pair, pair[::-1]):
        fits_a, fits_b = (jsonschema_rs.Draft202012Validator(each, validate_formats=True).is_valid for each in (a, b))
        as_input = bump_of(changes({"inputs": a, "outputs": empty}, {"inputs": b, "outputs": empty}))
        as_output = bump_of(changes({"inputs": empty, "outputs": b}, {"inputs": empty, "outputs": a}))
        if any(fits_a({"x": value}) and not fits_b({"x": value}) for value in values):
            assert {as_input, as_output} <= {"major", "unknown"}


@given(st.tuples(SMALL, SMALL, SMALL), st.sampled_from(["", "-rc.1"]), st.sampled_from(["patch", "minor", "major"]))
def test_the_version_named_is_enough_and_the_old_one_is_not(numbers, suffix, bump):
    old = ".".join(map(str, numbers)) + suffix
    assert is_enough(old, version_after(old, bump), bump)
    assert not is_enough(old, old, bump)
