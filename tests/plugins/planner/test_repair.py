"""`plan --run --repair N`, against a scripted model. `demo/work` is undeclared, and `demo/look` only reads."""

import pytest

import skillpin
from kit import add_flow_skill, add_work, work
from skillpin_plugins.planner.repairing import RepairRules
from skillpin_plugins.planner.writing import flow_text

EMPTY = {"target": "", "constraints": [], "done_when": "", "assumptions": [], "questions": []}
OUTLINE = {"goal": "Ship.", "stages": ["ship"], **EMPTY}


@pytest.fixture(autouse=True)
def skills(project):
    add_work(project)
    add_work(project, "effects: reads", name="look")


def write(name, fails=0, **more):
    return {"uses": "demo/work@1.0.0", "with": {"name": name, "fails": fails}, **more}


def look(name, fails=0, **more):
    return {**write(name, fails, **more), "uses": "demo/look@1.0.0"}


def plan(project, model, first, *repairs, times=2, **options):
    """Each repair is the steps of one draft, or a list of the drafts that the model gives until one is taken."""
    for drafts in (first, *repairs):
        drafts = drafts if isinstance(drafts, list) else [drafts]
        model.replies += [OUTLINE, *({"flow": {"name": "ship", "steps": steps}} for steps in drafts)]
    return project("plan", "ship", "--run", "--yes", "--repair", times, "--json", **options)


PAY = write("pay")
FIRST = {"pay": PAY, "find": look("old", 9, needs="pay"), "ship": write("ship", needs="find")}
MENDED = {**FIRST, "find": look("new", needs="pay")}


def test_the_same_run_goes_on_and_a_renamed_step_goes_back_to_the_model(project, model):
    renamed = {"charge": PAY, "find": look("new", needs="charge"), "ship": FIRST["ship"]}
    done = plan(project, model, FIRST, [renamed, MENDED])
    assert (done.code, done.json["run"]["status"]) == (0, "succeeded")
    assert project.lines() == ["pay", "old", "new", "ship"]
    assert 'step "pay" has ended, and the repair drops, renames or changes it' in model.said()
    (repair,) = done.json["repairs"]
    assert (repair["error"]["step"], repair["needs_yes"]) == ("find", [])
    assert "+      name: new" in repair["diff"]
    assert [path.name for path in project.root.glob("flows/*")] == ["ship.yaml"]
    assert "name: new" in project.read(done.json["file"])


def test_a_model_that_insists_on_the_new_name_runs_nothing(project, model):
    done = plan(project, model, FIRST, [{"charge": PAY}] * 4)
    assert (done.code, done.codes[-2:], done.json["file"]) == (1, ["unsafe-repair", "bad-draft"], None)
    assert project.lines() == ["pay", "old"]
    assert "charge" not in project.read("flows/ship.yaml")


def test_the_repairs_end_after_n_and_ask_nothing(project, model):
    model.replies += [OUTLINE, {"flow": {"name": "ship", "steps": FIRST}}]
    model.replies += [{**OUTLINE, "questions": ["Where?"]}, {"flow": {"name": "ship", "steps": FIRST}}] * 3
    done = plan(project, model, FIRST, stdin="There\n" * 9)
    assert (done.code, len(done.json["repairs"])) == (1, 2)
    assert project.lines() == ["pay", "old", "old", "old"]
    assert "There" not in str(model.requests)


def test_a_new_write_waits_for_a_yes_that_no_flag_or_pipe_gives(project, model):
    done = plan(project, model, FIRST, {**MENDED, "mail": write("mail", needs="ship")}, stdin="y\n" * 9)
    run = done.json["run"]
    assert (done.code, done.json["repairs"][0]["needs_yes"]) == (3, ["mail"])
    assert project.lines() == ["pay", "old", "new", "ship"]
    assert "may write, and is new. That skill has already run in: pay." in run["questions"][0]["question"]
    assert project.do("answer", run["id"], True).status == "succeeded"
    assert project.lines() == ["pay", "old", "new", "ship", "mail"]


def test_a_write_that_the_repair_leaves_out_is_named(project, model):
    done = plan(project, model, FIRST, {"pay": PAY})
    assert (done.code, done.codes, project.lines()) == (0, ["write-dropped"], ["pay", "old"])
    assert 'leaves out step "ship"' in done.json["faults"][0]["message"]


def test_a_loop_keeps_its_finished_items(project, model):
    each = write("${{ index }}", "${{ item }}", for_each=[0, 1], concurrency=1)
    run = plan(project, model, {"each": each}, [{"all": each}, {"each": each}]).json["run"]
    assert "has done a part of its writing" in model.said()
    assert project.lines() == ["0", "1"]
    assert project.do("answer", run["id"], True).status == "succeeded"
    assert project.lines() == ["0", "1", "1"]


def test_an_edit_of_the_flow_is_not_written_over(project, model):
    def edit_and_answer():
        project.flow("steps:\n" + work("mine"), "ship")
        return {"flow": {"name": "ship", "steps": MENDED}}

    model.replies += [OUTLINE, {"flow": {"name": "ship", "steps": FIRST}}, OUTLINE, edit_and_answer]
    done = plan(project, model, FIRST)
    assert (done.code, done.codes, project.lines()) == (1, ["exists"], ["pay", "old"])
    assert "mine" in project.read("flows/ship.yaml")


def test_no_repair_goes_around_a_refusal(project, model):
    project.skill("ask", "effects: none", "import skillpin\ndef main(): raise skillpin.SkillError('No.', 'rejected')")
    done = plan(project, model, {"a": {"uses": "demo/ask@1.0.0"}})
    assert (done.code, len(model.requests)) == (1, 2)
    assert "It is not repaired" in done.err


@pytest.mark.parametrize("arguments", [("x", "--repair", 1), ("--from", "r", "--run", "--repair", 1)])
def test_repair_is_for_the_run_of_a_new_plan(project, arguments):
    assert project("plan", *arguments, "--json").codes == ["usage"]


def failed(project, steps, answer=None, **more):
    """A function that judges a repair of the failed run of these steps. It gives the faults, and what needs a yes."""
    flow = {"name": "main", "steps": steps, **more}
    run = project.run(project.flow(flow_text(flow)))
    if answer is not None:
        run = project.do("answer", run.id, answer)
    assert run.status == "failed"

    def judge(repair, **keys):
        with skillpin.Project(project.root) as opened:
            rules = RepairRules(opened, run, agreed=flow, failed=flow)
            return " ".join(fault.message for fault in rules.apply({**flow, "steps": repair, **keys})), rules.needs_yes

    return judge


def test_whatever_can_write_and_was_not_agreed_to_needs_a_yes(project):
    add_flow_skill(project, "inner", "steps:\n" + work("deep"))
    judge = failed(project, FIRST)
    for step in (
        write("other"),
        look("x", at_most_once=True),
        look("x", fallback={"uses": "demo/work@1.0.0"}),
        look("x", checks=[{"uses": "demo/work@1.0.0"}]),
        {"uses": "demo/inner@1.0.0"},
    ):
        assert judge({**FIRST, "find": step}) == ("", ["find"])
    assert judge({**MENDED, "ship": write("elsewhere", needs="find")}) == ("", ["ship"])
    assert judge({**MENDED, "more": look("more")}) == ("", [])


def test_finished_work_is_neither_changed_nor_copied(project):
    judge = failed(project, FIRST)
    assert "has ended" in judge({**MENDED, "pay": write("pay twice")})[0]
    assert 'step "again" would write again what step "pay" has written' in judge({**MENDED, "again": PAY})[0]


def test_a_write_whose_check_failed_is_not_tried_again_without_a_yes(project):
    pay = write("pay", checks=[{"that": "${{ outputs.attempt > 5 }}"}])
    judge = failed(project, {"pay": pay})
    assert judge({"pay": pay}) == ("", ["pay"])
    assert judge({"pay": {**pay, "on_failure": "continue"}}) == ("", [])
    assert "drops or changes the checks" in judge({"pay": PAY})[0]


def test_an_earlier_yes_does_not_cover_a_second_try(project):
    pay = write("pay", 1, approve="Sure?")
    judge = failed(project, {"pay": pay}, answer=True)
    assert "would run again without a new yes" in judge({"pay": pay})[0]
    assert judge({"pay_again": pay}) == ("", ["pay_again"])
    assert "drops or changes the checks or the question" in judge({"pay_again": write("pay", 1)})[0]


def test_rounds_that_have_written_are_not_begun_anew(project):
    rounds = write("pay", "${{ 9 if previous else 0 }}", repeat={"until": "${{ outputs.attempt > 5 }}", "max": 3})
    judge = failed(project, {"pay": rounds})
    assert "has done a part of its writing" in judge({"again": rounds})[0]
    assert "would run again without a new yes" in judge({"pay": rounds})[0]


def test_work_deep_in_a_failed_item_counts(project):
    add_flow_skill(project, "inner", "steps:\n" + work("a") + work("b", "needs: a", fails=9))
    each = {"uses": "demo/inner@1.0.0", "for_each": [1]}
    assert "has done a part of its writing" in failed(project, {"each": each})({"a": write("a")})[0]


def test_a_half_done_read_is_replaced_only_under_a_new_id(project):
    judge = failed(project, {"each": look("x", "${{ item }}", for_each=[0, 9])})
    other = look("y", for_each=[0, 9])
    assert "would be mixed with the new" in judge({"each": other})[0]
    assert judge({"other": other}) == ("", [])


def test_the_flow_keeps_its_inputs_its_outputs_and_its_questions(project):
    steps = {"a": look("a", 9), "ask": {"uses": "std/ask@1.0.0", "with": {"question": "Go?"}, "needs": "a"}}
    judge = failed(project, steps, outputs={"name": "${{ steps.a.outputs.name }}"})
    assert judge(steps, outputs={})[0] == 'the repair drops the output "name"'
    assert judge(steps, inputs={"x": "string"})[0] == "the repair changes the flow's `inputs`"
    assert 'the question of step "ask"' in judge({**steps, "ask": look("yes")})[0]
