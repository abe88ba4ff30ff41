"""`rerun` reuses what is unchanged, and names each write that may repeat before it does."""

import asyncio
import logging
import shutil
import zipfile

import pytest

import skillpin
from kit import ended, wait_for
from promises.stored import FIXTURES
from reusekit import add, add_flow, flow_text, reused, step, take_log, warned

SETTINGS = "durability: normal\n"
INPUTS = "{n: {default: 1}, m: {default: 2}, list: {default: [1, 2, 3]}}"
EACH = "for_each: '${{ inputs.list }}', concurrency: 1"
FLAKY = (
    'if __import__("os").path.exists("down"):\n        raise skillpin.SkillError("down", "DOWN")\n    return {"y": x}'
)
CALLER = 'a = await ctx.call("put/put", {"x": "fixed"})\n    return await ctx.call("put/put", {"x": x})'
both_engines = pytest.mark.parametrize("engine", ["", "engine: {memory: {}}\n"], ids=["here", "engine"])


@pytest.fixture
def engine():
    return ""


@pytest.fixture(autouse=True)
def skills(project, engine):
    project.write("skillpin.yaml", SETTINGS + engine)
    add(project, "calc", "none")
    add(project, "put", "writes")


def first_run(project, *steps, output=None, **inputs):
    run = project.run(project.flow(flow_text(*steps, output=output, inputs=INPUTS)), **inputs)
    take_log(project)
    return run


def refusal(project, *arguments, **options):
    with pytest.raises(skillpin.CheckError) as caught:
        project.do("rerun", *arguments, **options)
    return caught.value.faults[0]


@both_engines
def test_nothing_runs_if_nothing_changed(project):
    large = "x" * 5000
    first = first_run(
        project, step("a", "calc", large), step("b", "put", "@a"), step("c", "put", "$item", EACH), output="b"
    )
    second = project.do("rerun", first.id)
    assert second.id != first.id
    assert second.outputs == {"y": large}
    assert reused(second) == dict.fromkeys("abc", first.id)
    assert (take_log(project), second.warnings) == ([], [])
    assert reused(project.do("rerun", second.id)) == dict.fromkeys("abc", first.id)


def test_from_runs_a_step_and_what_depends_on_it(project):
    first = first_run(
        project, step("a", "put"), step("b", "calc", "@a"), step("c", "put", 0, "needs: b"), step("d", "put")
    )
    second = project.do("rerun", first.id, from_step="b")
    assert take_log(project) == ["b", "c"]
    assert warned(second) == {"c": 'put/put@1.0.0 writes, and will run again: it depends on step "b"'}


def test_an_unknown_step_is_refused(project):
    first = first_run(project, step("total", "put"))
    fault = refusal(project, first.id, from_step="totl")
    assert fault.code == "unknown-step"
    assert "total" in fault.hint


def test_a_changed_input_runs_only_the_steps_whose_inputs_differ(project):
    add(project, "sign", "none", 'return {"y": x > 0}')
    steps = step("a", "sign", "$inputs.n"), step("b", "put", "@a"), step("c", "put", "$inputs.m")
    second = project.do("rerun", first_run(project, *steps).id, {"n": 5})
    assert take_log(project) == ["a"]
    assert second.inputs["m"] == 2
    assert warned(second) == {"b": 'put/put@1.0.0 writes, and may run again: the result of step "a" may differ'}


def test_writes_are_logged_before_any_step_runs(project):
    add(project, "old", None)
    first = first_run(project, step("a", "old"))
    seen = []
    handler = logging.Handler()
    handler.emit = lambda record: seen.append((record.getMessage(), project.lines()))
    logging.getLogger("skillpin.rerun").addHandler(handler)
    try:
        project.do("rerun", first.id, from_step="a")
    finally:
        logging.getLogger("skillpin.rerun").removeHandler(handler)
    message = '[writes-again] step "a": old/old@1.0.0 does not declare its effects, and will run again: --from names it'
    assert seen == [(message, [])]


def test_only_latest_takes_edited_code(project):
    first = first_run(project, step("a", "put", 3), step("b", "calc", "@a"), output="b")
    add(project, "calc", "none", 'return {"y": x * 2}')
    original = project.do("rerun", first.id, from_step="b")
    assert original.outputs == {"y": 3}
    assert list(warned(original, "original-code")) == [None]
    take_log(project)
    assert project.do("rerun", first.id, latest=True).outputs == {"y": 6}
    assert take_log(project) == ["b"]


def test_code_that_is_gone_has_a_remedy_that_works(project):
    first = first_run(project, step("a", "put"), step("b", "calc"))
    add(project, "calc", "none", 'return {"y": 7}')
    with skillpin.Project(project.root) as opened:
        opened.gc()
    fault = refusal(project, first.id)
    assert fault.code == "code-gone"
    assert "--latest" in fault.hint
    assert reused(project.do("rerun", first.id, latest=True)) == {"a": first.id}


@both_engines
def test_items_are_found_by_their_inputs_and_each_is_reused_once(project):
    first = first_run(project, step("each", "put", "$item", EACH))
    second = project.do("rerun", first.id, {"list": [9, 1, 3, 3]})
    assert take_log(project) == ["each[0]", "each[3]"]
    assert [item["y"] for item in second.steps["each"]["outputs"]] == [9, 1, 3, 3]
    assert "reused_from" not in second.steps["each"]


def test_from_can_name_an_inner_step_of_one_item(project):
    add_flow(project, "sub", flow_text(step("p", "put", "$inputs.x"), step("q", "put", "@p"), output="q"))
    first = first_run(project, step("each", "sub", "$item", EACH))
    second = project.do("rerun", first.id, from_step="each[1].q")
    assert take_log(project) == ["each[1].q"]
    assert list(warned(second)) == ["each.q"]
    assert second.steps["each"]["items"][0]["steps"]["p"]["reused_from"] == first.id


@both_engines
def test_a_function_that_runs_again_reuses_its_calls(project):
    add(project, "fn", "none", CALLER, "requires: [put/put@1.0.0]")
    first = first_run(project, step("each", "fn", "$item", EACH), list=["x" * 5000, "b"])
    second = project.do("rerun", first.id, {"list": ["x" * 5000, "c"]})
    assert [line.partition("-")[0] for line in take_log(project)] == ["each[1]", "each[1].call"]
    assert "may run put/put@1.0.0 again" in warned(second)["each"]


def test_a_change_in_a_skill_that_it_can_reach_counts(project):
    add(project, "fn", "none", 'return await ctx.call("calc/calc", {"x": x})', "requires: [calc/calc@1.0.0]")
    first = first_run(project, step("a", "fn", 1), output="a")
    add(project, "calc", "none", 'return {"y": x + 1}')
    assert project.do("rerun", first.id, latest=True).outputs == {"y": 2}


def test_a_result_must_pass_checks_that_may_now_say_otherwise(project):
    first = first_run(project, step("a", "put", 5, "checks: [{that: outputs.y > inputs.n}]"))
    assert reused(project.do("rerun", first.id, {"n": 2})) == {"a": first.id}
    failed = project.do("rerun", first.id, {"n": 9})
    assert failed.error["code"] == "check-failed"
    assert take_log(project) == ["a"]
    assert list(warned(failed)) == ["a"]


def test_only_the_accepted_generation_of_a_flow_is_reused(project):
    add(project, "count", "writes", 'return {"y": len(open("log").readlines())}')
    add_flow(project, "sub", flow_text(step("p", "count"), step("q", "calc", "@p"), output="q"))
    more = "checks: [{that: outputs.y > 1}], retry: {attempts: 2, backoff: 0}"
    first = first_run(project, step("a", "sub", 0, more), output="a")
    assert project.do("rerun", first.id, from_step="a.q").outputs == first.outputs == {"y": 3}
    assert take_log(project) == ["a.q"]


def test_a_step_that_repeats_is_reused_with_its_last_round(project):
    rounds = step("a", "put", "$(previous.y | default(0)) + inputs.n", "repeat: {until: outputs.y >= 3, max: 5}")
    first = first_run(project, rounds, output="a")
    assert project.do("rerun", first.id, {"m": 0}).outputs == {"y": 3}
    assert take_log(project) == []
    assert project.do("rerun", first.id, {"n": 2}).outputs == {"y": 4}


def test_the_id_of_the_run_is_another_input(project):
    add_flow(project, "sub", flow_text(step("p", "put", "$run.id"), step("q", "put"), output="p"))
    second = project.do("rerun", first_run(project, step("a", "sub"), output="a").id)
    assert second.outputs == {"y": second.id}
    assert take_log(project) == ["a.p"]
    assert "uses `run`" in warned(second)["a.p"]


@both_engines
@pytest.mark.parametrize("more", ["", EACH], ids=["step", "loop"])
def test_an_approval_is_copied_only_with_a_reused_step(project, more):
    first = first_run(project, step("a", "put", "$inputs.n", f"approve: Sure?, {more}"))
    project.do("answer", first.id, True, by="ann")
    take_log(project)
    same = project.do("rerun", first.id)
    assert (same.status, [answer["by"] for answer in same.answers]) == ("succeeded", ["ann"])
    forced = project.do("rerun", same.id, from_step="a")
    assert (forced.status, forced.answers, take_log(project)) == ("paused", [], [])


@both_engines
def test_an_answer_goes_with_the_step_that_asked(project):
    add(project, "ask", "none", 'return {"y": await ctx.ask("How many?", "integer")}')
    first = first_run(project, step("a", "ask"), output="a")
    project.do("answer", first.id, 4)
    second = project.do("rerun", first.id)
    assert second.outputs == {"y": 4}
    assert [(answer["step"], answer["answer"]) for answer in second.answers] == [("a", 4)]


@both_engines
def test_at_most_once_asks_unless_it_is_the_step_that_was_named(project):
    first = first_run(project, step("a", "calc"), step("pay", "put", "@a", "at_most_once: true"))
    assert project.do("rerun", first.id, from_step="pay").status == "succeeded"
    take_log(project)
    paused = project.do("rerun", first.id, from_step="a")
    assert first.id in paused.questions[0]["question"]
    assert project.do("answer", paused.id, False).error["code"] == "rejected"
    assert take_log(project) == ["a"]


def test_a_step_that_was_cut_off_is_named_and_asks(project):
    add(project, "slow", "writes", 'await __import__("asyncio").sleep(60)', "at_most_once: true")
    flow = project.flow(flow_text(step("a", "put"), step("b", "slow", "@a")))

    async def interrupt(opened):
        running = asyncio.create_task(opened.run(flow, id="r"))
        await asyncio.to_thread(wait_for, lambda: "b" in project.lines())
        with pytest.raises(skillpin.CheckError, match="already running"):
            await opened.rerun("r")
        running.cancel()
        await asyncio.wait([running])

    with skillpin.Project(project.root) as opened:
        asyncio.run(interrupt(opened))
    second = project.do("rerun", "r")
    assert second.status == "paused"
    assert "cut off" in warned(second)["b"]
    assert list(warned(second, "still-open")) == [None]
    assert take_log(project) == ["a", "b"]


@both_engines
def test_a_rerun_needs_nothing_of_the_earlier_run(project, engine):
    add(project, "flaky", "none", FLAKY)
    first = first_run(
        project, step("a", "flaky", "$inputs.n"), step("b", "put", "x" * 5000, "needs: a, if: inputs.n > 0")
    )
    project.write("down", "")
    failed = project.do("rerun", first.id, {"n": 2})
    with skillpin.Project(project.root) as opened, opened._runner.journal.storage.transaction():
        opened._runner.journal.storage.delete_run(first.id)
    (project.root / "down").unlink()
    resumed = project.do("resume", failed.id)
    assert reused(resumed) == {"b": first.id}
    assert resumed.steps["b"]["outputs"] == {"y": "x" * 5000}
    assert take_log(project) == ["a", "a"]


def test_a_rerun_of_a_failed_rerun_names_the_writes_of_the_first_run(project):
    add(project, "flaky", "none", FLAKY)
    first = first_run(project, step("a", "flaky"), step("b", "put", "@a"))
    project.write("down", "")
    failed = project.do("rerun", first.id, from_step="a")
    (project.root / "down").unlink()
    assert list(warned(project.do("rerun", failed.id))) == ["b"]


def test_a_renamed_step_is_named(project):
    first = first_run(project, step("send", "put"))
    project.flow(flow_text(step("mail", "put")))
    assert 'step "send" under a new id' in warned(project.do("rerun", first.id, latest=True))["mail"]


def test_a_step_that_always_runs_follows_the_steps_that_run_again(project):
    add(project, "flaky", "none", FLAKY)
    project.write("down", "")
    first = first_run(
        project, step("a", "flaky"), step("tidy", "put", 0, "needs: a, always: true"), step("z", "put", "@a")
    )
    (project.root / "down").unlink()
    second = project.do("rerun", first.id)
    assert sorted(take_log(project)) == ["a", "tidy", "z"]
    assert list(warned(second)) == ["tidy"]


def test_a_reader_that_is_reused_after_a_repeated_write_is_pointed_out(project):
    add(project, "look", "reads")
    first = first_run(project, step("save", "put", "$inputs.n"), step("load", "look", "out.txt", "needs: save"))
    assert "--from save" in warned(project.do("rerun", first.id, {"n": 2}), "maybe-stale")["load"]


def test_the_run_of_one_skill_can_be_rerun(project):
    add(project, "send-mail", "writes")
    first = project.run("send-mail/send-mail", x=1)
    assert reused(project.do("rerun", first.id)) == {"send-mail": first.id}
    assert list(warned(project.do("rerun", first.id, {"x": 2}))) == ["send-mail"]


def test_a_rerun_that_was_killed_resumes_without_repeating_what_it_could_reuse(project):
    add(project, "fatal", "none", 'import os\n    if os.path.exists("down"):\n        os._exit(9)\n    return {"y": 0}')
    first = first_run(
        project, step("a", "fatal", "$inputs.n"), step("b", "put", "@a"), step("c", "put", "$inputs.n", "needs: a")
    )
    project.write("down", "")
    assert project("rerun", first.id, "-i", "n=2").code == 9
    (project.root / "down").unlink()
    with skillpin.Project(project.root) as opened:
        killed = opened.runs(1)[0]
    assert (killed.status, list(warned(killed))) == ("interrupted", ["b", "c"])
    assert reused(project.do("resume", killed.id)) == {"b": first.id}


def test_a_summary_has_nothing_to_reuse(project):
    project.write("skillpin.yaml", SETTINGS + "record: summary")
    assert refusal(project, first_run(project, step("a", "put")).id).code == "not-recorded"


def test_a_masked_input_counts_as_the_same_only_if_its_source_is(project, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret-value-1")
    add(project, "login", "writes", 'ctx.secret("KEY")\n    return {"y": 1}')
    first = first_run(project, step("a", "login", "$inputs.n"), n="s3cret-value-1")
    assert first.steps["a"]["inputs"] == {"x": "***"}
    assert reused(project.do("rerun", first.id)) == {"a": first.id}
    second = project.do("rerun", first.id, {"n": "another"})
    assert (take_log(project), list(warned(second))) == (["a"], ["a"])


def test_a_run_of_the_first_release_can_be_rerun(project):
    shutil.rmtree(project.root / "skill_packs")
    with zipfile.ZipFile(FIXTURES / "1.zip") as archive:
        archive.extractall(project.root)
    with skillpin.Project(project.root) as opened:
        (first,) = opened.runs(status="succeeded", limit=1)
        first = opened.get_run(first.id)
        second = ended(opened.rerun(first.id))
    assert (second.outputs, project.lines()) == (first.outputs, [])
    assert reused(second)


def test_the_command_reruns_in_the_runs_folder_and_says_what_it_reused(project, monkeypatch):
    first = first_run(project, step("a", "put"), step("b", "put", "$inputs.n"), output="b")
    (project.root / "elsewhere").mkdir()
    done = project("rerun", first.id, "-i", "n=5", cwd=project.root / "elsewhere")
    assert (done.code, done.out, take_log(project)) == (0, "y: 5\n", ["b"])
    assert done.err.count('step "b": put/put@1.0.0 writes, and may run again: the input "n" changed') == 1
    assert f"Reused from run {first.id}: a" in done.err
    with skillpin.Project(project.root) as opened:
        second = opened.runs(1)[0]
    assert f"reused from {first.id}" in project("runs", second.id).out
