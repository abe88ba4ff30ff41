"""A canary takes a share of the runs, keeps each run on its arm, and halts when it fails."""

import asyncio
import json
import time

import pytest

import skillpin
from kit import add_flow_skill, ended

OLD, NEW = "demo/price@1.0.0", "demo/price@1.1.0"
CONTRACT = "inputs: {n: {type: integer, default: 0}}\noutputs: {version: string}\n"
CODE = """
import os, skillpin
def main(n=0):
    if os.path.exists("{version} is down"):
        raise skillpin.SkillError("down", "DOWN")
    return {{"version": "{version}"}}
"""
ASK = "  ask: {uses: std/ask@1.0.0, with: {question: Go on}}\n"


def release(project, version, contract=CONTRACT, code=None):
    folder = f"v{version.replace('.', '_')}"
    project.skill("price", contract, code or CODE.format(version=version), version=version, folder=folder)


def step(more="", share="100%", halt=2):
    return f"  a: {{uses: {OLD}, canary: {{uses: {NEW}, share: {share}, halt: {halt}}}, {more}}}\n"


@pytest.fixture(autouse=True)
def two_versions(project):
    release(project, "1.0.0")
    release(project, "1.1.0")
    project.write("skillpin.yaml", "durability: normal\n")


@pytest.fixture(params=["here", "on an engine"])
def anywhere(request, project):
    if request.param == "on an engine":
        project.write("skillpin.yaml", "durability: normal\nengine: {memory: {}}\n")


def failures(project, flow="flows/main.yaml"):
    with skillpin.Project(project.root) as opened:
        return [len(canary.failed_runs) for canary in opened.canaries(opened.flow(flow, check=False))]


def test_a_share_of_the_runs_takes_the_canary_with_all_their_items(project):
    outputs = "outputs: {all: \"${{ steps.a.outputs | map(attribute='version') }}\"}\n"
    path = project.flow("steps:\n" + step("for_each: [1, 2, 3]", "25%") + outputs)

    async def run_many(opened):
        flow = opened.flow(path)
        return [await opened.run(flow, id=f"order-{number}") for number in range(120)]

    with skillpin.Project(project.root) as opened:
        runs = asyncio.run(run_many(opened))
    for run in runs:
        assert run.outputs["all"] == [run.steps["a"]["uses"][-5:]] * 3
    assert 20 <= sum(run.steps["a"]["uses"] == NEW for run in runs) <= 40


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize(("share", "later", "arm"), [("100%", "0%", NEW), ("0%", "100%", OLD)])
@pytest.mark.parametrize("way", ["answer", "latest", "id"])
def test_a_run_keeps_its_arm(project, share, later, arm, way):
    project.skill("gate", "", "import os\ndef main(): os.stat('open')")
    first = ASK if way == "answer" else "  ask: {uses: demo/gate@1.0.0}\n"
    path = project.flow("steps:\n" + first + step("needs: ask", share))
    assert project.do("run", path, id="r").steps["a"]["uses"] == arm
    project.flow("steps:\n" + first + step("needs: ask", later))
    project.write("open", "")
    if way == "answer":
        run = project.do("answer", "r", "yes")
    elif way == "latest":
        run = project.do("resume", "r", latest=True)
    else:
        run = project.do("run", path, id="r")
    assert run.steps["a"]["uses"] == arm
    assert run.steps["a"]["outputs"] == {"version": arm[-5:]}


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("outer", ["inner", "caller"])
def test_a_canary_in_a_flow_skill_is_taken_and_halts(project, outer):
    flow = "steps:\n" + step(halt=1) + "outputs: {version: '${{ steps.a.outputs.version }}'}\n"
    add_flow_skill(project, "inner", flow, "outputs: {version: string}\n")
    code = "import skillpin\nasync def main(ctx: skillpin.Context): return await ctx.call('demo/inner@1.0.0', {})"
    project.skill("caller", "requires: demo/inner@1.0.0\noutputs: {version: string}\n", code)
    path = project.flow(f"steps:\n  b: {{uses: demo/{outer}@1.0.0, for_each: [1]}}\n")
    assert project.run(path).steps["b"]["outputs"] == [{"version": "1.1.0"}]
    project.write("1.1.0 is down", "")
    assert project.run(path).status == "failed"
    assert project.run(path).steps["b"]["outputs"] == [{"version": "1.0.0"}]


def test_a_trial_takes_the_stable_pin(project):
    path = project.flow("steps:\n" + step())
    with skillpin.Project(project.root) as opened:
        assert asyncio.run(opened.trial(path)).steps["a"]["uses"] == OLD


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize(
    "more",
    ["", "on_failure: continue", f"fallback: {{uses: {OLD}}}", "for_each: [1, 2, 3], min_success: 0"],
)
def test_a_canary_halts_after_failing_in_so_many_runs(project, more, caplog):
    project.write("1.1.0 is down", "")
    path = project.flow("steps:\n" + step(more))
    runs = [project.run(path) for _ in range(3)]
    assert [run.steps["a"]["uses"] for run in runs] == [NEW, NEW, OLD]
    assert [warning["code"] for warning in runs[2].warnings] == ["canary-halted"]
    assert f"has halted, since it failed in run {runs[1].id}" in caplog.text


def test_the_command_says_once_that_a_canary_has_halted(project):
    project.write("1.1.0 is down", "")
    path = project.flow("steps:\n" + step(halt=1))
    project.run(path)
    assert project("run", path).err.count("has halted") == 1


def test_a_run_counts_once_and_even_if_a_resume_succeeds(project):
    down = project.write("1.1.0 is down", "")
    run = project.run(project.flow("steps:\n" + step()))
    assert project.do("resume", run.id).status == "failed"
    down.unlink()
    assert project.do("resume", run.id).status == "succeeded"
    assert failures(project) == [1]


def test_a_rejected_approval_is_not_the_canarys_failure(project):
    run = project.run(project.flow("steps:\n" + step("approve: Sure")))
    assert project.do("answer", run.id, False).error["code"] == "rejected"
    assert failures(project) == [0]


def test_a_failure_that_a_retry_mends_does_not_count(project):
    code = "import skillpin\ndef main(ctx: skillpin.Context, n=0): return {'version': str(1 / (ctx.attempt - 1))}"
    release(project, "1.1.0", code=code)
    assert project.run(project.flow("steps:\n" + step("retry: {attempts: 2, backoff: 1ms}"))).status == "succeeded"
    assert failures(project) == [0]


@pytest.mark.parametrize(("contract", "count"), [(CONTRACT, 0), (CONTRACT.replace("0}}", "0, maximum: 9}}"), 1)])
def test_a_refused_input_counts_only_if_the_canary_takes_less(project, contract, count):
    release(project, "1.1.0", contract)
    path = project.flow("inputs: {n: {}}\nsteps:\n" + step("with: {n: '${{ inputs.n }}'}"))
    assert project.run(path, n=10 if count else "ten").error["code"] == "bad-input"
    assert failures(project) == [count]


def test_failures_count_for_one_flow_step_and_digest(project):
    project.write("1.1.0 is down", "")
    project.run(project.flow("steps:\n" + step() + step("if: false").replace("a:", "b:", 1)))
    assert failures(project) == [1, 0]
    assert failures(project, project.flow("steps:\n" + step(), "other")) == [0]
    release(project, "1.1.0", code=CODE.format(version="mended"))
    assert failures(project) == [0, 0]


def test_a_halt_outlasts_gc_and_ends_when_halt_is_raised(project):
    project.write("skillpin.yaml", "retention: 0s\n")
    project.write("1.1.0 is down", "")
    path = project.flow("steps:\n" + step(halt=1))
    project.run(path)
    with skillpin.Project(project.root) as opened:
        assert opened.gc().data["runs"] == 1
    assert project.run(path).steps["a"]["uses"] == OLD
    assert project.run(project.flow("steps:\n" + step(halt=2))).steps["a"]["uses"] == NEW


def test_detached_runs_are_counted_from_the_engine(project):
    project.write("skillpin.yaml", "engine: {memory: {}}\n")
    project.write("1.1.0 is down", "")
    path = project.flow("steps:\n" + step("on_failure: continue"))
    with skillpin.Project(project.root) as opened:
        for _ in range(2):
            ended(opened.run(path, detach=True))
        while not all(at for _, at in asyncio.run(opened.engine.recent(2))):
            time.sleep(0.005)
        assert ended(opened.run(path)).steps["a"]["uses"] == OLD


def test_the_inputs_and_the_readers_must_fit_both_pins(project):
    release(project, "1.1.0", "inputs: {m: integer}\noutputs: {total: integer}", "def main(m): return {'total': m}")
    project.flow("steps:\n" + step("with: {n: 1}") + "outputs: {v: '${{ steps.a.outputs.version }}'}\n")
    faults = project.faults()
    assert sorted(code for code, _ in faults) == ["missing-input", "unknown-input", "unknown-output"]
    assert all(message.startswith(f"with the canary {NEW}, ") for _, message in faults)


def test_an_output_that_only_the_canary_may_omit_is_passed_on_as_optional(project):
    release(project, "1.1.0", "outputs: {version: {type: string, optional: true}}", "def main(): return {}")
    project.skill(
        "show", "inputs: {text: {default: none}}\noutputs: {text: {}}", "def main(text='none'): return {'text': text}"
    )
    reader = "  b: {uses: demo/show@1.0.0, with: {text: '${{ steps.a.outputs.version }}'}}\n"
    assert project.run(project.flow("steps:\n" + step() + reader)).steps["b"]["outputs"] == {"text": "none"}


@pytest.mark.parametrize(
    "written", ["10%", "10 %", "10\u00a0%", "10\uff05", "10,0%", "10 Percent", 0.1, ".1", "1/10", "1 in 10"]
)
def test_a_share_is_read_as_people_write_it(project, written):
    path = project.flow("steps:\n" + step(share=json.dumps(written)))
    with skillpin.Project(project.root) as opened:
        assert opened.flow(path).graph()["a"]["canary"] == {"uses": NEW, "share": 0.1, "halt": 2}


@pytest.mark.parametrize(
    ("written", "hint"),
    [
        ("10", "Write 10%."),
        ("1", "1% or 100%"),
        ("150%", "0% to 100%"),
        ("-5%", "0% to"),
        ("1/0", "0% to"),
        ("[]", "10%"),
    ],
)
def test_a_bad_share_is_refused_with_the_remedy(project, written, hint):
    project.flow("steps:\n" + step(share=written))
    (fault,) = project.check()
    assert fault.line == 2
    assert hint in fault.hint


@pytest.mark.parametrize(
    ("canary", "code"),
    [
        (f"{{uses: {OLD}, share: 5%}}", "bad-value"),
        ("{uses: demo/price@9.0.0, share: 5%}", "unknown-version"),
        (f"{{uses: {NEW}}}", "missing-key"),
        (f"{{uses: {NEW}, share: 5%, halt: 0}}", "bad-value"),
        (NEW, "bad-value"),
    ],
)
def test_a_bad_canary_is_one_fault(project, canary, code):
    project.flow(f"steps:\n  a: {{uses: {OLD}, canary: {canary}}}\n")
    assert [found for found, _ in project.faults()] == [code]


@pytest.mark.parametrize(("latest", "arm"), [(True, OLD), (False, NEW)])
def test_a_rerun_warns_of_a_halted_canary_and_on_todays_code_takes_the_stable_pin(project, latest, arm):
    path = project.flow("steps:\n" + step(halt=1))
    project.write("1.1.0 is down", "")
    assert project.do("run", path, id="r").status == "failed"
    again = project.do("rerun", "r", latest=latest)
    assert again.steps["a"]["uses"] == arm
    assert [warning["code"] for warning in again.warnings] == ["canary-halted", "writes-again"]
