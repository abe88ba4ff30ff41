"""`approve` in a skill holds on every way by which the skill can be called."""

import asyncio

import pytest

import skillpin
from kit import add_flow_skill, add_work, work

PAY = """
inputs: {name: string, cents: {type: integer, default: 5}, fails: {default: 0}}
outputs: {name: string, ok: boolean}
approve: Pay ${{ inputs.name }}?
"""
CODE = """
import skillpin
def main(ctx: skillpin.Context, name, cents=5, fails=0):
    print("pay", name, file=open("log", "a"), flush=True)
    if ctx.attempt <= fails:
        raise skillpin.SkillError("down")
    return {"name": name, "ok": True}
"""
CALLS = "import skillpin\nasync def main(ctx: skillpin.Context):\n    await ctx.call('demo/pay', {'name': 'Ann'})"
USES = "import skillpin\npay = skillpin.use('demo/pay@1.0.0')\nasync def main():\n    await pay(name='Ann')"
CALL = "uses: demo/pay@1.0.0, with: {name: Ann}"
WAYS = {
    "step": f"{{{CALL}}}",
    "item": f"{{{CALL}, for_each: [1]}}",
    "nested": "{uses: demo/nested@1.0.0}",
    "call": "{uses: demo/calls@1.0.0}",
    "use": "{uses: demo/uses@1.0.0}",
    "isolated": "{uses: demo/isolated@1.0.0}",
    "fallback": "{uses: demo/broken@1.0.0, with: {name: Ann}, fallback: {uses: demo/pay@1.0.0}}",
    "check": f"{{uses: demo/idle@1.0.0, checks: [{{{CALL}}}]}}",
    "canary": "{uses: demo/pay@0.9.0, with: {name: Ann}, canary: {uses: demo/pay@1.0.0, share: 100%}}",
}
ANN = {"name": "Ann", "cents": 5, "fails": 0}


@pytest.fixture(autouse=True)
def pay(project):
    project.skill("pay", PAY, CODE)


def add_unguarded(project, version):
    project.skill("pay", PAY.partition("approve")[0], CODE, version=version, folder="unguarded")


def add_callers(project):
    add_unguarded(project, "0.9.0")
    add_flow_skill(project, "nested", f"steps: {{inner: {{{CALL}}}}}")
    project.skill("calls", "requires: [demo/pay@1.0.0]", CALLS)
    project.skill("isolated", "requires: [demo/pay@1.0.0]\nisolation: process", CALLS)
    project.skill("uses", "", USES)
    project.skill("broken", "inputs: {name: string}", "def main(name): raise OSError")
    project.skill("idle", "", "def main(): pass")


def asked(run):
    return [(question["question"], question["inputs"]) for question in run.questions]


def replay(target, **options):
    with skillpin.Project() as opened:
        return asyncio.run(opened.replay(target, **options)).data


@pytest.mark.parametrize("settings", ["{}", "engine: {memory: {}}"], ids=["local", "engine"])
@pytest.mark.parametrize("way", WAYS)
def test_it_runs_after_a_yes_and_never_after_a_no(project, way, settings):
    project.write("skillpin.yaml", settings)
    add_callers(project)
    flow = project.flow(f"steps: {{it: {WAYS[way]}}}")
    with skillpin.Project() as opened:
        paused = asyncio.run(opened.run(flow))
        assert asked(paused) == [("Pay Ann?", ANN)]
        with pytest.raises(skillpin.RunError, match=r"it was not approved: Pay Ann\?"):
            asyncio.run(opened.answer(paused.id, False))
        assert asked(asyncio.run(opened.resume(paused.id))) == [("Pay Ann?", ANN)]
        assert project.lines() == []
        assert asyncio.run(opened.answer(paused.id, True)).status == "succeeded"
    assert project.lines() == ["pay Ann"]


def test_a_decorated_skill_that_is_run_alone_asks_and_show_says_so(project):
    code = "@skillpin.skill(approve='Send ${{ inputs.to }}?')\ndef send(to: str) -> str:\n    return to"
    project.write("skill_packs/mail.py", f"import skillpin\n{code}")
    paused = project.run("mail/send", to="Bo")
    assert asked(paused) == [("Send Bo?", {"to": "Bo"})]
    assert project.do("answer", paused.id, True).outputs == {"result": "Bo"}
    assert project("show", "mail/send", "--json").json["approve"] == "Send ${{ inputs.to }}?"


def test_it_is_not_asked_again_on_a_retry_of_the_step_or_of_its_flow_or_on_a_resume(project):
    inner = "{uses: demo/pay@1.0.0, with: {name: Ann, fails: 4}, retry: {attempts: 2, backoff: 0s}}"
    add_flow_skill(project, "nested", f"steps: {{inner: {inner}}}", "retry: {attempts: 2, backoff: 0s}")
    run = project.do("answer", project.run("demo/nested").id, True)
    assert run.status == "failed"
    run = project.do("resume", run.id)
    assert run.status == "succeeded"
    assert len(run.answers) == 1
    assert len(project.lines()) == 5


def test_each_item_and_each_round_has_an_approval_of_its_own(project):
    loop = "{uses: demo/pay@1.0.0, for_each: [Ann, Ann, Bo], with: {name: '${{ item }}'}, approve: All?}"
    run = project.run(project.flow(f"steps: {{it: {loop}}}"))
    assert [question for question, _ in asked(run)] == ["All?"]
    run = project.do("answer", run.id, True)
    assert [question for question, _ in asked(run)] == ["Pay Ann?", "Pay Ann?", "Pay Bo?"]
    project.do("answer", run.id, True, question=run.questions[0]["id"])
    assert project.lines() == ["pay Ann"]

    flow = project.flow(f"steps: {{it: {{{CALL}, repeat: {{until: not outputs.ok, max: 2}}}}}}", "rounds")
    run = project.do("answer", project.run(flow).id, True)
    assert asked(run) == [("Pay Ann?", ANN)]
    assert project.do("answer", run.id, False).error["code"] == "rejected"
    assert project.lines() == ["pay Ann"] * 2
    assert replay(flow)["same"] == 1


def test_one_yes_does_for_the_step_and_its_skill_and_both_questions_are_shown(project):
    run = project.run(project.flow(f"steps: {{it: {{{CALL}, approve: Sure?}}}}"))
    assert asked(run) == [("Sure?\nPay Ann?", ANN)]
    assert project.do("answer", run.id, True).status == "succeeded"


def test_a_yes_does_not_cover_other_inputs(project):
    flow = "steps: {it: {uses: demo/pay@1.0.0, with: {name: Ann, fails: 1, cents: CENTS}}}"
    run = project.do("answer", project.run(project.flow(flow.replace("CENTS", "5"))).id, True)
    project.flow(flow.replace("CENTS", "500"))
    assert asked(project.do("resume", run.id, latest=True)) == [("Pay Ann?", {**ANN, "fails": 1, "cents": 500})]
    assert project.lines() == ["pay Ann"]


def test_a_yes_does_not_cover_another_skill_in_the_same_step(project):
    project.skill("fine", PAY.replace("Pay", "Fine"), CODE)
    flow = "steps: {it: {uses: demo/SKILL@1.0.0, with: {name: Ann, fails: 1}}}"
    run = project.do("answer", project.run(project.flow(flow.replace("SKILL", "pay"))).id, True)
    project.flow(flow.replace("SKILL", "fine"))
    assert [question for question, _ in asked(project.do("resume", run.id, latest=True))] == ["Fine Ann?"]


def test_a_result_that_is_kept_from_a_rejected_attempt_needs_no_second_yes(project):
    project.skill("pay", PAY + "at_most_once: true", CODE)
    code = CALLS + "\n    return {'attempt': ctx.attempt}"
    contract = "requires: [demo/pay@1.0.0]\noutputs: {attempt: integer}\nchecks: [{that: outputs.attempt > 1}]\n"
    project.skill("calls", contract + "retry: {attempts: 2, backoff: 0s}", code)
    assert project.do("answer", project.run("demo/calls").id, True).outputs == {"attempt": 2}
    assert project.lines() == ["pay Ann"]
    assert replay("demo/calls@1.0.0")["different"] == 0


def test_an_at_most_once_caller_that_runs_again_for_the_answer_is_warned_of(project):
    project.skill("calls", "requires: [demo/pay@1.0.0]\nat_most_once: true", CALLS)
    run = project.do("answer", project.run("demo/calls").id, True)
    assert [warning["code"] for warning in run.warnings] == ["ran-again"]


def test_the_cache_is_read_only_after_a_yes_and_keeps_nothing_that_hides_an_approval(project):
    project.skill("pay", PAY + "effects: reads\ncache: 1h", CODE)
    add_flow_skill(project, "nested", f"steps: {{inner: {{{CALL}}}}}", "cache: 1h")
    for _ in range(2):
        paused = project.run("demo/nested")
        assert asked(paused) == [("Pay Ann?", ANN)]
        assert project.do("answer", paused.id, True).status == "succeeded"
    assert project.lines() == ["pay Ann"]


def test_a_rerun_asks_only_for_a_step_that_runs_again(project):
    add_work(project)
    flow = project.flow(f"steps:\n  it: {{{CALL}}}\n" + work("later", "needs: it"))
    first = project.do("answer", project.run(flow).id, True)
    reused = project.do("rerun", first.id, from_step="later")
    assert reused.status == "succeeded"
    assert [answer["question"] for answer in reused.answers] == ["Pay Ann?"]
    again = project.do("rerun", reused.id, from_step="it")
    assert asked(again) == [("Pay Ann?", ANN)]
    assert again.answers == []
    assert project.lines().count("pay Ann") == 1


@pytest.mark.parametrize("way", ["step", "item", "call", "use"])
def test_a_replay_takes_the_recorded_answer(project, way):
    add_callers(project)
    flow = project.flow(f"steps: {{it: {WAYS[way]}}}")
    for answer in (True, False):
        project.do("answer", project.run(flow).id, answer)
    assert replay(flow)["same"] == 2
    assert project.lines() == ["pay Ann"]


def test_an_example_needs_the_answer(project):
    examples = "examples: [{with: {name: A}, answers: [true]}, {with: {name: B}, answers: {pay: false}, error: rejected}, {with: {name: C}}]"
    project.skill("pay", PAY + examples, CODE)
    out = project("test").out
    assert "2 passed, 1 failed" in out
    assert "asks: Pay C? Add its answer under `answers`." in out


def test_check_finds_an_unknown_name_in_the_question(project):
    project.skill("pay", PAY.replace("inputs.name", "inputs.nam"), CODE)
    (fault,) = project.check()
    assert "nam" in fault.message
    assert fault.line == 6


def test_adding_it_is_a_minor_change_and_dropping_it_a_major_one(project):
    add_unguarded(project, "1.1.0")
    flow = project.flow(f"steps: {{it: {{{CALL}}}}}")
    with skillpin.Project() as opened:
        assert opened.diff("demo/pay@1.0.0", "demo/pay@1.1.0").data["bump"] == "major"
        assert opened.diff("demo/pay@1.1.0", "demo/pay@1.0.0").data["bump"] == "minor"
        opened.lock()
        assert "no longer asks for an approval" in str(opened.upgrade())
    assert "pay@1.0.0" in project.read(flow)
    project.skill("pay", PAY.partition("approve")[0], CODE)
    assert "breaking-change" in [code for code, _ in project.faults()]
