"""Plugins add keys to files, and middleware around the calls of skills."""

import asyncio
from dataclasses import replace

import pytest

import skillpin
from kit import ended

DOUBLE = "def main(n: int):\n    print(n, file=open('log', 'a'), flush=True)\n    return n * 2"
CONTRACT = "inputs: {n: integer}\noutputs: {n: integer}\n"


class Owners:
    def __init__(self, *keys):
        self.keys = keys or [skillpin.Key(place, "owner", {"type": "string"}) for place in ("flow", "step", "skill", "pack")]  # fmt: skip

    @skillpin.hookimpl
    def skillpin_keys(self):
        return self.keys


def wrapping(middleware):
    class Plugin:
        @skillpin.hookimpl
        def skillpin_middleware(self):
            return middleware

    return Plugin()


def run(*plugins, target="demo/it", inputs=None):
    with skillpin.Project(".", plugins=plugins) as opened:
        return ended(opened.run(target, {"n": 1} if inputs is None else inputs))


@pytest.mark.parametrize("settings", ["", "engine: {memory: {}}"])
def test_each_place_takes_a_key_and_its_value_reaches_the_plugin(project, settings):
    seen = []

    async def note(call, call_next):
        seen.append((call.skill.pack.option("owner"), call.skill.option("owner"), call.attempt.option("owner", "-")))
        return await call_next(call)

    project.write("skillpin.yaml", settings)
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0\nowner: pack")
    project.skill("it", CONTRACT + "owner: skill", DOUBLE)
    flow = project.flow("""
        owner: flow
        steps:
          a: {uses: demo/it@1.0.0, for_each: [1], with: {n: '${{ item }}'}, owner: step}
          b: {uses: demo/it@1.0.0, needs: a, with: {n: 2}}
    """)
    with skillpin.Project(".", plugins=[Owners(), wrapping(note)]) as opened:
        checked = opened.flow(flow)
        assert checked.option("owner") == "flow"
        assert checked.option("owner", step="a") == "step"
        assert checked.option("owner", "nobody", step="b") == "nobody"
        assert "owner" in opened.schema("flow")["properties"]
        asyncio.run(opened.run(flow))
    assert seen == [("pack", "skill", "step"), ("pack", "skill", "-")]


@pytest.mark.parametrize(("plugins", "value", "code"), [([], "Ada", "unknown-key"), ([Owners()], "[1]", "bad-value")])
def test_a_key_needs_its_plugin_and_a_valid_value(project, plugins, value, code):
    project.flow(f"steps:\n  a: {{uses: std/glob@1.0.0, with: {{pattern: x}}, owner: {value}}}")
    with skillpin.Project(".", plugins=plugins) as opened:
        assert [(fault.code, fault.line) for fault in opened.check()] == [(code, 2)]


@pytest.mark.parametrize(
    ("place", "name", "code"),
    [("step", "retry", "duplicate-key"), ("skill", "python", "duplicate-key"), ("steps", "owner", "broken-plugin")],
)
def test_a_key_that_is_taken_or_has_no_place_is_a_fault(project, place, name, code):
    with skillpin.Project(".", plugins=[Owners(skillpin.Key(place, name, {}))]) as opened:
        assert [fault.code for fault in opened.faults()] == [code]


def test_middleware_nests_in_the_order_of_the_plugins_and_may_change_inputs_and_outputs(project):
    async def add_one_before(call, call_next):
        return await call_next(replace(call, inputs={"n": call.inputs["n"] + 1}))

    async def times_ten_before_and_after(call, call_next):
        outputs = await call_next(replace(call, inputs={"n": call.inputs["n"] * 10}))
        return {"n": outputs["n"] * 10}

    project.skill("it", CONTRACT, DOUBLE)
    assert run(wrapping(add_one_before), wrapping(times_ten_before_and_after)).outputs == {"n": 400}


async def answers_itself(call, call_next):
    return {"n": "many"}


async def spoils_the_inputs(call, call_next):
    return await call_next(replace(call, inputs={"n": "one"}))


async def denies(call, call_next):
    raise skillpin.SkillError("not today", "DENIED")


async def crashes(call, call_next):
    raise SystemExit


async def calls_twice(call, call_next):
    await call_next(call)
    return await call_next(call)


@pytest.mark.parametrize(
    ("middleware", "code", "calls"),
    [
        (answers_itself, "bad-output", []),
        (spoils_the_inputs, "bad-input", []),
        (denies, "DENIED", []),
        (crashes, "exception", []),
        (calls_twice, "called-twice", ["1"]),
    ],
)
def test_middleware_is_held_to_the_contract_and_cannot_repeat_a_side_effect(project, middleware, code, calls):
    project.skill("it", CONTRACT, DOUBLE)
    assert run(wrapping(middleware)).error["code"] == code
    assert project.lines() == calls


def test_a_question_passes_through_middleware(project):
    async def swallow(call, call_next):
        try:
            return await call_next(call)
        except Exception:
            return {}

    project.skill("it", "", "import skillpin\nasync def main(ctx: skillpin.Context): await ctx.ask('Who?')")
    assert run(wrapping(swallow), inputs={}).status == "paused"


def test_a_skill_does_not_run_without_middleware_that_failed_to_load(project):
    class Guard:
        @skillpin.hookimpl
        def skillpin_middleware(self):
            raise OSError("no policy file")

    project.skill("it", CONTRACT, DOUBLE)
    with pytest.raises(skillpin.CheckError, match="no policy file"):
        run(Guard())
    assert project.lines() == []
