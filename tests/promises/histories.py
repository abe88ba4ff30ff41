"""Runs on Temporal that use every part of the scheduler.

`python -m promises.histories RELEASE FOLDER`, in `tests`, keeps their histories as fixtures. The projects are made in
FOLDER, whose path stands in the histories, so choose a neutral one such as /srv/shop.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import skillpin
from eventkit import worker
from kit import add_flow_skill, add_work, wait_for, work
from scripted import ScriptedModel, calls
from skillpin_plugins.temporal import workflow
from temporal_kit import OnTemporal
from temporal_server import temporal_server

FIXTURES = Path(__file__).with_name("histories")
SHORT_HISTORY = 50  # The events after which the run of `continued` goes on in a new workflow.
RETRY = "retry: {attempts: 3, backoff: 10ms}"
TALKS = """
import asyncio, skillpin
async def main(ctx: skillpin.Context):
    await asyncio.gather(*(ctx.call("demo/work", {"name": name}) for name in "ab"))
    colour = await ctx.ask("Colour?")
    await ctx.call("demo/work", {"name": colour})
    return {"size": await ctx.ask("Size?", "integer")}
"""


def run(project, steps, head=""):
    return project.do("run", project.flow(f"{head}steps:\n{steps}"), id="r")


def branches(project):
    steps = work("a") + "".join(work(name, "needs: a") for name in "bcde") + work("f", "needs: [b, e]")
    steps += work("no", "needs: a, if: false") + work("down", "needs: a, on_failure: continue", fails=9)
    assert run(project, steps + work("g", "needs: [f, no, down]"), "concurrency: 3\n").status == "succeeded"


def loops(project):
    given = "with: {name: '${{ item }}', fails: '${{ 9 if item == 4 else item % 2 }}'}"
    steps = f"  a: {{uses: demo/work@1.0.0, for_each: {list(range(8))}, if: 'item != 6', concurrency: 3, min_success: 0.5, {RETRY}, {given}}}\n"
    add_flow_skill(project, "inner", "steps:\n" + work("x", "for_each: [1, 2]") + work("y"))
    steps += "  b: {uses: demo/inner@1.0.0, for_each: [1, 2], approve: Both?}\n"
    run(project, steps)
    assert project.do("answer", "r", True).status == "succeeded"


def controls(project):
    project.skill("judge", "inputs: {n: integer}\noutputs: {ok: boolean}", "def main(n): return n > 1")
    add_work(project, name="spare")
    judged = "checks: [{uses: demo/judge@1.0.0, with: {n: '${{ outputs.attempt }}'}}]"
    steps = work("judged", f"{RETRY}, {judged}")
    steps += work("once", f"{RETRY}, at_most_once: true, checks: [{{that: outputs.attempt > 1}}]")
    steps += work("fixed", "fallback: {outputs: {name: n, attempt: 0, key: k, feedback: f}}", fails=9)
    steps += work("other", "timeout: 200ms, fallback: {uses: demo/spare@1.0.0}, on_failure: continue", gate="never")
    steps += work("kept", f"{RETRY}, fallback: keep, checks: [{{that: false}}]")
    steps += work("rounds", "repeat: {until: outputs.attempt > 2, max: 5}")
    assert [question["step"] for question in run(project, steps).questions] == ["once"]
    assert project.do("answer", "r", True).status == "succeeded"


def nested(project):
    inner = "steps:\n" + work("pay", "at_most_once: true") + work("flaky", "needs: pay", fails=1)
    add_flow_skill(project, "inner", inner + "outputs: {key: '${{ steps.pay.outputs.key }}'}", "outputs: {key: string}")
    check = "checks: [{that: \"'2/' in outputs.key\"}]"
    run(project, f"  a: {{uses: demo/inner@1.0.0, retry: {{attempts: 4, backoff: 10ms}}, {check}}}\n")


def questions(project):
    project.skill("talks", "requires: [demo/work@1.0.0]\noutputs: {size: integer}", TALKS)
    run(project, "  a: {uses: demo/talks@1.0.0}\n" + work("b", "needs: a, approve: Sure?"))
    for answer in ("red", 2, False):
        project.do("answer", "r", answer)
    project.do("resume", "r")
    assert project.do("answer", "r", True).status == "succeeded"


def agent(project):
    contract = "outputs: {text: string}\ntools: [demo/work@1.0.0, std/ask@1.0.0]\nbudget: {tokens: 5000}\n"
    project.write("skill_packs/demo/agent/skill.yaml", f"name: agent\nversion: 1.0.0\nprompt: prompt.md\n{contract}")
    project.write("skill_packs/demo/agent/prompt.md", "Do it.")
    project.model.replies = [calls(("demo__work", {}), ("std__ask", {"question": "Why?"})), "Bad.", "Good."]
    run(project, f"  a: {{uses: demo/agent@1.0.0, {RETRY}, checks: [{{that: outputs.text == 'Good.'}}]}}\n")
    assert project.do("answer", "r", "So.").status == "succeeded"


def resumed(project):
    steps = work("a") + work("b", "needs: a", fails=2) + work("c", "needs: b") + work("z", "needs: b, always: true")
    run(project, steps)
    project.do("resume", "r")
    project.flow("steps:\n" + steps + work("new", "needs: c"))
    assert project.do("resume", "r", latest=True).status == "succeeded"


def cancelled(project):
    add_flow_skill(project, "inner", "steps:\n" + work("x", gate="never") + work("y", "needs: x, always: true"))
    flow = project.flow("steps:\n  a: {uses: demo/inner@1.0.0}\n" + work("z", "needs: a, always: true"))
    project.do("run", flow, id="r", detach=True)
    wait_for(project.lines, 60)
    assert project.do("cancel", "r").status == "cancelled"


def timed_out(project):
    steps = work("a", "for_each: [1, 2]", gate="never") + work("z", "needs: a, always: true")
    assert run(project, steps, "timeout: 2s\n").error["code"] == "timeout"


def timers(project):
    def nap(name, duration, more=""):
        return f"  {name}: {{uses: std/sleep@1.0.0, with: {{duration: {duration}}}, {more}}}\n"

    ask = "  ask: {uses: std/ask@1.0.0, with: {question: 'Go?', expires: 1s}, fallback: {outputs: {answer: 0}}}\n"
    late = work("late", "approve: 'Go?', expires: 3s, on_failure: continue")
    run(project, nap("short", "2s") + nap("long", "61s", "needs: short") + ask + late + work("z", "needs: long"))
    wait_for(lambda: project.lines() == ["z"], 120, 0.5)
    assert project.do("resume", "r").status == "succeeded"


def continued(project):
    steps = work("slow", "at_most_once: true", gate="go") + work("a", f"for_each: {list(range(12))}, concurrency: 1")
    with patch.object(workflow, "_MAX_EVENTS", SHORT_HISTORY):
        project.do("run", project.flow("steps:\n" + steps), id="r", detach=True)
        wait_for(lambda: len(project.lines()) == 13 and len(project.histories()) > 1, 120, 0.3)
        project.write("go", "")
        assert project.do("resume", "r").status == "succeeded"


def lost_worker(project):
    flow = project.flow("steps:\n" + work("once", "at_most_once: true", gate="go") + work("plain", gate="go"))
    with worker(project) as first:
        project.do("run", flow, id="r", detach=True)
        wait_for(lambda: len(project.lines()) == 2, 60)
        first.kill()
    project.write("go", "")
    with project.worker():
        project.do("resume", "r")
        assert project.do("answer", "r", True).status == "succeeded"


def no_worker(project):
    stranger = OnTemporal(project.root / "stranger", project.address, queue=project.queue)
    project.do("run", project.flow("steps:\n" + work("a")), id="r", detach=True)
    with stranger.worker(), skillpin.Project(project.root) as opened:
        wait_for(lambda: opened.get_run("r").steps["a"].get("warnings"), 60, 0.3)
    with project.worker():
        assert project.do("resume", "r").status == "succeeded"


WITH_A_WORKER = (branches, loops, controls, nested, questions, agent, resumed, cancelled, timed_out, timers, continued)
WITH_THEIR_OWN = (lost_worker, no_worker)


def record(scenario, folder, address):
    """The histories of one scenario's run, oldest first."""
    project = OnTemporal(folder, address, "heartbeat: 3s", queue=f"-{scenario.__name__}")
    os.chdir(project.root)
    add_work(project)
    with ScriptedModel() as project.model:
        project.write("skillpin.yaml", project.model.settings())
        if scenario in WITH_THEIR_OWN:
            scenario(project)
        else:
            with project.worker():
                scenario(project)
        project.model.shutdown()
    return sorted(project.histories(), key=lambda history: history.events[0].event_time.ToNanoseconds())


def without_hosts(history):
    """Temporal names each client and worker by its process and machine."""
    text = json.dumps(json.loads(history.to_json()), separators=(",", ":"))
    return re.sub(r'"\d+@[^"]*"', '"worker"', text)


def keep(release, folder):
    os.environ["LOGNAME"] = "user"
    with tempfile.TemporaryDirectory() as scratch, temporal_server(Path(scratch)) as address:
        for scenario in (*WITH_A_WORKER, *WITH_THEIR_OWN):
            Path(folder).mkdir(parents=True)
            try:
                for number, history in enumerate(record(scenario, folder, address), 1):
                    with (FIXTURES / f"{release}-{scenario.__name__}-{number}.json").open("x") as file:
                        file.write(without_hosts(history) + "\n")
            finally:
                os.chdir(scratch)
                shutil.rmtree(folder)


if __name__ == "__main__":
    keep(*sys.argv[1:])
