"""A Python flow is killed at random moments while its file and its pack change, and ends as if undisturbed."""

import random
import time
from collections import Counter

import pytest

import skillpin
from flowkit import add_shop, calls_of, python_flow
from kit import finish, wait_for

BODY = """
number = await ctx.step("number", lambda: uuid.uuid4().hex)
limit = asyncio.Semaphore(3)

async def line(index):
    async with limit:
        cents = (await price(sku="x" * (index % 4 + 1)))["cents"] * rates.VAT
        await save(what=f"{number} {index} {cents}", seconds=0.01 * (index % 3))
        return cents

total = sum(await asyncio.gather(*map(line, range(lines))))
await save(what=f"{number} total {total}")
return total
"""


@pytest.mark.parametrize(
    ("seed", "kills"), [(0, 2), *(pytest.param(seed, 6, marks=pytest.mark.long) for seed in range(1, 4))]
)
def test_it_resumes_to_the_undisturbed_result_and_repeats_no_finished_call(project, seed, kills):
    chance, lines = random.Random(seed), 30 * kills
    add_shop(project)
    project.write("flows/rates.py", "VAT = 2\n")
    flow = python_flow(project, BODY, above="import rates", signature="lines: int, ctx: Context", returns="int")
    finished = {}  # For each call that the journal has shown as finished, how often it had run by then.
    for kill in range(kills):
        wanted = len(project.lines()) + chance.randint(1, 12)
        process = project.start(*(("resume", "r") if kill else ("run", flow, "--id", "r", "-i", f"lines={lines}")))
        wait_for(lambda: len(project.lines()) >= wanted, 90, 0.001)  # noqa: B023
        time.sleep(chance.uniform(0, 0.01))
        process.kill()
        finish(process)

        with skillpin.Project(project.root) as opened:
            calls = [call for call in calls_of(opened.get_run("r")) if call["status"] == "succeeded"]
            opened.lock()
        saved = [call["inputs"]["what"] for call in calls if call["name"] == "save"]
        finished = {what: project.lines().count(what) for what in saved} | finished
        add_shop(project, f"1.{kill + 1}.0", unit=kill + 1)
        project.write("flows/rates.py", f"VAT = {kill + 3}\n")
        project.write(flow, project.read(flow).replace("return total", "return total + 1"))
        with skillpin.Project(project.root) as opened:
            assert opened.upgrade().data["flows"][0]["moves"]
            opened.gc()

    run = project.do("resume", "r")
    assert run.outputs == {"result": sum(200 * (index % 4 + 1) for index in range(lines))}
    assert [warning["code"] for warning in run.warnings] == ["original-code"]
    ran = Counter(project.lines())
    assert len(ran) == lines + 1
    assert {what: ran[what] for what in finished} == finished
