"""`plan`, against a scripted model."""

import os
import pty
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skillpin
from kit import add_flow_skill, add_work, finish, wait_for, work
from scripted import ending, http_error
from skillpin_plugins.planner.drafting import Planner
from skillpin_plugins.planner.failure import read_failure
from skillpin_plugins.planner.model import PlanningModel
from skillpin_plugins.planner.writing import comments, flow_text


def outline(**more):
    empty = {"target": "", "constraints": [], "done_when": "", "assumptions": [], "questions": []}
    return {"goal": "Greet.", "stages": ["greet"], **empty, **more}


def say(text="Hello", **more):
    return {"uses": "std/template@1.0.0", "with": {"template": text}, **more}


def job(name, **inputs):
    return {"uses": "demo/work@1.0.0", "with": {"name": name, **inputs}}


def draft(steps=None, assumptions=(), **more):
    return {"flow": {"name": "greet", "steps": steps or {"say": say()}, **more}, "assumptions": list(assumptions)}


def planned(project, request="greet", answers=(), inputs=None):
    """The draft or the refusal, and the questions that were asked."""
    asked, answers = [], iter(answers)

    def ask(question):
        asked.append(question)
        return next(answers, "")

    with skillpin.Project(project.root) as opened:
        planner = Planner(opened, PlanningModel(opened.settings, "default"), ask=ask, report=print)
        try:
            return planner.plan(request, failure=None, inputs=inputs or {}, rename=str), asked
        except skillpin.CheckError as error:
            return error.faults[0], asked


def flows(project):
    return sorted(path.name for path in project.root.glob("flows/*"))


def test_a_request_becomes_a_flow_on_stdout_that_reads_like_a_persons(project, model):
    model.replies += [
        outline(questions=["Whom?", "How?"]),
        outline(target="Ada", constraints=["Short."], done_when="It is said.", assumptions=["Once."]),
        draft(
            {"say": {"with": {"template": "Hello,\nAda"}, "uses": "std/template@1.0.0"}},
            ["In English."],
            outputs={"text": "${{ steps.say.outputs.text }}"},
            name="Greet Ada!",
        ),
    ]
    done = project("plan", "say hello", stdin="\ufeffAda\r\n")
    assert done.out == (
        "# Request: say hello\n# Goal: Greet.\n# Target: Ada\n# Constraint: Short.\n# Done when: It is said.\n"
        "# Not answered: How?\n# Assumed: Once.\n# Assumed: In English.\n"
        "name: greet-ada\nsteps:\n  say:\n    uses: std/template@1.0.0\n    with:\n      template: |-\n"
        "        Hello,\n        Ada\noutputs:\n  text: ${{ steps.say.outputs.text }}\n"
    )
    assert (done.code, flows(project)) == (0, [])
    assert "Planning has used 330 tokens (300 in, 30 out)." in done.err
    assert "Asked: Whom? Answer: Ada\n" in model.said()
    assert project.run(project.flow(done.out)).outputs == {"text": "Hello,\nAda"}


def test_out_is_saved_like_a_new_flow_and_replaces_a_file_only_by_force(project, model):
    project.write("skillpin.yaml", model.settings("price: {input: 1000, output: 0}").replace("default", "big"))
    project.flow("mine", "hi")
    command = ("plan", "greet", "--out", "flows/hi.yaml", "--model", "big", "--json")
    refused = project(*command)
    assert (refused.code, refused.codes, model.requests, project.read("flows/hi.yaml")) == (2, ["exists"], [], "mine")
    model.replies += [outline(assumptions=["Once."]), draft()]
    done = project(*command, "--force").json
    text = done.pop("text")
    assert project.read("flows/hi.yaml") == f"# yaml-language-server: $schema=../.schemas/skillpin-flow.json\n{text}"
    assert "\nname: hi\n" in text
    assert done == {
        "file": "flows/hi.yaml",
        "assumptions": ["Once."],
        "tokens": {"input": 200, "output": 20},
        "cost": 0.2,
        "run": None,
        "repairs": [],
        "faults": [],
    }


def test_a_file_that_appears_meanwhile_is_kept_and_the_draft_is_shown(project, model):
    model.replies += [outline(), lambda: project.flow("mine", "hi") and draft()]
    done = project("plan", "greet", "--out", "flows/hi.yaml")
    assert (done.code, project.read("flows/hi.yaml")) == (2, "mine")
    assert "uses: std/template@1.0.0" in done.err


@pytest.mark.parametrize(
    ("arguments", "code"),
    [((" ",), "usage"), (("x", "--yes"), "usage"), (("x", "--out", "x.py"), "usage"), (("x",), "no-model")],
)
def test_what_cannot_work_is_refused_at_once(project, arguments, code):
    done = project("plan", *arguments, "--json")
    assert (done.code, done.codes) == (2, [code])


def test_questions_end_after_two_rounds(project, model):
    model.replies += [*(outline(questions=[f"Q{number}?"]) for number in (1, 2, 3)), draft()]
    result, asked = planned(project, answers="abc")
    assert asked == ["Q1?", "Q2?"]
    assert "# Not answered: Q3?\n" in result.text


def test_with_no_answer_it_goes_on_and_states_its_assumptions(project, model):
    model.replies += [outline(questions=["Whom?"]), draft(assumptions=["Everyone."])]
    assert "# Not answered: Whom?\n# Assumed: Everyone.\n" in planned(project)[0].text
    assert '"questions":["Whom?"]' in model.said()


def test_a_cycle_and_an_invented_skill_go_back_with_their_place(project, model):
    model.replies += [
        outline(),
        draft({"a": say(needs=["b"]), "b": say(needs=["a"])}),
        draft({"a": say(), "b": {"uses": "std/templates@1.0.0"}}),
        draft(),
    ]
    assert planned(project)[0].faults == []
    assert re.search(r"- In steps\.\w.*a -> b -> a", model.said(2))
    assert re.search(r'- In steps.b, at `uses: std/templates@1.0.0`: .*Did you mean "template"', model.said(3))


def test_a_draft_that_fails_check_is_shown_and_never_saved_or_run(project, model):
    seen = []

    def wrong():
        seen.extend(project.root.rglob("*.yaml"))
        return draft({"a": {"uses": "no/such@1.0.0", "description": "\x1b[2J"}}, ["\x1b[2J"])

    model.replies += [outline(questions=["\x1b[2J?"]), *[wrong] * 5]
    done = project("plan", "greet", "--run", "--yes")
    assert (done.code, done.out, flows(project), len(model.requests)) == (2, "", [], 5)
    assert {path.name for path in seen if ".skillpin" not in path.parts} == {"skillpin.yaml"}
    assert re.search(r"The last draft:.*no/such.*\ndraft:8:11: error\[unknown-pack].*bad-draft", done.err, re.DOTALL)
    assert "\x1b" not in done.err


def test_planning_outlasts_an_outage_and_tells_of_a_refusal(project, model):
    model.replies += [http_error(503, "Busy."), ending("stop", None, refusal="Not that.")]
    done = project("plan", "greet", "--json")
    assert done.codes == ["model-error"]
    assert "refused: Not that." in done.json["faults"][0]["message"]
    assert len(model.requests) == 2


def test_when_the_model_fails_the_draft_so_far_is_kept(project, model):
    model.replies += [outline(), draft({"a": {"uses": "no/such@1.0.0"}}), 401]
    done = project("plan", "greet", "--json")
    assert (done.code, done.codes, done.json["file"]) == (1, ["unknown-pack", "model-error"], None)
    assert "no/such@1.0.0" in done.json["text"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("Sure!", "is not a JSON object"),
        ({}, 'does not fit the schema (the top: "flow" is a required property)'),
        (draft(on={"event": "x"}), "'on' was unexpected"),
        (draft(outputs={"x": float("nan")}), "holds a value that a flow file cannot"),
        (draft(description="\ud800"), "holds a value that a flow file cannot"),
        ('{"flow":' * 400 + "1" + "}" * 400, "holds a value that a flow file cannot"),
        (("message", {"content": "{", "finish": "length"}), "was cut off"),
    ],
    ids=range(7),
)
def test_a_reply_that_does_not_fit_goes_back_twice(project, model, reply, cause):
    model.replies += [outline(), *[reply] * 4]
    fault = planned(project)[0]
    assert (fault.code, len(model.requests)) == ("bad-reply", 4)
    assert cause in fault.message
    assert cause in model.said()


def test_the_model_may_say_that_no_skill_does_it(project, model):
    model.replies += [outline(), {"flow": None, "missing": "Nothing sends mail."}]
    assert planned(project)[0].message == "the model finds no skills for this: Nothing sends mail."


def test_the_flow_must_take_the_given_inputs_whose_values_stay_here(project, model):
    model.replies += [outline(), draft(), draft(inputs={"who": "string[]"})]
    assert planned(project, inputs={"who": ["Lovelace"]})[0].faults == []
    assert "will be given: who (a list)" in model.said(0)
    assert 'the flow is given the input "who"' in model.said()
    assert "Lovelace" not in str(model.requests)


def offered(model, number=-1):
    return set(re.findall(r"^(demo/\S+):", model.said(number), re.MULTILINE))


def test_the_model_sees_the_newest_stable_version_of_each_usable_skill(project, model):
    code = "def main(): pass"
    for version in ("1.9.0", "1.10.0", "2.0.0-rc.1"):
        project.skill("a", "when: Always.", code, version=version, folder=version.replace(".", "_"))
    for name, contract in {"old": "deprecated: No.", "off": "", "broken": "inputs: {x: strin}"}.items():
        project.skill(name, contract, code)
    project.write("skillpin.yaml", model.settings() + "disable: [demo/off]")
    model.replies += [outline(), draft()]
    planned(project)
    assert offered(model) == {"demo/a@1.10.0"}
    assert "demo/a@1.10.0: When: Always.\n  takes nothing\n" in model.said()


def test_of_a_large_catalogue_it_sees_what_each_stage_and_each_fault_is_about(project, model):
    about = {"mail": "Send a letter.", "sums": "Add up invoices.", "plot": "Draw a chart."}
    for name, description in {**about, **{f"s{n}": "Filler." for n in range(30)}}.items():
        project.skill(name, f"description: {description}", "def main(): pass")
    model.replies += [outline(stages=["add invoice", "sending"]), draft({"a": {"uses": "x/chart@1.0.0"}}), draft()]
    planned(project, "invoices, please")
    assert offered(model, 0) == {"demo/sums"}
    assert offered(model, 1) == {"demo/sums@1.0.0", "demo/mail@1.0.0"}
    assert offered(model, 2) == {"demo/sums@1.0.0", "demo/mail@1.0.0", "demo/plot@1.0.0"}


@given(st.text() | st.text("a :#-\n\r\x85\u2028\x00\ufeff") | st.sampled_from(["1e3", "0o7", "null", "x " * 200]))
def test_any_text_stays_a_comment_and_a_value(text):
    flow = {"name": "it", "steps": {"a": {"uses": "a/b@1.0.0", "with": {"x": text}}}}
    assert skillpin.load_yaml((comments([("Goal", text)]) + flow_text(flow)).encode(), "it") == flow


ASKING = draft(
    {"a": job("${{ inputs.who }}", fails="${{ inputs.n }}")},
    inputs={"who": "string", "n": "integer"},
    outputs={"name": "${{ steps.a.outputs.name }}"},
)


@pytest.mark.parametrize(
    ("arguments", "stdin", "code"),
    [
        (("-i", "who=7"), "0\nY\n", None),
        (("-i", "who=7", "--inputs", "-", "--yes"), "n: 0", None),
        (("-i", "who=7", "-i", "n=0"), "", "not-confirmed"),
        (("-i", "who=7"), "", "missing-input"),
    ],
)
def test_it_runs_only_with_its_inputs_and_a_yes(project, model, arguments, stdin, code):
    add_work(project)
    project.flow("mine", "greet")
    model.replies += [outline(), ASKING]
    done = project("plan", "greet", "--run", *arguments, stdin=stdin)
    assert (done.code, done.out, project.lines()) == ((2, "", []) if code else (0, "7\n", ["7"]))
    assert re.findall(r"error\[(.*?)]", done.err) == ([code] if code else [])
    assert "uses: demo/work@1.0.0" in done.err.partition("Run it?")[0]
    assert (project.read("flows/greet.yaml"), flows(project)) == ("mine", ["greet-2.yaml", "greet.yaml"])


def test_a_repair_starts_from_the_flow_that_ran_and_can_be_resumed(project, model):
    add_work(project)
    run = project.run(project.flow(f"steps:\n{work('a')}{work('b', 'needs: a', fails=9)}"))
    project.flow("edited since")
    model.replies += [outline(), draft({"a": job("a"), "b": {**job("b"), "needs": "a"}})]
    done = project("plan", "--from", run.id, "--out", "flows/main.yaml", "--force")
    assert (done.code, done.out) == (0, "saved flows/main.yaml\n")
    for fact in (work("b", "needs: a", fails=9), '"path":"b"', 'Its inputs: {"name":"b","fails":9', "b is down"):
        assert fact in model.said()
    assert "\n-      fails: 9\n" in done.err
    assert f"warning[runs-again] a new run would do again what run {run.id} finished in: a\n" in done.err
    assert (project.do("resume", run.id, latest=True).status, project.lines()) == ("succeeded", ["a", "b", "b"])


def test_a_failure_deep_in_a_loop_is_told_briefly(project):
    add_work(project)
    loop = "steps: {each: {uses: demo/work@1.0.0, for_each: [0, 9], with: {name: '${{ inputs.text }}', fails: '${{ item }}'}}}"
    add_flow_skill(project, "inner", loop, "inputs: {text: string}")
    run = project.run("demo/inner", text="x" * 100_000)
    with skillpin.Project(project.root) as opened:
        failure = read_failure(opened, run.id)
    assert len(failure.prompt) < 10_000
    assert re.search(r'uses demo/inner@1.0.0.*\nIts inputs: [^\n]*"fails":9.*is down', failure.prompt, re.DOTALL)
    assert [fault.code for fault in failure.warnings()] == ["runs-again"]


def test_the_repair_of_a_flow_that_events_start_says_that_it_has_no_trigger(project, model):
    add_work(project)
    run = project.run(project.flow(f"on: {{event: paid}}\nsteps:\n{work('a', fails=1)}"))
    model.replies += [outline(), draft({"a": job("a")})]
    done = project("plan", "--from", run.id, "--json")
    assert (done.code, done.codes, "paid" in done.json["text"]) == (0, ["no-trigger"], False)


@pytest.mark.parametrize(("fails", "code"), [(0, "not-failed"), (1, "limit")])
def test_only_a_failed_run_of_a_flow_that_fits_is_repaired(project, fails, code):
    add_work(project)
    run = project.run(project.flow(f"steps:\n{work('a', fails=fails)}#{'x' * 40_000}"))
    with skillpin.Project(project.root) as opened, pytest.raises(skillpin.CheckError, match=code):
        read_failure(opened, run.id)


@pytest.mark.parametrize(("stdin", "runs"), [("y\n", 1), ("y\n" * 99, 4)], ids=["once", "for ever"])
def test_yes_does_not_cover_a_repair_and_the_offers_end(project, model, stdin, runs):
    add_work(project)
    model.replies += [outline(), draft({"a": job("a", fails=9)})] * 9
    done = project("plan", "greet", "--run", "--yes", "--json", stdin=stdin)
    assert (done.code, done.json["run"]["status"], len(project.lines())) == (1, "failed", runs)


def test_on_a_terminal_a_failed_run_is_repaired_and_run_again_with_its_inputs(project, model):
    add_work(project)
    first = {**job("${{ inputs.who }}"), "approve": "Sure?"}
    model.replies += [
        outline(questions=["Formal?"]),
        outline(),
        draft({"a": first, "b": {**job("\x1b[2J", fails=9), "needs": "a"}}, inputs={"who": "string"}),
        outline(),
        draft({"a": first}, inputs={"who": "string"}),
    ]
    ours, theirs = pty.openpty()
    process = project.start("plan", "greet", "--run", stdin=theirs, stderr=theirs, env={"TERM": "xterm"})
    os.set_blocking(ours, False)
    screen, at = bytearray(), 0

    def find(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return screen.find(text, at) + 1

    go = [(b"Run it?", b"y\n"), (b"answer: yes or no", b"y\n")]
    try:
        for prompt, typed in [(b"Formal?", b"no\n"), (b"Input who", b"Ada\n"), *go, (b"a repair?", b"y\n"), *go]:
            at = wait_for(lambda prompt=prompt: find(prompt), 90)
            os.write(ours, typed)
        wait_for(lambda: find(b"succeeded."))
        assert finish(process).code == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert project.lines() == ["Ada", "\x1b[2J", "Ada"]
    assert b"\x1b[2J" not in screen
    assert flows(project) == ["greet-2.yaml", "greet.yaml"]
