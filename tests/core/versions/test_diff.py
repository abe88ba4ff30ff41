"""`diff`, and the version rules behind it."""

import json

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skillpin
from kit import Folder, skill_files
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


STATED = {"": None, "effects: none": 0, "effects: reads": 1, "effects: writes": 2, "at_most_once: true": 2}


@settings(max_examples=30)
@given(st.sampled_from(sorted(STATED)), st.sampled_from(sorted(STATED)))
def test_effects_need_a_major_bump_exactly_if_a_stated_promise_is_weakened(tmp_path_factory, old, new):
    promised, now = STATED[old], STATED[new]
    is_weakened = promised is not None and promised < (2 if now is None else now)
    report = diff(Folder(tmp_path_factory.mktemp("effects")), old, new, ("1.0.0", "1.1.0"))
    assert (report.data["bump"] == "major") == is_weakened
    assert [fault.code for fault in report.faults] == ["version-too-small"] * is_weakened


PRICE = {
    "pack.yaml": "name: shop\nversion: 1.0.0",
    "__init__.py": "",
    "rates.py": "from . import base",
    "base.py": "VAT = 1",
    "lazy/__init__.py": "",
    "lazy/deep.py": "",
    "prices.csv": "a,1",
    **skill_files("price", "", "from ..rates import base\ndef main():\n    import shop.lazy.deep"),
    **skill_files("table", "", "import pathlib\ndef main(): (pathlib.Path(__file__).parents[1] / 'prices.csv').read_text()"),
    **skill_files("plain", "", "import json\ndef main(): ..."),
    **skill_files("caller", "requires: [shop/order@1.0.0]", "def main(): ..."),
    "order/skill.yaml": "name: order\nversion: 1.0.0\nflow: flow.yaml",
    "order/flow.yaml": "steps: {a: {uses: shop/fetch@1.0.0, fallback: {uses: shop/price@1.0.0}}}",
    "fetch/skill.yaml": "name: fetch\nversion: 1.0.0\nmcp: {server: a, tool: b}",
}  # fmt: skip


def said_of_a_release(project, edits, both=None):
    """For each skill, what `diff` says when release 1.1.0 has these edits and leaves every skill at 1.0.0."""
    old = PRICE | (both or {})
    new = old | {"pack.yaml": "name: shop\nversion: 1.1.0"} | {name: old.get(name, "") + more for name, more in edits.items()}  # fmt: skip
    for folder, files in (("old", old), ("new", new)):
        for name, text in files.items():
            project.write(f"{folder}/shop/{name}", text)
    with skillpin.Project(project.root) as opened:
        return {row["skill"]: row["message"] for row in opened.diff("old/shop", "new/shop").data["changes"]}


@pytest.mark.parametrize(
    ("file", "more", "skill", "part", "users"),
    [
        ("price/code.py", "\nX = 2", "price", "price/code.py", {"order", "caller"}),
        ("base.py", "9", "price", "base.py", {"order", "caller"}),
        ("lazy/deep.py", "X = 2", "price", "lazy/deep.py", {"order", "caller"}),
        ("lazy/__init__.py", "X = 2", "price", "lazy/__init__.py", {"order", "caller"}),
        ("prices.csv", "0", "table", "prices.csv", set()),
        ("plain/skill.yaml", "retry: 3", "plain", "`retry` in skill.yaml", set()),
        ("plain/skill.yaml", "checks: [{that: 'true'}]", "plain", "`checks` in skill.yaml", set()),
        ("fetch/skill.yaml", "\ntimeout: 1s", "fetch", "`timeout` in skill.yaml", {"order", "caller"}),
    ],
)
def test_code_that_changed_under_an_unchanged_version_is_named(project, file, more, skill, part, users):
    said = said_of_a_release(project, {file: more})
    assert said[f"shop/{skill}"] == f"the code under shop/{skill}@1.0.0 changed: {part}"
    assert said.keys() == {f"shop/{name}" for name in (skill, *users)}
    assert all(f"the skill shop/{skill}@1.0.0 that it uses" in said[f"shop/{name}"] for name in users)


@pytest.mark.parametrize("line", ["from .. import _speed", "from .._speed import f", "from shop._speed import f"])
def test_a_compiled_module_is_named_however_it_is_imported(project, line):
    both = {"plain/code.py": f"{line}\ndef main(): ...", "_speed.abi3.so": "PyInit__speed"}
    said = said_of_a_release(project, {"_speed.abi3.so": " faster"}, both)
    assert said["shop/plain"] == "the code under shop/plain@1.0.0 changed: _speed.abi3.so"


def test_a_change_to_a_nested_flow_is_named_and_a_file_that_may_be_read_is_a_doubt(project):
    assert said_of_a_release(project, {"order/flow.yaml": "\ntimeout: 1s"}) == {
        "shop/order": "the code under shop/order@1.0.0 changed: order/flow.yaml",
        "shop/caller": "the code under shop/caller@1.0.0 changed: the skill shop/order@1.0.0 that it uses",
        "shop/table": "the code under shop/table@1.0.0 may have changed, since it may read order/flow.yaml",
    }


@pytest.mark.parametrize(
    "code",
    [
        "import importlib\ndef main(): importlib.import_module('..ba' + 'se', __package__)",
        "import sys\ndef main(): sys.modules[__name__]",
        "from .. import *",
        "def main(:",
    ],
)
def test_code_whose_reach_cannot_be_proved_is_never_called_unchanged(project, code):
    assert "base.py" in said_of_a_release(project, {"base.py": "9"}, {"plain/code.py": code})["shop/plain"]


@pytest.mark.parametrize(("second", "bump"), [("Be brief.", "none"), ("Be thorough.", "patch")])
def test_two_versions_of_a_prompt_differ_if_their_prompts_do(project, second, bump):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    for number, prompt in ((1, "Be brief."), (2, second)):
        project.write(f"skill_packs/demo/v{number}/skill.yaml", f"name: say\nversion: {number}.0.0\nprompt: prompt.md")
        project.write(f"skill_packs/demo/v{number}/prompt.md", prompt)
    said = project("diff", "demo/say@1.0.0", "demo/say@2.0.0").out
    assert ("the implementation changed: v2/prompt.md" in said) == (bump == "patch")
    assert said.endswith(f"Bump: {bump}.\n")


def test_a_type_that_only_another_field_uses_changes_nothing_about_this_one(project):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0\ntypes: {Customer: object, Coupon: string}")
    old, new = "inputs: {customer: Customer}", "inputs: {customer: Customer, coupon: {type: Coupon, optional: true}}"
    assert [row["message"] for row in diff(project, old, new).data["changes"]] == ['input "coupon" is new']
