"""A Python flow that runs again goes the way that it went, or is stopped before it repeats a side effect."""

import asyncio
import shutil

import pytest

import skillpin
from flowkit import add_shop, calls_of, python_flow

APPROVED = 'approved = use("shop/save@1.0.0", approve="Save?")'


@pytest.fixture(autouse=True)
def shop(project):
    add_shop(project)


def interrupted(project, flow, lines):
    """Start a run, and interrupt it once the log has so many lines. Return its id."""

    async def interrupt(opened):
        running = asyncio.create_task(opened.run(flow, id="cut"))
        while len(project.lines()) < lines:
            assert not running.done(), running.result()
            await asyncio.sleep(0.002)
        await asyncio.sleep(0.01)
        running.cancel()
        await asyncio.wait([running])

    with skillpin.Project(project.root) as opened:
        asyncio.run(interrupt(opened))
    project.write("go", "")
    return "cut"


WAIT = "\nwhile not os.path.exists('go'): await asyncio.sleep(0.002)"


def test_a_run_resumes_on_its_own_files_even_when_they_and_the_store_are_gone(project):
    project.write("flows/words.py", "LAST = 'old'\n")
    body = """
    await save(what=await ctx.step("number", lambda: uuid.uuid4().hex))
    await ctx.ask("Go on?")
    return words.LAST
    """
    paused = project.run(python_flow(project, body, above="import words"))
    shutil.rmtree(project.root / "flows")
    with skillpin.Project(project.root) as opened:
        opened.gc()
    shutil.rmtree(project.root / ".skillpin/store")
    assert project.do("answer", paused.id, "yes").outputs == {"result": "old"}
    assert len(project.lines()) == 1


def test_the_latest_code_keeps_the_calls_that_finished_on_another_version(project):
    flow = python_flow(project, 'await save(what="first")\nawait save(what="second", needs="up")\nreturn 1')
    failed = project.run(flow)
    add_shop(project, "1.1.0")
    project.write(flow, project.read(flow).replace("@1.0.0", "@1.1.0").replace(', needs="up"', ""))
    run = project.do("resume", failed.id, latest=True)
    assert run.status == "succeeded"
    assert project.lines() == ["first", "second"]


def test_a_pause_makes_no_call_in_a_finally_block(project):
    body = """
    await save(what="lock")
    try:
        await approved(what="work")
    finally:
        await save(what="unlock")
    """
    paused = project.run(python_flow(project, body, above=APPROVED))
    assert project.lines() == ["lock"]
    project.do("answer", paused.id, True)
    assert project.lines() == ["lock", "work", "unlock"]


def test_an_interruption_makes_no_call_in_a_finally_block(project):
    body = f'await save(what="lock")\ntry:\n    {WAIT.strip()}\nfinally:\n    await save(what="unlock")'
    run_id = interrupted(project, python_flow(project, body), 1)
    assert project.lines() == ["lock"]
    assert project.do("resume", run_id).status == "succeeded"
    assert project.lines() == ["lock", "unlock"]


def test_a_timeout_lets_a_finally_block_clean_up(project):
    body = 'try:\n    await asyncio.sleep(30)\nfinally:\n    await save(what="unlock")'
    assert project.run(python_flow(project, body, keys="(timeout=0.05)")).error["code"] == "timeout"
    assert project.lines() == ["unlock"]


@pytest.mark.parametrize(
    "together",
    [
        "await asyncio.gather(approved(what='a'), approved(what='b'), branch(), return_exceptions=True)",
        "async with asyncio.TaskGroup() as group:\n"
        "    for each in approved(what='a'), approved(what='b'), branch(): group.create_task(each)",
    ],
)
def test_a_run_pauses_only_when_its_other_branches_have_ended(project, together):
    body = f"async def branch():\n    await save(what='c', seconds=0.05)\n    await save(what='d')\n{together}"
    paused = project.run(python_flow(project, body + "\nawait save(what='end')", above=APPROVED))
    assert project.lines() == ["c", "d"]
    assert len(paused.questions) == 2
    for question in paused.questions:
        run = project.do("answer", paused.id, True, question=question["id"])
    assert run.status == "succeeded"
    assert project.lines() == ["c", "d", "a", "b", "end"]


def test_a_failure_waits_for_the_calls_under_way_and_starts_no_other(project):
    body = """
    async def branch():
        await save(what="slow", seconds=0.05)
        await save(what="next")
    await asyncio.gather(branch(), save(what="fails", needs="up"))
    """
    failed = project.run(python_flow(project, body))
    assert [call["status"] for call in calls_of(failed)] == ["succeeded", "failed"]
    project.write("up", "")
    assert project.do("resume", failed.id).warnings == []
    assert sorted(project.lines()) == ["fails", "next", "slow"]


def test_identical_calls_keep_their_branches(project):
    body = """
    async def branch(name, seconds):
        await save(what=name)
        await asyncio.sleep(0 if os.path.exists("go") else seconds)
        number = (await ticket())["result"]
        return (await save(what=f"{name}{number}"))["result"]
    names = await asyncio.gather(branch("a", 0.03), branch("b", 0))
    await ctx.ask("Go on?")
    return names
    """
    paused = project.run(python_flow(project, body, above='ticket = use("shop/ticket@1.0.0")'))
    project.write("go", "")
    assert project.do("answer", paused.id, "yes").outputs == {"result": ["a2", "b1"]}
    assert len(project.lines()) == 6


def test_results_come_back_in_the_order_in_which_they_came(project):
    body = """
    calls = [save(what=name, seconds=seconds) for name, seconds in (("a", 0.06), ("b", 0), ("c", 0.03))]
    order = "".join([(await call)["result"] for call in asyncio.as_completed(calls)])
    await save(what=order)
    await ctx.ask("Go on?")
    return order
    """
    paused = project.run(python_flow(project, body))
    assert project.do("answer", paused.id, "yes").outputs == {"result": "bca"}


@pytest.mark.parametrize(
    "strays",
    [
        "await save(what=uuid.uuid4().hex)",
        "await asyncio.gather(save(what=uuid.uuid4().hex), price(sku='a'))",
        "await (use('shop/ticket@1.0.0')() if os.path.exists('go') else save(what='x'))",
        "await ctx.step(uuid.uuid4().hex, lambda: open('log', 'a').write('x\\n'))",
    ],
)
def test_a_flow_that_strays_after_a_crash_is_stopped_and_then_a_person_decides(project, strays):
    run_id = interrupted(project, python_flow(project, strays + WAIT), 1)
    assert project.do("resume", run_id).error["code"] == "replay-diverged"
    asked = project.do("resume", run_id)
    assert len(project.lines()) == 1
    assert "Go on?" in asked.questions[0]["question"]
    assert project.do("answer", run_id, True).status == "succeeded"
    assert len(project.lines()) == 2


def test_a_read_with_other_inputs_is_no_reason_to_stop(project):
    run_id = interrupted(
        project, python_flow(project, "await price(sku=uuid.uuid4().hex)\nawait save(what='x')" + WAIT), 1
    )
    run = project.do("resume", run_id)
    assert (run.status, run.warnings, project.lines()) == ("succeeded", [], ["x"])


def test_a_new_write_waits_for_a_branch_that_is_slow_to_come_to_its_record(project):
    body = """
    async def late():
        await asyncio.sleep(0.25)
        await save(what="late")
    async def gated():
        while not os.path.exists("go"): await asyncio.sleep(0.002)
        await save(what="new")
    await asyncio.gather(gated(), late())
    """
    run = project.do("resume", interrupted(project, python_flow(project, body), 1))
    assert (run.status, project.lines()) == ("succeeded", ["late", "new"])


def test_a_rerun_reuses_what_came_before_the_named_call(project):
    body = """
    number = await ctx.step("number", lambda: uuid.uuid4().hex)
    await price(sku=number)
    await save(what=number)
    """
    first = project.run(python_flow(project, body))
    assert project.do("rerun", first.id).steps["main"]["reused_from"] == first.id
    run = project.do("rerun", first.id, from_step="price")
    assert ["reused_from" in call for call in calls_of(run)] == [True, False, False]
    assert "main.save" in [warning["step"] for warning in run.warnings if warning["code"] == "writes-again"]
    assert project.lines()[0] == project.lines()[1]


def test_a_rerun_on_other_inputs_names_the_steps_that_it_cannot_reuse(project):
    body = 'await save(what="same")\nreturn await ctx.step("double", lambda: 2 * n)'
    first = project.run(python_flow(project, body, signature="n: int, ctx: Context"), n=1)
    run = project.do("rerun", first.id, {"n": 2})
    assert run.outputs == {"result": 4}
    assert "main.double" in [warning["step"] for warning in run.warnings]
    assert project.lines() == ["same"]


def test_a_call_that_fails_in_a_task_group_keeps_its_code(project):
    body = "async with asyncio.TaskGroup() as group:\n    group.create_task(save(what='x', needs='up'))"
    assert project.run(python_flow(project, body)).error["code"] == "DOWN"
