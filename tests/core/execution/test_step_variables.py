"""A `ctx.step` has no inputs, so what it takes from around it must not change in silence."""

from functools import partial

import pytest

from flowkit import add_shop, python_flow
from skillpin.step_bodies import captured_by

ABOVE = """
approved = use("shop/save@1.0.0", approve="Save?")
def note(line):
    with open("log", "a") as file:
        print(line, file=file)
    return line
"""
AFTER_A_CAUGHT_FAILURE = """
try:
    saved = (await save(what="saved", needs="up"))["result"]
except SkillError:
    saved = "nothing"
noted = await ctx.step("note", lambda: note(f"noted {saved}"))
await save(what="end", needs="up")
return noted
"""
LOOP = """
for item in {items}:
    await ctx.step("note", lambda: note(item))
await approved(what="end")
"""


@pytest.fixture(autouse=True)
def shop(project):
    add_shop(project)


def test_a_step_after_a_caught_failure_is_not_taken_for_unchanged(project):
    failed = project.run(python_flow(project, AFTER_A_CAUGHT_FAILURE, above=ABOVE))
    project.write("up", "")
    again = project.do("rerun", failed.id)
    assert again.outputs == {"result": "noted saved"}
    assert ("main.note", "writes-again") in [(warning["step"], warning["code"]) for warning in again.warnings]
    [warning] = project.do("resume", failed.id).warnings
    assert warning["code"] == "replay-diverged"
    assert 'another value of "saved"' in warning["message"]


@pytest.mark.parametrize(("answer", "lines"), [(True, ["a", "b", "b"]), (False, ["a", "b"])])
def test_a_loop_whose_items_have_shifted_asks_before_it_writes(project, answer, lines):
    paused = project.run(python_flow(project, LOOP.format(items=["a", "b"]), above=ABOVE))
    python_flow(project, LOOP.format(items=["c", "a", "b"]), above=ABOVE)
    asking = project.do("resume", paused.id, latest=True)
    [question] = [each for each in asking.questions if "may be a repeat" in each["question"]]
    assert project.lines() == ["a", "b"]
    project.do("answer", paused.id, answer, question=question["id"])
    assert project.lines() == lines


def test_a_loop_that_has_only_grown_goes_on(project):
    paused = project.run(python_flow(project, LOOP.format(items=["a", "b"]), above=ABOVE))
    python_flow(project, LOOP.format(items=["a", "b", "c"]), above=ABOVE)
    resumed = project.do("resume", paused.id, latest=True)
    assert [warning["code"] for warning in resumed.warnings] == ["moved-to-latest"]
    assert project.lines() == ["a", "b", "c"]


def test_only_small_json_values_are_compared():
    small, large, opaque, ring = {"a": [1, None]}, [0] * 1000, object(), []
    ring.append(ring)
    function = partial(lambda first, default=2: (small, large, opaque, ring), 1)
    assert captured_by(function) == {"argument 1": 1, "default": 2, "small": small}


@pytest.mark.parametrize("isolation", ["", "isolation: process\n"])
def test_the_variables_of_a_skills_step_are_compared_wherever_it_runs(project, isolation):
    code = """
        import skillpin
        async def main(ctx: skillpin.Context) -> None:
            outcome, self, steady = open("word").read(), 1, (float("inf"), "\\xe9")
            await ctx.step("note", lambda: [outcome, self, len(steady)])
            await ctx.ask("Go on?", {"type": "boolean"})
    """
    project.skill("it", isolation, code)
    project.write("word", "old")
    paused = project.run("demo/it")
    project.write("word", "new")
    [warning] = project.do("answer", paused.id, True).warnings
    assert warning["code"] == "replay-diverged"
    assert 'another value of "outcome".' in warning["message"]
