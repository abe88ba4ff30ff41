"""Stated effects in the lock, and in `upgrade`."""

import pytest

import skillpin

CODE = "def main() -> None: ..."


def lock(project, effects, **options):
    project.skill("it", effects, CODE)
    project.flow("steps:\n  it:\n    uses: demo/it@1.0.0")
    with skillpin.Project(project.root) as opened:
        return opened.lock(**options)


@pytest.mark.parametrize(("new", "words"), [("effects: writes", "are now `writes`"), ("", "are no longer stated")])
def test_raised_effects_are_a_breaking_change_under_a_locked_version(project, new, words):
    lock(project, "effects: reads")
    with pytest.raises(skillpin.CheckError, match=f"breaking-change.*its effects were `reads`, and {words}"):
        lock(project, new)
    assert lock(project, new, force=True).data["refreshed"] == ["demo/it@1.0.0"]


@pytest.mark.parametrize(
    ("old", "new"), [("", "effects: writes"), ("effects: reads", "effects: none"), ("effects: writes", "")]
)
def test_other_changes_of_effects_are_no_fault(project, old, new):
    lock(project, old)
    assert lock(project, new).faults == []


def test_raised_effects_block_a_move(project):
    lock(project, "effects: none")
    project.skill("it", "effects: reads", CODE, version="2.0.0", folder="later")
    with skillpin.Project(project.root) as opened:
        (flow,) = opened.upgrade().data["flows"]
    assert flow["moves"] == []
    assert flow["blocked"][0]["reasons"] == [{"line": 3, "message": "its effects were `none`, and are now `reads`"}]
