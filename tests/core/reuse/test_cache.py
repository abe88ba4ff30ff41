"""`cache` reuses a checked result for the same inputs and code, and nothing else."""

import os
import time

import pytest

import skillpin
from kit import ended
from reusekit import add, add_flow, flow_text, reused, step, take_log
from skillpin import limits

WEEK = "cache: 7d"
READ = 'return {"y": open(x).read()}'
both_engines = pytest.mark.parametrize("engine", ["", "engine: {memory: {}}\n"], ids=["here", "engine"])


@pytest.fixture
def engine():
    return ""


@pytest.fixture(autouse=True)
def skills(project, engine):
    project.write("skillpin.yaml", "durability: normal\n" + engine)
    add(project, "calc", "none")


def flow(project, *steps):
    return project.flow(flow_text(*steps, output="a", inputs="{n: {default: 1}}"))


def entries(project):
    return list(project.root.glob(".skillpin/cache/*/*"))


def is_hit(project, target, **inputs):
    return "a" in reused(project.run(target, **inputs))


@both_engines
def test_the_same_inputs_take_the_result_of_the_first_run(project):
    main = flow(project, step("a", "calc", "$inputs.n", WEEK))
    first, second = project.run(main), project.run(main)
    assert (second.outputs, reused(second), second.steps["a"]["attempts"]) == ({"y": 1}, {"a": first.id}, 0)
    assert take_log(project) == ["a"]
    assert not is_hit(project, main, n=True)


@both_engines
def test_a_skills_cache_holds_for_calls_and_items_unless_a_step_switches_it_off(project):
    add(project, "calc", "none", more=WEEK)
    add(project, "fn", "none", 'return await ctx.call("calc/calc", {"x": x})', "requires: [calc/calc@1.0.0]")
    steps = step("a", "fn", 1), step("b", "calc", "$item", "for_each: [1, 2], needs: a")
    main = flow(project, *steps, step("c", "calc", 1, "cache: false, needs: b"))
    project.run(main)
    assert [line.partition("-")[0] for line in take_log(project)] == ["a", "a.call", "b[1]", "c"]
    assert list(reused(project.run(main))) == ["b"]
    assert take_log(project) == ["a", "c"]


def test_only_an_edit_within_reach_ends_a_hit(project):
    project.skill(
        "pure", "effects: none\ninputs: {x: {}}\noutputs: {y: {}}", "def main(x): return {'y': x}", pack="pure"
    )
    add_flow(project, "sub", flow_text(step("p", "pure", "$inputs.x"), output="p"))
    main = flow(project, step("a", "sub", 1, WEEK))
    project.run(main)
    project.skill("other", "", "def main(): pass", pack="pure")
    assert is_hit(project, main)
    project.write("skill_packs/pure/pure/code.py", "def main(x): return {'y': -x}")
    assert project.run(main).outputs == {"y": -1}


def test_another_version_of_a_library_ends_a_hit(project, monkeypatch):
    main = flow(project, step("a", "calc", 1, WEEK))
    project.run(main)
    monkeypatch.setattr("skillpin.cache.keys.libraries_of", lambda skill: {"rates": "2.0"})
    assert not is_hit(project, main)


def test_a_result_expires_by_the_cache_of_the_step_that_asks(project):
    project.run(flow(project, step("a", "calc", 1, WEEK)))
    assert not is_hit(project, flow(project, step("a", "calc", 1, "cache: 1ms")))


@both_engines
def test_a_result_is_kept_only_after_its_checks_and_a_hit_is_checked_again(project):
    main = flow(project, step("a", "calc", 5, WEEK + ", checks: [{that: outputs.y > inputs.n}]"))
    assert project.run(main, n=9).status == "failed"
    assert entries(project) == []
    project.run(main, n=1)
    assert is_hit(project, main, n=2)
    assert project.run(main, n=9).error["code"] == "check-failed"


@pytest.mark.parametrize(
    ("effects", "more", "words"),
    [
        ("writes", "", "leave that undone"),
        (None, "", "effects: {inner/inner: reads}"),
        ("none", "at_most_once: true", "at_most_once"),
        ("none", "repeat: {until: true}", "repeat"),
    ],
)
def test_check_refuses_what_may_not_be_cached(project, effects, more, words):
    add(project, "inner", effects)
    add_flow(project, "sub", flow_text(step("p", "inner"), output="p"))
    flow(project, step("a", "sub", 1, f"{WEEK}, {more}"))
    (fault,) = project.check()
    assert fault.code == "not-cacheable"
    assert words in f"{fault.message} {fault.hint}"


def test_check_refuses_it_on_a_skill_too(project):
    add(project, "put", "writes", more=WEEK)
    add_flow(project, "sub", flow_text(step("p", "calc", "$run.id"), output="p"), WEEK)
    add(project, "calc", "none", more="cache: true")
    assert sorted(fault.code for fault in project.check()) == ["bad-duration", "not-cacheable", "not-cacheable"]


@both_engines
@pytest.mark.parametrize(
    ("body", "more"),
    [
        ('raise skillpin.SkillError("down", "DOWN")', "fallback: {outputs: {y: 0}}"),
        ('return {"y": await ctx.ask("Which?", "boolean")}', ""),
        ('return {"y": x}', "approve: Sure?"),
        ('ctx.exclude_from_cache()\n    return {"y": x}', ""),
    ],
    ids=["degraded", "question", "approval", "excluded"],
)
def test_what_rests_on_more_than_inputs_and_code_is_not_kept(project, body, more):
    add(project, "inner", "reads", body)
    add_flow(project, "sub", flow_text(step("p", "inner", 1, more), output="p"))
    run = project.run(flow(project, step("a", "sub", 1, WEEK)))
    if run.questions:
        run = project.do("answer", run.id, True)
    assert (run.status, entries(project)) == ("succeeded", [])


def test_what_holds_a_secret_is_not_kept(project, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret-value-1")
    add(project, "login", "reads", 'ctx.secret("KEY")\n    return {"y": 1}')
    assert project.run(flow(project, step("a", "login", "s3cret-value-1", WEEK))).status == "succeeded"
    assert entries(project) == []


@both_engines
def test_a_cached_step_still_asks_for_its_approval(project):
    main = flow(project, step("a", "calc", 1, WEEK + ", approve: Sure?"))
    first = project.do("answer", project.run(main).id, True)
    second = project.run(main)
    assert second.status == "paused"
    assert reused(project.do("answer", second.id, True)) == {"a": first.id}


@both_engines
@pytest.mark.parametrize("is_inner", [False, True], ids=["input", "inner step"])
def test_a_file_counts_by_its_content(project, is_inner):
    add(project, "load", "reads", READ)
    add_flow(project, "sub", flow_text(step("p", "load", "data/rate.txt"), output="p"))
    main = flow(project, step("a", "sub", 0, WEEK) if is_inner else step("a", "load", "data/rate.txt", WEEK))
    project.write("data/rate.txt", "1")
    project.run(main)
    project.write("data/rate.txt", "1")
    assert is_hit(project, main)
    project.write("data/rate.txt", "2")
    assert project.run(main).outputs == {"y": "2"}


@pytest.mark.parametrize("text", ["data", "data/**/*.txt"])
def test_a_folder_counts_by_all_that_is_in_it(project, text):
    add(project, "look", "reads")
    main = flow(project, step("a", "look", text, WEEK))
    project.write("data/old/a.txt", "1")
    project.run(main)
    assert is_hit(project, main)
    project.write("data/old/b.txt", "1")
    assert not is_hit(project, main)


def test_a_file_that_changes_while_it_is_read_leaves_no_entry(project):
    add(project, "load", "reads", 'y = open(x).read()\n    open(x, "w").write("2")\n    return {"y": y}')
    project.write("rate.txt", "1")
    project.run(flow(project, step("a", "load", "rate.txt", WEEK)))
    assert entries(project) == []


def test_a_folder_that_is_too_large_runs_without_the_cache(project, monkeypatch, caplog):
    monkeypatch.setattr(limits, "CACHE_FOLDER_FILES", 1)
    add(project, "look", "reads")
    assert project.run(flow(project, step("a", "look", "skill_packs", WEEK))).status == "succeeded"
    assert entries(project) == []
    assert "look/look@1.0.0 runs without the cache: the folder skill_packs holds over" in caplog.text


@both_engines
def test_no_cache_holds_after_a_resume(project):
    main = flow(project, step("wait", "calc", 0, "approve: Sure?"), step("a", "calc", 1, WEEK + ", needs: wait"))
    project.do("answer", project.do("run", main, cache=False).id, True)
    assert entries(project) == []
    project.do("answer", project.run(main).id, True)
    assert reused(project.do("answer", project.do("run", main, cache=False).id, True)) == {}


def test_a_trial_neither_reads_nor_writes_it(project):
    main = flow(project, step("a", "calc", 1, WEEK))
    with skillpin.Project(project.root) as opened:
        ended(opened.trial(main))
        ended(opened.run(main))
        ended(opened.trial(main))
    assert take_log(project) == ["a", "a", "a"]


def test_rerun_from_a_cached_step_runs_it_and_renews_its_entry(project):
    main = flow(project, step("a", "calc", 1, WEEK))
    second = project.do("rerun", project.run(main).id, from_step="a")
    assert take_log(project) == ["a", "a"]
    assert reused(project.run(main)) == {"a": second.id}


@pytest.mark.parametrize(
    "damage", [lambda text: text[:-3], lambda text: text.replace(b'"y":1', b'"y":2'), lambda text: b""]
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(project, damage):
    main = flow(project, step("a", "calc", 1, WEEK))
    project.run(main)
    (entry,) = entries(project)
    entry.write_bytes(damage(entry.read_bytes()))
    assert not is_hit(project, main)
    assert is_hit(project, main)


def test_a_cache_that_cannot_be_written_fails_no_run(project, caplog):
    project.write(".skillpin/cache", "not a folder")
    assert project.run(flow(project, step("a", "calc", 1, WEEK))).outputs == {"y": 1}
    assert caplog.text.count("runs without the cache") == 1


def test_gc_drops_what_has_expired_and_then_what_is_over_the_limit(project, monkeypatch):
    for n, lifetime in enumerate(["1ms", "1h", "7d"]):
        project.run(flow(project, step("a", "calc", n, f"cache: {lifetime}")))
    with skillpin.Project(project.root) as opened:
        swept = opened.gc().data["cache"]
        assert (swept["dropped"], swept["kept"]) == (1, 2)
        monkeypatch.setattr(limits, "CACHE_BYTES", swept["bytes"] - 1)
        assert opened.gc().data["cache"]["dropped"] == 1
    (left,) = entries(project)
    assert os.path.getmtime(left) > time.time() + 86400


def test_processes_share_it_and_the_commands_say_so(project):
    main = flow(project, step("a", "calc", 1, WEEK))
    first = project.run(main)
    assert f"Reused from run {first.id}: a" in project("run", main).err
    assert "reused_from" not in project("run", main, "--no-cache", "--json").json["steps"]["a"]
    assert "Dropped 0 cached results, and kept 1 in 0.0 MB." in project("gc").out
