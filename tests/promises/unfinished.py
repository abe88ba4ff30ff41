"""A project whose runs were left at each point from which a run can go on.

`python -m promises.unfinished NAME`, in `tests`, keeps today's as a fixture.
"""

import json
import sys
import tempfile
from pathlib import Path

from kit import Folder, add_flow_skill, add_work, finish, wait_for, work
from promises.histories import TALKS
from promises.stored import FIXTURES as STORED
from promises.stored import archive, forget_folder
from scripted import ScriptedModel, calls

FIXTURES = STORED / "unfinished"
AGENT = """
name: agent
version: 1.0.0
prompt: prompt.md
outputs: {text: string}
tools: [demo/work@1.0.0, std/ask@1.0.0]
checks: [{that: outputs.text == 'Good.', message: Say it well.}]
retry: {attempts: 3, backoff: 0}
budget: {tokens: 5000}
"""
GATED = "gate: \"${{ 'go' if %s else '' }}\""
# Each is killed once its steps have logged so many lines and the journal shows the named step as under way.
KILLED = {
    "once": (work("a") + work("b", "needs: a, at_most_once: true", gate="go"), 2, "b"),
    "loop": ("  a: {uses: demo/work@1.0.0, for_each: [0, 1, 2, 3], concurrency: 1, with: {name: '${{ item }}', " + GATED % "item == 2" + "}}\n", 3, "a[2]"),
    "rounds": ("  a: {uses: demo/work@1.0.0, repeat: {until: outputs.attempt > 2}, with: {name: round, " + GATED % "previous.attempt is defined" + "}}\n", 2, "a"),
    "retrying": (work("a", "retry: {attempts: 2, backoff: 30s}", fails=1), 1, "a"),
}  # fmt: skip
PAUSED = {
    "calls": "  a: {uses: demo/talks@1.0.0}\n",
    "agent": "  a: {uses: demo/agent@1.0.0}\n",
    "checked": work("a", "checks: [{uses: demo/judge@1.0.0}]"),
    "rejected": "  a: {uses: demo/inner@1.0.0, retry: {attempts: 2, backoff: 0}, checks: [{that: outputs.ok}]}\n",
    "cancelled": work("a", "approve: Sure?") + work("z", "needs: a, always: true"),
}
RUNS = (*KILLED, *PAUSED)


def kill(project, name):
    steps, lines, path = KILLED[name]
    process = project.start("run", project.flow("steps:\n" + steps, name), "--id", name)
    wait_for(lambda: len(project.lines()) == lines)
    wait_for(lambda: path.partition("[")[0] in project("runs", name).out)
    process.kill()
    finish(process)
    (project.root / "log").unlink()


def use(project, model):
    add_work(project)
    project.write("skillpin.yaml", model.settings())
    project.skill("talks", "requires: [demo/work@1.0.0]\noutputs: {size: integer}", TALKS)
    judge = "import skillpin\nasync def main(ctx: skillpin.Context): return await ctx.ask('Fine?', 'boolean')"
    project.skill("judge", "outputs: {ok: boolean}", judge)
    inner = (
        "steps:\n" + work("x") + "  y: {uses: demo/judge@1.0.0, needs: x}\noutputs: {ok: '${{ steps.y.outputs.ok }}'}"
    )
    add_flow_skill(project, "inner", inner, "outputs: {ok: boolean}")
    project.write("skill_packs/demo/agent/skill.yaml", AGENT)
    project.write("skill_packs/demo/agent/prompt.md", "Do it.")
    model.replies = ["Bad.", calls(("demo__work", {"name": "tool"}), ("std__ask", {"question": "Why?"}))]
    for name in KILLED:
        kill(project, name)
    for name, steps in PAUSED.items():
        assert project("run", project.flow("steps:\n" + steps, name), "--id", name).code == 3
    user = {"LOGNAME": "user"}
    assert project("answer", "rejected", "no", env=user).code == 3
    assert project("cancel", "cancelled", env=user).code == 0


def keep(name):
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        project = Folder(Path(folder, "project").resolve())
        use(project, model)
        model.shutdown()
        forget_folder(project)
        project.write("shown.json", json.dumps({each: project("runs", each, "--json").json for each in RUNS}))
        (project.root / "skillpin.yaml").unlink()
        archive(project, FIXTURES / f"{name}.zip", folder)


if __name__ == "__main__":
    keep(sys.argv[1])
