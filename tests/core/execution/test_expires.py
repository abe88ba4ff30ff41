"""Questions and approvals that expire, in this process."""

import asyncio
import sys
import time

import pytest

import skillpin
from flowkit import add_shop, python_flow
from kit import add_work, ended, work
from skillpin.execution import ownership
from timekit import DAY, pass_time, seconds

ASK = "steps: {ask: {uses: std/ask@1.0.0, with: {question: 'Go?', schema: boolean, expires: 2d}, %s}}"


@pytest.fixture(autouse=True)
def skills(project):
    add_shop(project)
    add_work(project)


def expire(project, run):
    pass_time(project, 2 * DAY)
    with skillpin.Project(project.root) as opened:
        return opened.get_run(ended(opened.wake(run.id)).id)


def refusal(project, run, **options):
    with pytest.raises(skillpin.CheckError) as caught:
        project.do("answer", run.id, True, **options)
    return caught.value.faults[0].code


def of_step(project):
    return project.flow("steps:\n" + work("pay", "approve: 'Go?', expires: 2d, retry: 3"))


def of_skill(project):
    add_work(project, "approve: Go?\nexpires: 2d\n", name="guarded")
    return project.flow("steps: {pay: {uses: demo/guarded@1.0.0, approve: 'Go?', expires: 3d}}")


def of_use(project):
    return python_flow(
        project, 'await pay(what="x")', above='pay = use("shop/save@1.0.0", approve="Go?", expires="2d")'
    )


def of_std_ask(project):
    return project.flow(ASK % "")


def of_isolated_function(project):
    code = "import skillpin\nasync def main(ctx: skillpin.Context): await ctx.ask('Go?', 'boolean', expires='2d')"
    project.skill("asker", "isolation: process\n", code)
    return "demo/asker@1.0.0"


@pytest.mark.parametrize("make", [of_step, of_skill, of_use, of_std_ask, of_isolated_function])
def test_unanswered_it_fails_as_expired_and_a_resume_asks_anew(project, make):
    target = make(project)
    started = time.time()
    run = project.run(target)
    deadline = run.questions[0]["expires_at"]
    assert started - 0.001 <= seconds(deadline) - 2 * DAY <= time.time()
    assert run.wakes_at == deadline
    assert project.do("resume", run.id).questions == run.questions

    failed = expire(project, run)
    assert failed.error["code"] == "expired"
    assert failed.questions == failed.answers == []
    assert project.lines() == []

    assert [question["id"] for question in project.do("resume", run.id).questions] == ["q2"]
    assert refusal(project, run, question="q1") == "expired"
    assert project.do("answer", run.id, True).status == "succeeded"


def test_a_late_answer_is_refused_although_no_worker_has_run(project):
    run = project.run(of_step(project))
    assert "expires: " in project("runs", run.id).out
    pass_time(project, 2 * DAY)
    assert refusal(project, run) == "expired"
    assert project.lines() == []


def test_an_answer_in_time_holds_after_the_deadline(project):
    run = project.run(project.flow("steps:\n" + work("pay", "approve: 'Go?', expires: 2d", fails=1)))
    assert project.do("answer", run.id, True).status == "failed"
    pass_time(project, 3 * DAY)
    assert project.do("resume", run.id).status == "succeeded"


@pytest.mark.parametrize("winner", ["answer", "expiry"])
def test_an_answer_that_is_on_its_way_as_the_question_expires_has_one_outcome(project, monkeypatch, winner):
    run = project.run(of_step(project))
    record_answer = ownership.record_answer

    def race(*arguments):
        is_recorded = winner == "answer" and record_answer(*arguments)
        pass_time(project, 2 * DAY)
        project("resume", run.id)
        return is_recorded or record_answer(*arguments)

    monkeypatch.setattr(ownership, "record_answer", race)
    if winner == "answer":
        assert project.do("answer", run.id, True).status == "succeeded"
        assert project.lines() == ["pay"]
    else:
        assert refusal(project, run) == "expired"
        assert project.lines() == []


def test_it_expires_while_another_branch_still_runs(project):
    steps = work("pay", "approve: 'Go?', expires: 50ms, on_failure: continue") + work("slow", gate="done")
    write = "  open: {uses: std/write_text@1.0.0, with: {path: done, text: x}, needs: pay, always: true}\n"
    assert project.run(project.flow("steps:\n" + steps + write)).steps["pay"]["error"]["code"] == "expired"


def test_a_fallback_covers_a_question(project):
    run = expire(project, project.run(project.flow(ASK % "fallback: {outputs: {answer: false}}")))
    assert run.steps["ask"]["status"] == "degraded"
    assert run.steps["ask"]["outputs"] == {"answer": False}


@pytest.mark.parametrize("fallback", ["{outputs: {cents: 1}}", "{uses: shop/flat@1.0.0}"])
def test_a_fallback_covers_an_approval_and_the_skill_does_not_run(project, fallback):
    step = f"{{uses: shop/flaky@1.0.0, with: {{sku: a}}, approve: 'Go?', expires: 2d, fallback: {fallback}}}"
    run = expire(project, project.run(project.flow(f"steps: {{pay: {step}}}")))
    assert run.steps["pay"]["outputs"] == {"cents": 1}
    assert "[expired]" in run.warnings[0]["message"]
    assert project.lines() == []


@pytest.mark.parametrize("more", ["", "for_each: [1, 2], "])
def test_a_fallback_that_may_write_is_no_way_around_an_approval(project, more):
    add_work(project, name="other")
    flow = project.flow(
        "steps:\n" + work("pay", more + "approve: 'Go?', expires: 2d, fallback: {uses: demo/other@1.0.0}")
    )
    assert expire(project, project.run(flow)).error["code"] == "expired"
    assert project.lines() == []


def test_a_function_that_has_caught_an_expiry_sees_it_in_every_later_pass(project):
    body = """
        try:
            await ctx.ask("Go?", expires="2d")
        except SkillError as error:
            await save(what=error.code)
        await save(what="end", needs="up")
    """
    run = expire(project, project.run(python_flow(project, body)))
    assert run.error["code"] == "DOWN"
    project.write("up", "")
    assert project.do("resume", run.id).status == "succeeded"
    assert project.lines() == ["expired", "end"]


def test_an_answer_whose_process_dies_before_it_resumes_the_run_makes_that_due(project, monkeypatch):
    run = project.run(of_step(project))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr("skillpin.resuming.Resumer._resume_original", lambda *_: sys.exit())
        project.do("answer", run.id, True)
    assert project.do("wake", run.id).status == "succeeded"


def test_a_run_that_is_answered_is_no_longer_due(project):
    run = project.run(of_step(project))
    assert project.do("answer", run.id, True).wakes_at is None
    pass_time(project, 2 * DAY)
    with skillpin.Project(project.root) as opened:
        assert asyncio.run(opened.wake(run.id)) is None


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ("expires: 2d", "bad-value"),
        ("approve: x, expires: soon", "bad-duration"),
        ("approve: x, expires: 9999w", "limit"),
    ],
)
def test_a_wrong_expires_is_a_fault(project, keys, code):
    project.flow("steps:\n" + work("pay", keys))
    assert [(fault.code, fault.line) for fault in project.check()] == [(code, 2)]
