"""What `Project.replay` runs, what it takes from the record, and what it reports."""

import asyncio
import json
import sqlite3
import time
import zipfile
from contextlib import closing

import pytest

import skillpin
from kit import add_flow_skill, ended, skill_files
from promises.stored import FIXTURES

NUMBER = "inputs: {x: integer}\noutputs: {y: integer}\n"
FLOW = """
inputs: {x: integer}
steps:
  look: {uses: demo/look@1.0.0, with: {x: "${{ inputs.x }}"}}
  calc: {uses: demo/calc@1.0.0, with: {x: "${{ steps.look.outputs.y }}"}}
  save: {uses: demo/save@1.0.0, with: {x: "${{ steps.calc.outputs.y }}"}}
outputs: {total: "${{ steps.calc.outputs.y }}", receipt: "${{ steps.save.outputs.y }}"}
"""


def logged(name, result):
    return f"def main(x: int) -> int:\n    print({name!r}, x, file=open('log', 'a'))\n    return {result}\n"


def add(project, name, effects, result, more="", **options):
    project.skill(name, NUMBER + (f"effects: {effects}\n" if effects else "") + more, logged(name, result), **options)


def replay(project, target, **options):
    """The report, with the skills that really ran under `ran`."""
    project.write("log", "")
    with skillpin.Project(project.root) as opened:
        before = len(opened.runs(1000))
        report = asyncio.run(opened.replay(target, **options))
        assert len(opened.runs(1000)) == before
    ran = {line.split()[0] for line in project.lines()}
    return {**report.data, "ran": ran, "codes": [fault.code for fault in report.faults]}


def counts(report):
    return {status: report[status] for status in ("same", "different", "failed", "skipped") if report[status]}


def differences(case):
    return {each["path"]: (each["old"], each["new"]) for each in case["differences"]}


@pytest.fixture
def flow(project):
    """A flow that reads, calculates and writes, with recorded runs for 1, 2 and 3."""
    project.write("skillpin.yaml", "durability: normal")
    add(project, "look", "reads", "x * 10")
    add(project, "calc", "none", "x + 1")
    add(project, "save", "writes", "7")
    path = project.flow(FLOW)
    with skillpin.Project() as opened:
        for x in (1, 2, 3):
            ended(opened.run(path, {"x": x}, id=f"r{x}"))
    return path


def test_unchanged_code_is_the_same_and_only_steps_without_effects_run(project, flow):
    report = replay(project, flow)
    assert (counts(report), report["ran"]) == ({"same": 3}, {"calc"})
    assert report["cases"][0] == {"run_id": "r1", "step": None, "status": "same", "reason": None, "differences": []}


def test_a_change_shows_in_the_outputs_and_in_what_would_be_written(project, flow):
    add(project, "calc", "none", "x + (2 if x > 20 else 1)")
    report = replay(project, flow)
    assert (counts(report), report["ran"]) == ({"same": 2, "different": 1}, {"calc"})
    case = report["cases"][2]
    assert differences(case) == {"steps.save.inputs.x": (31, 32), "total": (31, 32)}
    assert case["reason"] == 'it begins at step "calc", where its code changed: calc/code.py'


@pytest.mark.parametrize("paths", [["total", "steps.save.inputs.x"], ["outputs.total", "steps.*"]])
def test_ignored_paths_do_not_count(project, flow, paths):
    add(project, "calc", "none", "x")
    assert counts(replay(project, flow, ignore=paths[:1])) == {"different": 3}
    assert counts(replay(project, flow, ignore=paths)) == {"same": 3}


def test_a_read_runs_again_if_its_code_or_its_inputs_changed_and_the_report_says_so(project, flow):
    project.flow(FLOW.replace("inputs.x }}", "inputs.x if inputs.x > 1 else 5 }}"))
    report = replay(project, flow)
    assert project.lines().count("look 5") == sum("look" in line for line in project.lines()) == 1
    assert 'step "look" ran again, so the world may have changed too' in report["cases"][0]["reason"]
    project.flow(FLOW)
    add(project, "look", "reads", "10 * x")
    report = replay(project, flow)
    assert (counts(report), report["ran"]) == ({"same": 3}, {"look", "calc"})


def test_a_write_whose_own_code_changed_is_skipped_unless_the_case_differs(project, flow):
    add(project, "save", "writes", "8")
    add(project, "calc", "none", "x + (2 if x > 20 else 1)")
    report = replay(project, flow)
    assert (counts(report), report["ran"]) == ({"skipped": 2, "different": 1}, {"calc"})
    assert (
        report["cases"][0]["reason"] == 'step "save" writes and so cannot be tried, and its code changed: save/code.py'
    )


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize(("old", "new"), [("writes", "none"), ("none", "writes"), ("", "none"), ("none", "")])
def test_the_stronger_of_the_old_and_the_new_effects_counts(project, old, new, is_stored):
    add(project, "it", old, "x")
    project.run("demo/it", x=1)
    add(project, "it", new, "x + 1")
    if not is_stored:
        assert skillpin.Project().gc().data["snapshots"]
    report = replay(project, "demo/it@1.0.0")
    assert (counts(report), report["ran"], report["codes"]) == ({"skipped": 1}, set(), ["nothing-replayed"])

    project.write("skillpin.yaml", "effects: {demo/it: none}")
    assert counts(replay(project, "demo/it@1.0.0")) == {"skipped" if "writes" in (old, new) else "different": 1}


def test_a_step_that_was_at_most_once_never_runs(project):
    add(project, "it", "none", "x")
    project.run(project.flow("steps: {a: {uses: demo/it@1.0.0, with: {x: 1}, at_most_once: true}}"))
    assert replay(project, "demo/it")["ran"] == set()
    assert replay(project, project.flow("steps: {a: {uses: demo/it@1.0.0, with: {x: 1}}}"))["ran"] == set()


def test_code_is_judged_by_its_hashes_once_its_snapshot_is_gone(project, flow):
    add(project, "calc", "none", "1 + x")
    assert skillpin.Project().gc().data["snapshots"]
    assert (counts(report := replay(project, flow)), report["ran"]) == ({"same": 3}, {"calc"})
    add(project, "save", "writes", "8")
    assert counts(replay(project, flow)) == {"skipped": 3}


def test_a_new_write_ends_the_case_and_a_write_that_is_no_longer_made_is_a_difference(project, flow):
    project.flow(FLOW.replace("  save:", "  copy: {uses: demo/save@1.0.0, with: {x: 0}}\n  save:"))
    report = replay(project, flow)
    assert differences(report["cases"][0]) == {"steps.copy": (None, {"x": 0})}
    assert "has no record to stand in" in report["cases"][0]["reason"]
    project.flow(FLOW.replace("  save: {", "  save: {if: inputs.x > 1, ").replace(", receipt:", ", x_receipt:"))
    assert differences(replay(project, flow, ignore=["*receipt"])["cases"][0]) == {"steps.save": ({"x": 11}, None)}


def test_a_new_failure_is_failed_and_a_mended_one_is_different(project, flow):
    add(project, "calc", "none", "x // (x - 10)")
    case = replay(project, flow)["cases"][0]
    assert case["status"] == "failed"
    assert case["reason"].startswith("it now fails: [exception] ZeroDivisionError")
    assert project.run("demo/calc", x=10).status == "failed"
    assert replay(project, "demo/calc")["cases"][-1]["status"] == "same"
    add(project, "calc", "none", "x + 1")
    assert differences(replay(project, "demo/calc")["cases"][-1]) == {"error": ("exception: ZeroDivisionError", None)}


def test_a_pin_is_replayed_on_its_newest_version_or_on_the_one_given(project, flow):
    add(project, "calc", "none", "1 + x", version="1.1.0", folder="calc_1_1")
    add(project, "calc", "none", "x + 2", version="1.2.0", folder="calc_1_2")
    report = replay(project, "demo/calc@1.0.0")
    assert [(case["run_id"], case["step"], differences(case)) for case in report["cases"]] == [
        (f"r{x}", "calc", {"y": (x * 10 + 1, x * 10 + 2)}) for x in (1, 2, 3)
    ]
    assert counts(replay(project, "demo/calc@1.0.0", with_="demo/calc@1.1.0")) == {"same": 3}
    assert replay(project, "demo/calc@1.1.0")["codes"] == ["nothing-replayed"]


def test_a_folder_is_tried_without_being_installed_and_a_pin_that_it_dropped_moves(project, flow, tmp_path):
    for name, effects, result, version in (("look", "reads", "x * 10", "1.0.0"), ("calc", "none", "x", "1.1.0")):
        for file, text in skill_files(name, f"{NUMBER}effects: {effects}\n", logged(name, result), version).items():
            project.write(f"../next/{file}", text)
    project.write("../next/pack.yaml", "name: demo\nversion: 1.1.0")
    with pytest.raises(skillpin.CheckError, match='has no skill "save"'):
        replay(project, flow, with_=tmp_path / "next")
    for file in ("save/skill.yaml", "save/code.py"):
        project.write(f"../next/{file}", project.read(f"skill_packs/demo/{file}"))
    report = replay(project, flow, with_=tmp_path / "next")
    assert (counts(report), report["ran"]) == ({"different": 3}, {"calc"})
    assert project.read(flow) == FLOW.lstrip()


def test_the_recorded_calls_of_a_step_that_does_not_run_are_replayed(project):
    add(project, "calc", "none", "x + 1")
    code = "import skillpin\nasync def main(ctx: skillpin.Context, x: int):\n    return await ctx.call('demo/calc', {'x': x})"
    project.skill("outer", NUMBER + "effects: writes\nrequires: demo/calc@1.0.0", code)
    project.run("demo/outer", x=1)
    add(project, "calc", "none", "x + 2")
    assert differences(replay(project, "demo/outer")["cases"][0]) == {"steps.demo/calc.outputs.y": (2, 3)}


def test_a_call_of_another_version_finds_the_record_of_the_steps_below_it(project):
    add(project, "save", "writes", "7")
    inner = "steps: {save: {uses: demo/save@1.0.0, with: {x: '${{ inputs.x }}'}}}\noutputs: {y: 1}"
    add_flow_skill(project, "inner", inner, NUMBER)
    code = "import skillpin\nasync def main(ctx: skillpin.Context, x: int):\n    return await ctx.call('demo/inner', {'x': x})"
    project.skill("outer", NUMBER + "effects: none\nrequires: demo/inner@1.0.0", code)
    project.run("demo/outer", x=1)
    for file in ("inner/skill.yaml", "outer/skill.yaml"):
        text = project.read(f"skill_packs/demo/{file}")
        project.write(
            f"skill_packs/demo/{file}",
            text.replace("inner\nversion: 1.0", "inner\nversion: 1.1").replace("inner@1.0", "inner@1.1"),
        )
    assert counts(replay(project, "demo/outer")) == {"same": 1}


def test_questions_and_approvals_take_the_recorded_answers(project):
    add(project, "save", "writes", "7")
    text = """
    steps:
      ask: {uses: std/ask@1.0.0, with: {question: How many?, schema: integer}}
      save: {uses: demo/save@1.0.0, with: {x: "${{ steps.ask.outputs.answer }}"}, approve: Save?}
    """
    flow = project.flow(text)
    for run_id, approval in (("yes", True), ("no", False)):
        project.do("run", flow, id=run_id)
        project.do("answer", run_id, 4)
        project.do("answer", run_id, approval)
    project.flow(text.replace("How many?", "How many of them?").replace("Save?", "Really save?"))
    assert (counts(report := replay(project, flow)), report["ran"]) == ({"same": 2}, set())
    project.flow(text.replace("schema: integer}", "schema: integer}, approve: Ask?"))
    assert differences(replay(project, flow)["cases"][0]) == {"steps.ask": (None, "Ask?")}


def test_a_changed_default_shows_unless_the_caller_is_known_to_have_given_the_value(project):
    def with_default(default):
        contract = f"effects: none\ninputs: {{x: {{default: {default}}}}}\noutputs: {{y: integer}}"
        project.skill("it", contract, f"def main(x={default}) -> int: return x")

    with_default(1)
    project.run(project.flow("steps: {given: {uses: demo/it@1.0.0, with: {x: 1}}, left_out: {uses: demo/it@1.0.0}}"))
    with_default(2)
    cases = {case["step"]: case for case in replay(project, "demo/it")["cases"]}
    assert (cases["given"]["status"], differences(cases["left_out"])) == ("same", {"y": (1, 2)})
    assert 'input "x" was taken to have been left out' in cases["left_out"]["reason"]


def test_the_ids_and_keys_of_the_recorded_run_are_used_again(project):
    code = "import skillpin\ndef main(ctx: skillpin.Context, x): return {'y': [x, ctx.idempotency_key, ctx.attempt]}"
    project.skill("it", "effects: none\ninputs: {x: {}}\noutputs: {y: {}}", code)
    step = "{uses: demo/it@1.0.0, with: {x: '${{ run }}'}, checks: [{that: 'outputs.y[2] > 1'}], retry: {backoff: 0}}"
    flow = project.flow(f"steps: {{a: {step}}}\noutputs: {{y: '${{{{ steps.a.outputs.y }}}}'}}")
    assert project.run(flow).outputs["y"][2] == 2
    assert counts(replay(project, flow)) == counts(replay(project, "demo/it")) == {"same": 1}


def test_a_skill_that_wrongly_says_none_is_named(project):
    add(project, "it", "none", "__import__('time').time_ns()")
    project.run("demo/it", x=1)
    assert "may not have the effects `none`" in replay(project, "demo/it")["cases"][0]["reason"]


def test_runs_without_data_or_with_masked_inputs_are_skipped_and_counted(project, monkeypatch):
    monkeypatch.setenv("SKILLPIN_TOKEN", "a-long-secret-token")
    project.skill(
        "it", "effects: none\ninputs: {x: string}\noutputs: {y: integer}", "def main(x: str) -> int: return len(x)"
    )
    flow = project.flow("inputs: {x: string}\nsteps: {a: {uses: demo/it@1.0.0, with: {x: '${{ inputs.x }}'}}}")
    project.run(flow, x="***bold***")
    project.run(flow, x="a-long-secret-token")
    project.write("skillpin.yaml", "record: summary")
    project.run(flow, x="gone")
    for target in (flow, "demo/it"):
        assert [case["reason"] for case in replay(project, target)["cases"]] == [
            None,
            "a secret was masked in its recorded inputs",
            "its data was not kept, because of `record: summary`",
        ]


def test_the_sample_is_spread_over_the_period_and_over_the_runs(project):
    project.write("skillpin.yaml", "durability: normal")
    add(project, "it", "none", "x")
    loop = (
        "inputs: {n: integer}\nsteps: {a: {uses: demo/it@1.0.0, for_each: [1, 2, 3, 4, 5], with: {x: '${{ item }}'}}}"
    )
    flow = project.flow(loop)
    with skillpin.Project() as opened:
        loaded = opened.flow(flow)

        async def record():
            for number in range(100):
                await opened.run(loaded, {"n": number}, id=str(number))

        asyncio.run(record())
    with closing(sqlite3.connect(".skillpin/runs.db")) as journal, journal:  # Ten runs a day apart, and 90 just now.
        journal.execute("UPDATE runs SET started = ? - 86400 * (10 - id) WHERE id + 0 < 10", [time.time()])

    def picked(target, **options):
        return [(int(case["run_id"]), case["step"]) for case in replay(project, target, **options)["cases"]]

    runs = [run for run, _ in picked(flow, limit=12)]
    assert (len(set(runs)), runs[0], runs[-1]) == (12, 0, 99)
    assert sum(run < 10 for run in runs) >= 5
    assert [run for run, _ in picked(flow, since="3d12h")] == list(range(7, 100))
    calls = picked("demo/it@1.0.0", limit=200)
    assert calls[:2] == [(0, "a[0]"), (0, "a[4]")]
    assert len(set(calls)) == 200
    assert len(picked("demo/it@1.0.0", limit=1000)) == 500


@pytest.mark.parametrize(("key", "most"), [("", 3), ("concurrency: 2\n", 2)])
def test_cases_run_side_by_side_up_to_the_flows_concurrency_and_report_progress(project, key, most):
    code = """
    import asyncio
    running = 0
    async def main(x: int) -> int:
        global running
        running += 1
        print(running, file=open("log", "a"))
        await asyncio.sleep(0.01)
        running -= 1
        return x
    """
    project.skill("it", NUMBER + "effects: none", code)
    flow = project.flow(key + "steps: {a: {uses: demo/it@1.0.0, with: {x: 1}}}")
    for _ in range(3):
        project.run(flow)
    seen = []
    replay(project, flow, on_progress=lambda done, total: seen.append((done, total)))
    assert (max(map(int, project.lines())), seen) == (most, [(0, 3), (1, 3), (2, 3), (3, 3)])


def test_a_case_takes_the_arm_that_its_run_took_and_neither_reads_nor_fills_the_cache(project):
    add(project, "it", "none", "x")
    add(project, "it", "none", "x + 1", version="1.1.0", folder="it_1_1")
    step = "{uses: demo/it@1.0.0, with: {x: 1}, cache: 1d, canary: {uses: demo/it@1.1.0, share: SHARE}}"
    text = f"steps: {{a: {step}}}\noutputs: {{y: '${{{{ steps.a.outputs.y }}}}'}}"
    flow = project.flow(text.replace("SHARE", "0%"))
    assert project.run(flow).outputs == project.run(flow).outputs == {"y": 1}
    assert replay(project, flow)["codes"] == ["not-replayed"]
    assert project.lines() == ["it 1", "it 1"]
    assert project.run(project.flow(text.replace("SHARE", "100%"))).outputs == {"y": 2}
    assert (counts(report := replay(project, flow)), report["codes"]) == ({"same": 3}, [])


def test_runs_of_an_engine_are_replayed(project, flow):
    project.write("skillpin.yaml", "engine: {memory: {}}")
    assert project.do("run", flow, {"x": 4}, id="r4").folder == ""
    add(project, "calc", "none", "x + (2 if x > 30 else 1)")
    assert [case["status"] for case in replay(project, flow)["cases"]] == ["same"] * 3 + ["different"]


def test_runs_that_the_first_release_stored_are_replayed(project):
    with zipfile.ZipFile(FIXTURES / "1.zip") as archive:
        archive.extractall(project.root)
    assert (counts(report := replay(project, "flows/main.yaml")), report["ran"]) == ({"same": 2}, set())
    project.write("skillpin.yaml", "effects: {text: none}")
    assert counts(replay(project, "text/repeat@1.0.0")) == {"same": 4}
    contract = "inputs: {text: string, times: integer}\noutputs: {text: string}"
    project.skill("repeat", contract, "def main(text: str, times: int) -> str: return text", pack="text")
    assert counts(replay(project, "flows/main.yaml")) == {"different": 1, "same": 1}


def test_saved_cases_are_a_data_set_that_expects_the_recorded_outputs_and_mocks_every_write(project, flow):
    project.flow(FLOW.replace("  save:", "  rare: {uses: demo/save@1.0.0, with: {x: 0}, if: inputs.x > 9}\n  save:"))
    replay(project, flow, save="cases.jsonl")
    assert json.loads(project.lines("cases.jsonl")[0]) == {
        "name": "r1",
        "with": {"x": 1},
        "outputs": {"total": 11, "receipt": 7},
        "mock": {"save": {"outputs": {"y": 7}}, "demo/save": {"error": "not-recorded"}},
    }
    assert project("eval", flow, "--data", "cases.jsonl", "--json").json["targets"][0]["passed"] == 3
    assert not [line for line in project.lines() if "save" in line]
    with pytest.raises(skillpin.CheckError, match="unwritable"):
        replay(project, flow, save="no/cases.jsonl")


@pytest.mark.parametrize(
    ("target", "options", "code"),
    [
        ("flows/main.yaml", {"since": "a week"}, "bad-duration"),
        ("flows/main.yaml", {"limit": 0}, "bad-value"),
        ("flows/main.yaml", {"save": "cases.csv"}, "bad-value"),
        ("flows/main.yaml", {"save": "flows/main.yaml"}, "unwritable"),
        ("flows/main.yaml", {"with_": "demo/calc@1.0.0"}, "usage"),
        ("flows/main.yaml", {"with_": "flows"}, "missing-pack"),
        ("flows/main.yaml", {"with_": "flows/main.yaml"}, "bad-wheel"),
        ("demo/calc@1", {}, "bad-pin"),
        ("demo/clac", {}, "unknown-skill"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(project, flow, target, options, code):
    with pytest.raises(skillpin.CheckError, match=code):
        replay(project, target, **options)
    assert project.lines() == []


def test_cases_that_are_saved_as_yaml_keep_their_text_and_may_be_saved_again(project):
    contract = "effects: none\ninputs: {x: string}\noutputs: {y: integer}"
    project.skill("size", contract, "def main(x: str) -> int: return len(x)")
    for text in ("a \x85 \u2028 \x7f b", "# é: 😀 ${{ x }}"):
        project.run("demo/size@1.0.0", x=text)
    for _ in range(2):
        replay(project, "demo/size", save="cases.yaml")
    assert project("eval", "demo/size", "--data", "cases.yaml", "--json").json["targets"][0]["passed"] == 2


def test_the_reason_names_the_changed_code_that_calls_a_write_with_other_inputs(project):
    add(project, "save", "writes", "7")
    code = "import skillpin\nasync def main(ctx: skillpin.Context): await ctx.call('demo/save@1.0.0', {'x': %d})"
    project.skill("agent", "effects: reads\nrequires: [demo/save@1.0.0]", code % 1)
    project.run("demo/agent@1.0.0")
    project.skill("agent", "effects: reads\nrequires: [demo/save@1.0.0]", code % 2)
    [case] = replay(project, "demo/agent")["cases"]
    assert differences(case) == {"steps.demo/save.inputs.x": (1, 2)}
    assert case["reason"].startswith("its code changed: agent/code.py")


def test_the_runs_of_another_file_with_the_same_name_count_only_once_that_file_is_gone(project, flow):
    other = project.flow(FLOW, "eu/main")
    assert replay(project, other)["codes"] == ["nothing-replayed"]
    (project.root / flow).unlink()
    assert counts(replay(project, other)) == {"same": 3}


def test_a_pack_in_one_file_is_tried_and_compared_by_that_file(project):
    code = "from skillpin import skill\n@skill(version='1.0.0', effects='none')\ndef price() -> int: return %d"
    project.write("skill_packs/shop.py", code % 1)
    project.write("next/shop.py", code % 2)
    project.run("shop/price@1.0.0")
    [case] = replay(project, "shop/price", with_="next/shop.py")["cases"]
    assert differences(case) == {"result": (1, 2)}
    assert "changed: shop.py" in project("diff", "skill_packs/shop.py", "next/shop.py").out


def test_the_reason_names_the_changed_code_that_leads_to_a_new_fallback(project, flow):
    project.flow(FLOW.replace("demo/calc@1.0.0,", "demo/calc@1.0.0, fallback: {uses: demo/save@1.0.0},"))
    add(project, "calc", "none", "x // 0")
    case = replay(project, flow)["cases"][0]
    assert case["reason"].startswith('it begins at step "calc", where its code changed: calc/code.py; ')
