"""The one comparer of `test`, `eval` and `replay`."""

import pytest

import skillpin

OLD = {"total": 1, "totals": 1, "lines": [{"id": 1, "n": 1}, {"id": 2, "n": 1}], "gone": None}
NEW = {"total": True, "totals": 2, "lines": [{"id": 3, "n": 1.0}, {"id": 4, "n": 2}, {}], "new": None}


def test_each_place_is_named_and_a_missing_value_is_told_from_null():
    assert [(each.path, each.old, each.new, each.change) for each in skillpin.compare(OLD, NEW)] == [
        ("total", 1, True, "changed"),
        ("totals", 1, 2, "changed"),
        ("lines[0].id", 1, 3, "changed"),
        ("lines[1].id", 2, 4, "changed"),
        ("lines[1].n", 1, 2, "changed"),
        ("lines[2]", None, {}, "added"),
        ("gone", None, None, "removed"),
        ("new", None, None, "added"),
    ]


@pytest.mark.parametrize(
    ("pattern", "hidden"),
    [
        ("total", ["total"]),
        ("outputs.total", ["total"]),
        ("lines.id", ["lines[0].id", "lines[1].id"]),
        ("lines[*].id", ["lines[0].id", "lines[1].id"]),
        ("lines[1]", ["lines[1].id", "lines[1].n"]),
        ("*.n", ["lines[1].n"]),
        ("tot", []),
        ("(", []),
    ],
)
def test_an_ignored_path_hides_itself_and_what_is_below_it(pattern, hidden):
    shown = [each.path for each in skillpin.compare(OLD, NEW, ignore=[pattern])]
    assert [each.path for each in skillpin.compare(OLD, NEW) if each.path not in shown] == hidden
