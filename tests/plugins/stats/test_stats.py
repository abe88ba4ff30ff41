import sqlite3
import time
import tracemalloc

import pytest

import skillpin
from kit import add_flow_skill, add_work, work
from skillpin_plugins.stats.figures import Call, Figures
from skillpin_plugins.stats.report import report

WORK = "demo/work@1.0.0"
RETRY = "retry: {attempts: 3, backoff: 1ms}"


@pytest.fixture(autouse=True)
def _work(project):
    add_work(project)


def stats(project, *arguments):
    with skillpin.Project(project.root) as opened:
        return report(opened, *arguments)


def figures(project, *names):
    document = stats(project)
    return {each["name"]: tuple(each[name] for name in names) for each in document["flows"] + document["skills"]}


def test_items_are_calls_and_loops_and_skipped_steps_are_not(project):
    loop = "  b: {uses: demo/work@1.0.0, for_each: [0, 0, 1, 0], with: {fails: '${{ item }}'}, min_success: 0.5}\n"
    project.run(project.flow("steps:\n" + work("a", "if: false") + loop))
    assert figures(project, "calls", "failure_rate", "errors") == {
        "main": (1, 0, []),
        WORK: (4, 0.25, [{"code": "DOWN", "failures": 1}]),
    }


def test_a_run_of_one_skill_is_no_flow(project):
    project.run(WORK)
    assert figures(project, "calls") == {WORK: (1,)}
    assert stats(project)["total"]["calls"] == 1


def test_retries_fallbacks_and_rounds_are_told_apart(project):
    covered = "fallback: {outputs: {name: x, attempt: 0, key: k, feedback: null}}"
    rounds = "repeat: {until: outputs.attempt == 2}"
    project.run(project.flow("steps:\n" + work("a", RETRY, fails=2) + work("b", covered, fails=9) + work("c", rounds)))
    assert figures(project, "calls", "failures", "retries", "fallbacks") == {"main": (1, 0, 1, 1), WORK: (4, 0, 1, 1)}


def test_a_failure_stays_with_its_version_when_the_step_moves_on(project):
    project.skill("v", "outputs: {}", "def main(): raise ValueError", version="1.9.0", folder="old")
    project.skill("v", "outputs: {}", "def main(): return {}", version="1.10.0", folder="new")
    run = project.run(project.flow("steps:\n  a: {uses: demo/v@1.9.0}"))
    project.flow("steps:\n  a: {uses: demo/v@1.10.0}")
    project.do("resume", run.id, latest=True)
    assert list(figures(project, "calls", "failures", "retries").items())[1:] == [
        ("demo/v@1.9.0", (1, 1, 0)),
        ("demo/v@1.10.0", (1, 0, 0)),
    ]


def test_a_check_is_one_whatever_its_messages_say(project):
    checks = (
        "checks: [{that: outputs.attempt > 5, severity: warn}, {that: outputs.attempt > 2, message: '${{ outputs }}'}]"
    )
    add_flow_skill(project, "inner", "steps:\n" + work("a", f"{RETRY}, {checks}"))
    run = project.run(project.flow("steps:\n  b: {uses: demo/inner@1.0.0}"))
    both = ["outputs.attempt > 5", "outputs.attempt > 2"]
    assert [each["failed_checks"] for each in run.steps["b"]["steps"]["a"]["timeline"]] == [both, both, both[:1]]
    most = [{"check": both[0], "failures": 3}, {"check": both[1], "failures": 2}]
    assert figures(project, "checks") == {"main": (most,), "demo/inner@1.0.0": ([],), WORK: (most,)}


def test_waiting_for_a_person_or_a_resume_is_no_part_of_the_time(project, monkeypatch):
    project.skill("slow", "outputs: {}", "import time\ndef main(): time.sleep(0.05); return {}")
    ask = "  q: {uses: std/ask@1.0.0, with: {question: Why}, needs: [a]}\n"
    steps = "steps:\n  s: {uses: demo/slow@1.0.0}\n" + work("a", "approve: Go, needs: [s]") + ask
    add_flow_skill(project, "inner", steps + work("b", "needs: [q]", fails=1))
    run = project.run(project.flow("steps:\n  c: {uses: demo/inner@1.0.0}"))
    for hours, action in enumerate([("answer", run.id, True), ("answer", run.id, "So"), ("resume", run.id)], 1):
        monkeypatch.setattr("skillpin.execution.executor.LocalClock.now", lambda _, h=hours: time.time() + h * 3600)
        run = project.do(*action)
    found = figures(project, "p95", "questions")
    assert run.status == "succeeded"
    assert max(seconds for seconds, _ in found.values()) < 600
    assert min(found["main"][0], found["demo/inner@1.0.0"][0]) >= 0.049
    assert [questions for _, questions in found.values()] == [2, 2, 0, 1, 1]


def test_the_time_of_a_flow_is_that_which_its_run_shows(project):
    run = project.run(project.flow("steps:\n" + work("a") + work("b", "needs: [a]")))
    assert figures(project, "p50")["main"] == (run.seconds,)


def test_a_refused_approval_is_a_rejection_and_no_call_of_the_skill(project):
    flow = project.flow("steps:\n" + work("a", "approve: Go"))
    for answer in (True, False):
        project.do("answer", project.run(flow).id, answer)
    project.run(flow)
    assert figures(project, "calls", "failures", "questions", "rejections", "rejection_rate") == {
        "main": (2, 1, 3, 1, 0.5),
        WORK: (1, 0, 3, 1, 0.5),
    }


def test_paths_differ_by_branch_and_not_by_the_number_of_items(project):
    loop = "  b: {uses: demo/work@1.0.0, for_each: '${{ inputs.all }}'}\n"
    flow = project.flow("inputs: {all: array}\nsteps:\n" + work("a", "if: inputs.all | length > 2") + loop)
    for size in (1, 2, 3, 4):
        project.run(flow, all=[0] * size)
    assert figures(project, "paths") == {"main": (2,), WORK: (1,)}


def test_tokens_and_cost_roll_up_once_and_turns_are_no_calls(project, model):
    unpriced = f"  local: {{model: scripted, base_url: '{model.url}'}}\n"
    project.write("skillpin.yaml", model.settings("price: {input: 1000, output: 10000}") + unpriced)
    for name, chosen in (("paid", "default"), ("free", "local")):
        contract = f"name: {name}\nversion: 1.0.0\nprompt: p.md\nmodel: {chosen}\noutputs: {{n: integer}}"
        project.write(f"skill_packs/demo/{name}/skill.yaml", contract)
        project.write(f"skill_packs/demo/{name}/p.md", "Count.")
    add_flow_skill(project, "inner", "steps:\n  a: {uses: demo/paid@1.0.0, for_each: [1, 2]}")
    model.script = lambda request: {"n": 1}
    project.run(project.flow("steps:\n  a: {uses: demo/inner@1.0.0}\n  b: {uses: demo/free@1.0.0}"))
    assert figures(project, "calls", "tokens", "cost", "unpriced_tokens") == {
        "main": (1, {"input": 300, "output": 30}, 0.4, 110),
        "demo/free@1.0.0": (1, {"input": 100, "output": 10}, None, 110),
        "demo/inner@1.0.0": (1, {"input": 200, "output": 20}, 0.4, 0),
        "demo/paid@1.0.0": (2, {"input": 200, "output": 20}, 0.4, 0),
    }


def test_buckets_hold_the_runs_that_started_in_them(project):
    for hours in (30, 5, 1, 1):
        run = project.run(project.flow("steps:\n" + work("a")))
        with sqlite3.connect(project.root / ".skillpin/runs.db") as database:
            database.execute("UPDATE runs SET started = started - ? WHERE id = ?", (hours * 3600, run.id))
        database.close()
    document = stats(project, "8h", 4)
    for each in (document["total"], *document["flows"], *document["skills"]):
        assert (each["calls"], [bucket["calls"] for bucket in each["series"]]) == (3, [0, 1, 0, 2])
    assert document["total"]["series"][0]["at"] == document["since"]


def test_percentiles_are_within_a_hundredth_in_memory_that_does_not_grow():
    tally, sizes = Figures(), []
    tracemalloc.start()
    for turn in range(2):
        for number in range(1, 10_001):
            tally.add_call(
                Call(number / 100, f"E{turn}-{number}", was_retried=False, fell_back=False, path=turn * 10_000 + number)
            )
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < sizes[0] * 1.1
    assert [tally.to_json()[name] for name in ("p50", "p95")] == pytest.approx([50, 95], rel=0.01)


@pytest.mark.parametrize(
    ("alerts", "breached"),
    [
        ("{failure_rate: 0.5, p95: 1h}", []),
        ("{failure_rate: 49.9%}", ["failure_rate"]),
        ("{failure_rate: 0, min_calls: 3}", []),
        ("{p95: 0s, retry_rate: 0, x-note: 1}", ["p95"]),
    ],
)
def test_a_breach_is_a_figure_over_its_threshold(project, alerts, breached):
    project.write("skillpin.yaml", f"alerts: {alerts}")
    for fails in (0, 1):
        project.run(WORK, fails=fails)
    assert [each["figure"] for each in stats(project)["breaches"]] == breached


@pytest.mark.parametrize("line", ["failure_rate: 5", "failure_rate: 120%", "p95: soon", "p95: -1", "failure: 0.1"])
def test_a_bad_threshold_is_a_fault_at_its_line(project, line):
    project.write("skillpin.yaml", f"alerts:\n  p50: 1s\n  {line}\n")
    with pytest.raises(skillpin.CheckError) as raised:
        stats(project)
    assert [(fault.file, fault.line) for fault in raised.value.faults] == [("skillpin.yaml", 3)]


def test_check_exits_1_on_a_breach_and_refuses_to_check_nothing(project):
    project.run(project.flow("steps:\n" + work("a", fails=1)))
    unset = project("stats", "--check", "--json")
    assert (unset.code, unset.codes) == (2, ["no-alerts"])
    project.write("skillpin.yaml", "alerts: {failure_rate: 0.05}")
    checked = project("stats", "--check")
    assert (checked.code, project("stats").code) == (1, 0)
    assert checked.out.splitlines()[-2:] == [
        "ALERT  flow main: failure_rate is 100%, over 5%",
        "ALERT  skill demo/work@1.0.0: failure_rate is 100%, over 5%",
    ]
