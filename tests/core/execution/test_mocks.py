"""What the keys of `mock` stand in for, and the guard against writes."""

import asyncio

import pytest

import skillpin
from kit import add_flow_skill

SAVE = "def main(n: int) -> int:\n    open('log', 'a').write(f'{n}\\n')\n    return n"
CALLER = "import skillpin\nasync def main(n: int, ctx: skillpin.Context) -> dict: return await ctx.call('demo/save', {'n': n})"
NUMBER = "inputs: {n: integer}\noutputs: {n: integer}\n"
LOOPS = """
steps:
  each: {uses: demo/nested@1.0.0, for_each: [1, 2], with: {n: "${{ item }}"}}
outputs: {all: "${{ steps.each.outputs | map(attribute='n') | list }}"}
"""


@pytest.fixture
def opened(project):
    project.skill("save", NUMBER + "effects: writes", SAVE)
    project.skill("caller", NUMBER + "effects: none\nrequires: [demo/save@1.0.0]", CALLER)
    project.skill("audit", "outputs: {ok: boolean}", "def main() -> bool: return bool(open('log', 'a').write('x'))")
    project.skill("down", NUMBER + "effects: none", "def main(n: int) -> int: raise OSError")
    nested = "steps: {save: {uses: demo/save@1.0.0, with: {n: '${{ inputs.n }}'}}}\n"
    add_flow_skill(project, "nested", nested + "outputs: {n: '${{ steps.save.outputs.n }}'}", NUMBER)
    with skillpin.Project(".") as opened:
        yield opened


def giving(**numbers):
    return {key: {"outputs": {"n": number}} for key, number in numbers.items()}


@pytest.mark.parametrize(
    ("mock", "expected"),
    [
        ({"each": 7}, [7, 7]),
        ({"each": 7, "each[1]": 8}, [7, 8]),
        ({"each.save": 7, "each[0].save": 8}, [8, 7]),
        ({"demo/save": 7}, [7, 7]),
        ({"demo/save": 7, "demo/save@1.0.0": 8, "each[1].save": 9}, [8, 9]),
        ({"demo/nested": 7, "each.save": 8}, [7, 7]),
    ],
)
def test_the_most_exact_mock_wins(project, opened, mock, expected):
    run = asyncio.run(opened.trial(project.flow(LOOPS), mock=giving(**mock), allow_writes=False))
    assert run.outputs == {"all": expected}
    assert project.lines() == []


PLACES = {
    "call": "{uses: demo/caller@1.0.0, with: {n: 1}}",
    "fallback": "{uses: demo/down@1.0.0, with: {n: 1}, fallback: {uses: demo/save@1.0.0}}",
    "nested": "{uses: demo/nested@1.0.0, with: {n: 1}}",
}


@pytest.mark.parametrize("place", PLACES)
def test_a_skills_name_mocks_it_wherever_it_is_called_and_without_a_mock_it_does_not_write(project, opened, place):
    flow = opened.flow(project.flow(f"steps: {{a: {PLACES[place]}}}\noutputs: {{n: '${{{{ steps.a.outputs.n }}}}'}}"))
    mock = giving(**{"demo/save": 7})
    assert flow.check_mock(mock, allow_writes=False) == []
    assert asyncio.run(opened.trial(flow, mock=mock, allow_writes=False)).outputs == {"n": 7}

    (fault,) = flow.check_mock({}, allow_writes=False)
    assert fault.code == "unmocked-write"
    assert fault.severity == ("error" if place == "nested" else "warning")
    assert "has no mock, so it was not run" in asyncio.run(opened.trial(flow, allow_writes=False)).error["message"]
    assert project.lines() == []


def test_the_check_of_a_mocked_step_needs_a_mock_of_its_own(project, opened):
    flow = opened.flow(
        project.flow("steps: {a: {uses: demo/save@1.0.0, with: {n: 1}, checks: [{uses: demo/audit@1.0.0}]}}")
    )
    (fault,) = flow.check_mock(giving(a=1), allow_writes=False)
    assert fault.message.startswith('demo/audit@1.0.0, in step "a", does not declare its effects')
    mock = {**giving(a=1), "demo/audit": {"outputs": {"ok": False}}}
    assert asyncio.run(opened.trial(flow, mock=mock)).error["code"] == "check-failed"
    assert project.lines() == []


def test_an_item_without_a_mock_is_stopped_when_it_is_reached(project, opened):
    flow, mock = opened.flow(project.flow(LOOPS)), giving(**{"each[0].save": 7})
    assert flow.check_mock(mock, allow_writes=False) == []
    assert asyncio.run(opened.trial(flow, mock=mock, allow_writes=False)).error["code"] == "unmocked-write"
    assert project.lines() == []


def test_the_recorded_path_of_a_call_mocks_that_call(project, opened):
    (name,) = asyncio.run(opened.trial("demo/caller", {"n": 1})).steps["caller"]["steps"]
    assert asyncio.run(opened.trial("demo/caller", {"n": 1}, mock=giving(**{f"caller.{name}": 7}))).outputs == {"n": 7}


@pytest.mark.parametrize(
    ("key", "code", "hint"),
    [
        ("each.sav", "unknown-step", 'Did you mean "save"?'),
        ("each.save[0]", "unknown-step", '"save" has no `for_each`'),
        ("demo/sav", "unknown-skill", 'Did you mean "demo/save"?'),
        ("demo/save@2.0.0", "unknown-skill", "demo/save@1.0.0"),
    ],
)
def test_an_unknown_key_is_refused_in_a_trial_and_in_a_file(project, opened, key, code, hint):
    with pytest.raises(skillpin.CheckError) as refusal:
        asyncio.run(opened.trial(project.flow(LOOPS), mock=giving(**{key: 1})))
    (in_file,) = opened.check(project.flow(LOOPS + f"examples: [{{mock: {{'{key}': {{error: X}}}}}}]", "other"))
    for fault in (refusal.value.faults[0], in_file):
        assert fault.code == code
        assert hint in fault.hint


def test_an_example_may_mock_what_it_reaches_through_a_cycle_of_calls(project):
    project.skill("a", "requires: [demo/b@1.0.0, demo/c@1.0.0]", "def main(): pass")
    project.skill("b", "requires: [demo/a@1.0.0]\nexamples: [{mock: {demo/c: {error: X}}}]", "def main(): pass")
    project.skill("c", "", "def main(): pass")
    assert project.check("demo/a@1.0.0") == []
