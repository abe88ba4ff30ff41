"""`approver: other`, and the reason of a rejection."""

import asyncio

import pytest

import skillpin
from kit import add_flow_skill, add_work, ended, work

GUARD = "approve: Sure?, approver: other"
USES = """
import skillpin
work = skillpin.use("demo/work@1.0.0", approve="Sure?", approver="other")
async def main():
    await work(name="a")
"""
WAYS = {
    "step": f"{{uses: demo/work@1.0.0, with: {{name: a}}, {GUARD}}}",
    "loop": f"{{uses: demo/work@1.0.0, with: {{name: a}}, for_each: [1], {GUARD}}}",
    "skill": "{uses: demo/guarded@1.0.0, with: {name: a}}",
    "skill below a plain approval": "{uses: demo/guarded@1.0.0, with: {name: a}, approve: Sure?}",
    "nested": "{uses: demo/nested@1.0.0}",
    "use": "{uses: demo/uses@1.0.0}",
}
ANN = {"user": "ann"}


@pytest.fixture(autouse=True)
def skills(project):
    add_work(project)
    add_work(project, GUARD.replace(", ", "\n"), name="guarded")
    add_flow_skill(project, "nested", "steps:\n" + work("a", GUARD))
    project.skill("uses", "", USES)


@pytest.mark.parametrize("settings", ["{}", "engine: {memory: {}}"], ids=["local", "engine"])
@pytest.mark.parametrize("way", WAYS)
def test_only_another_verified_person_can_say_yes_and_a_no_has_its_reason(project, way, settings):
    project.write("skillpin.yaml", settings)
    flow = project.flow(f"steps: {{it: {WAYS[way]}}}")
    with skillpin.Project() as opened:
        run = ended(opened.run(flow, caller=ANN))
        assert run.questions[0]["approver"] == "other"
        for who, why in [
            ({"by": "Ann", "verified": True}, "who started the run"),
            ({"by": "bo"}, "not verified"),
            ({"verified": True}, "not verified"),
        ]:
            with pytest.raises(skillpin.CheckError, match=f"other-approver.*{why}"):
                asyncio.run(opened.answer(run.id, True, **who))

        run = ended(opened.answer(run.id, False, by="ann", reason=" Too much. "))
        assert run.error["code"] == "rejected"
        assert run.error["message"].endswith("Sure?\nReason: Too much.")
        assert run.answers[0]["reason"] == "Too much."
        assert project.lines() == []

        ended(opened.resume(run.id))
        run = ended(opened.answer(run.id, True, by="bo", verified=True))
    assert run.status == "succeeded"
    assert run.answers[1]["by"] == "bo"
    assert project.lines() == ["a"]


def test_nobody_can_approve_a_run_whose_starter_was_not_recorded(project):
    run = project.run("demo/guarded")
    with pytest.raises(skillpin.CheckError, match=r"other-approver.*not recorded"):
        project.do("answer", run.id, True, by="bo", verified=True)
    assert project.do("answer", run.id, False).error["code"] == "rejected"


def test_the_starters_yes_does_not_count_once_the_flow_asks_for_another(project):
    flow = project.flow("steps:\n" + work("a", "approve: Sure?", fails=1))
    run = project.do("answer", project.do("run", flow, caller=ANN).id, True, by="ann", verified=True)
    project.flow("steps:\n" + work("a", GUARD, fails=1))
    assert project.do("resume", run.id, latest=True).questions[0]["approver"] == "other"


def test_an_example_can_answer_it(project):
    with skillpin.Project() as opened:
        assert asyncio.run(opened.trial("demo/guarded", answers=[True])).status == "succeeded"


def test_it_means_nothing_without_approve(project):
    project.flow("steps:\n" + work("a", "approver: other"))
    assert project.faults() == [("bad-value", "`approver` means nothing without `approve`")]


def test_dropping_it_from_a_locked_skill_is_a_breaking_change(project):
    project.flow("steps: {it: {uses: demo/guarded@1.0.0}}")
    with skillpin.Project() as opened:
        opened.lock()
    assert project.faults() == []
    add_work(project, "approve: Sure?", name="guarded")
    ((code, message),) = project.faults()
    assert code == "breaking-change"
    assert "may now approve it" in message


@pytest.mark.parametrize(("answer", "reason"), [(True, "Fine."), (False, "x" * 4001)], ids=["yes", "long"])
def test_a_reason_that_cannot_be_kept_leaves_the_question_open(project, answer, reason):
    run = project.run(project.flow("steps:\n" + work("a", "approve: Sure?")))
    with pytest.raises(skillpin.CheckError, match="bad-answer"):
        project.do("answer", run.id, answer, reason=reason)
    assert project.do("resume", run.id).questions == run.questions


def test_the_command_records_a_reason_without_secrets_and_a_replay_repeats_it(project):
    flow = project.flow("steps:\n" + work("a", "approve: Sure?"))
    run = project.run(flow)
    secret = "a-long-secret-token"
    assert project("answer", run.id, "no", "--reason", f"It has {secret}", env={"SKILLPIN_TOKEN": secret}).code == 1
    shown = project("runs", run.id).out
    assert "answered false, because: It has " in shown
    assert secret not in shown
    with skillpin.Project() as opened:
        assert asyncio.run(opened.replay(flow)).data["same"] == 1
