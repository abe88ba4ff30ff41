"""Values that are too large for a page."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from skillpin_plugins.web.previews import MAX_CHARACTERS, preview

VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=80),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text(max_size=4), inner, max_size=6),
    max_leaves=30,
)


def test_a_long_field_hides_none_of_the_others():
    value = {"text": "x" * MAX_CHARACTERS * 2, "rows": list(range(5000)), "total": 3, "note": "Fine."}
    shown = preview(value)
    assert (list(shown["value"]), sorted(shown["cuts"])) == (list(value), [["rows"], ["text"]])
    assert (shown["value"]["total"], shown["value"]["note"]) == (3, "Fine.")
    assert MAX_CHARACTERS * 0.9 < len(json.dumps(shown)) < MAX_CHARACTERS * 1.2


def differences(shown, whole, path=()):
    """The ways to the parts that are shorter than they were."""
    if isinstance(whole, str | list | dict) and len(shown) < len(whole):
        yield list(path)
    if isinstance(whole, list | dict):
        for key in shown if isinstance(whole, dict) else range(len(shown)):
            yield from differences(shown[key], whole[key], (*path, key))


@settings(max_examples=150)
@given(VALUES, st.sampled_from([0.0005, 0.002, 0.005, 1]))
def test_each_cut_is_marked_and_nothing_else_is(value, share):
    shown = preview(value, share=share)
    assert sorted(map(repr, shown["cuts"])) == sorted(map(repr, differences(shown["value"], value)))
