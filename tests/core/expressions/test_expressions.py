import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillpin.expressions.outcomes import ABSENT, AbsentError, ExpressionError
from skillpin.expressions.templates import read_template
from skillpin.yaml.loader import parse_yaml

SCOPE = {
    "inputs": {"n": 3, "zero": 0, "no": False, "none": None, "s": "a b", "items": [1, 2], "名前": "x", "rows": [{"v": 1}, {"v": 2}]},
    "steps": {"gone": {"outputs": ABSENT, "status": "skipped"}},
}  # fmt: skip


def render(text, scope=SCOPE):
    faults = []
    template = read_template(parse_yaml(json.dumps(text, ensure_ascii=False).encode(), Path("x.yaml"), faults), faults)
    if faults:
        raise ExpressionError(faults[0].message)
    return template.render(scope)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" ${{ inputs.n }}\n", 3),
        ("${{ inputs.n }}${{ inputs.n }}", "33"),
        ("${{ inputs.items }} ${{ inputs.no }} ${{ inputs.none }} ${{ inputs.s }}", "[1, 2] false null a b"),
        ("${{ 'is ' ~ inputs.no }}", "is false"),
        ("${{ inputs.items | length }}", 2),
        ("${{ inputs.名前 }}", "x"),
        ("${{ '${{' }} x }}", "${{ x }}"),
        ("${{ {'a': {'b': '}}'}} }}", {"a": {"b": "}}"}}),
        ("${{ inputs.rows | map(attribute='v') | sum }}", 3),
        ("${{ inputs.rows | selectattr('v', 'gt', 1) }}", [{"v": 2}]),
        ("${{ inputs.rows | map(attribute='v') | last }}", 2),
        ("${{ inputs.items[-1] * 2 }}", 4),
        ("${{ inputs.s | split | reverse | join('-') }}", "b-a"),
        ("${{ inputs.none == null }}", True),
        ("${{ [inputs.s[1:], inputs.items[::-1], inputs.nope[:1] | default(9)] }}", [" b", [2, 1], 9]),
        ("${{ [inputs.items, [3]] | sum(start=[0]) }}", [0, 1, 2, 3]),
        ("${{ inputs.rows | sum(attribute='v', start=1) }}", 4),
        ("${{ {'a b': 'é'} | urlencode }}", "a+b=%C3%A9"),
        ("${{ 2 ** 2047 * 2 ** 2048 > 0 }}", True),
        ("${{ [inputs.zero | default(9), inputs.no | default(9), '' | default(9)] }}", [0, False, ""]),
        ("${{ [inputs.none | default(9), inputs.none.x | default(9), inputs.nope | default(9)] }}", [9, 9, 9]),
        ("${{ steps.gone.outputs.a.b[0] | default(9) }}", 9),
        ("${{ (steps.gone.outputs.a | length + 1) | default(9) }}", 9),
        ("${{ steps.gone.status }}", "skipped"),
        ("${{ steps.gone.outputs is defined }}", False),
    ],
)
def test_value(text, value):
    assert json.dumps(render(text)) == json.dumps(value)


@pytest.mark.parametrize(
    "use", ["X", "X.a.b", "X == 1", "not X", "[X]", "{'a': X}", "X | length", "X is none", "1 + X", "'a' ~ X", "1 if X else 2", "X[1:]"]
)  # fmt: skip
def test_any_use_of_an_absent_value_is_noticed(use):
    with pytest.raises(AbsentError):
        render("${{ " + use.replace("X", "steps.gone.outputs.a") + " }}")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "source",
    [
        "inputs.__class__", "inputs.s.upper", "inputs.s.upper()", "inputs['keys']", "''.__class__.__mro__", "range(9)", "lipsum",
        "inputs | attr('items')", "inputs.rows | map(attribute='__class__')", "[inputs.s] | map('attr', 'upper')", "self",
        "'x' * 10 ** 9", "[0] * 10 ** 9", "9 ** (9 ** 9)", "'%999999999d' % 1", "'x' | center(999999999)", "1e308 * 10", "1 / 0",
        "'abc' | int", "inputs.none | upper", "inputs.rows | join(attribute='w')", "inputs.nope", "[inputs.nope]", "inputs.n +", "1 2", "2 ** 4095 + 2 ** 4095", "3 ** 4000", "9" * 1300, f"'{'9' * 1300}' | int", "'\\ud800'", "1 < 1e999", "1[0:]", "(" * 500 + "1" + ")" * 500,
        "'xxxxxxxxxx'" + " | replace('x', 'xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx')" * 8,
    ],
    ids=lambda source: source[:40],
)  # fmt: skip
def test_what_reaches_for_python_or_blows_up_is_refused(source):
    with pytest.raises(ExpressionError):
        render("${{ [" + source + "] }}")


@given(st.lists(st.sampled_from(["${{", "}}", "{{", "{%", "inputs.n", "7*7", " ", "'", "\n", "é"])).map("".join))
def test_data_is_never_evaluated(data):
    scope = {"inputs": {"x": data}}
    assert render("${{ inputs.x }}", scope) == data
    assert render("<${{ inputs['x'] | default('') }}>", scope) == f"<{data}>"


WORDS = "inputs steps.gone.outputs .n .s .rows .items [0] [ ] ( ) , : + - * ** / % ~ | == < in not and if else is 1 2.5 'a' null"
FILTERS = " |sum |join |first |list |default(1) |sort |round |int |tojson |map(attribute='v') |max |truncate(1) |items |dictsort"


@given(st.lists(st.sampled_from((WORDS + FILTERS).split()), min_size=1, max_size=6).map(" ".join))
def test_any_expression_gives_json_or_a_message(source):
    try:
        value = render("${{ inputs" + source + " }}")
    except (AbsentError, ExpressionError):
        return
    assert json.loads(json.dumps(value, allow_nan=False)) == value
