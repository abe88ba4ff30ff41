import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import skillpin

TEXT = st.text(st.characters(exclude_categories=["Cs"]))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=20,
)


def load(text):
    return skillpin.load_yaml(text.encode() if isinstance(text, str) else text, "x.yaml")


def fault_of(text):
    with pytest.raises(skillpin.CheckError) as caught:
        load(text)
    (fault,) = caught.value.faults
    return fault


class QuotingDumper(yaml.SafeDumper):
    pass


QuotingDumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


@given(JSON, st.booleans(), st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n"]))
def test_any_data_reads_back_in_any_style_with_any_line_end(value, flow_style, bom, line_end):
    text = yaml.dump(value, Dumper=QuotingDumper, default_flow_style=flow_style)
    assert json.dumps(load(bom + text.replace("\n", line_end)), sort_keys=True) == json.dumps(value, sort_keys=True)


@given(st.text(" \t\n-:[]{},&*!|>'\"#%<?ab1$\0é", max_size=40) | st.binary(max_size=20))
def test_any_text_gives_data_or_a_fault_with_a_line(text):
    try:
        json.dumps(load(text), allow_nan=False)
    except skillpin.CheckError as error:
        faults = error.faults
    else:
        faults = []
    assert all(fault.line and fault.hint for fault in faults)


@pytest.mark.parametrize(
    ("text", "value"),
    [("NO", "NO"), ("on", "on"), ("12:30", "12:30"), ("2026-12-25", "2026-12-25"), ("1_000", "1_000"), ("1e3", 1000.0), ("0o17", 15), ("0x1F", 31), ("~", None), ("True", True), ("'1'", "1"), ("!!str 1", "1"), ("=", "=")],
)  # fmt: skip
def test_scalars_follow_yaml_1_2(text, value):
    assert load(f"a: {text}") == {"a": value}


@pytest.mark.parametrize(
    ("line", "mended"),
    [
        ("with: {x: ${{ y }}}", 'with: {x: "${{ y }}"}'),
        ("inputs: {tags: string[]}", 'inputs: {tags: "string[]"}'),
        ("a: {n: 1, x: Hi ${{ y }}!, z: '${{ q }}'}", "a: {n: 1, x: \"Hi ${{ y }}!\", z: '${{ q }}'}"),
        ("a: [${{ x }}, ${{ y }}]", 'a: ["${{ x }}", "${{ y }}"]'),
        ("description: Use when: x", 'description: "Use when: x"'),
        ("a: ${{ x | default({'k': 1}) }}", "a: \"${{ x | default({'k': 1}) }}\""),
    ],
)
def test_a_value_that_needs_quotes_is_shown_with_them(line, mended):
    fault = fault_of(f"name: x\n{line}\n")
    assert (fault.code, fault.line, fault.hint) == ("yaml-syntax", 2, f"YAML needs quotes around this value: {mended}")


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("a: 1\nb: 2\na: 3", 3, '"a" is given twice, on lines 1 and 3'),
        ("a:\n\tb: 1", 2, "not valid YAML: this line is indented with a tab"),
        (b"a: 1\nb: caf\xe9", 2, "the file is not UTF-8 text"),
        ("a: 1\n---\nb: 1", 3, "a second YAML document starts here"),
        ("a: !!python/object:os.system x", 1, "the tag !!python/object:os.system is not supported"),
        ("```yaml\na: 1\n```", 1, "not valid YAML: this line is a Markdown code fence"),
        ("a: .nan", 1, "JSON cannot hold this number"),
        ("a: &a [*a]", 1, "the alias *a names no finished anchor"),
    ],
)
def test_a_broken_file_gets_the_line_and_the_cause(text, line, message):
    fault = fault_of(text)
    assert (fault.line, fault.message) == (line, message)


def test_own_keys_outrank_merged_ones_and_earlier_merges_later_ones():
    assert load("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}")["c"] == {"x": 0, "y": 1, "z": 2}


def test_depth_is_limited_through_aliases_too():
    assert load("[" * 64 + "]" * 64)
    assert fault_of("[" * 65 + "]" * 65).code == "limit"
    assert fault_of(f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}").code == "limit"


def test_a_no_break_space_is_named():
    assert "U+00A0" in fault_of("a: 1\nb:\xa02\nc: 3\n").hint
