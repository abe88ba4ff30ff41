"""`serve` under calls, edits, installs and dying MCP servers, all at once."""

import itertools
import json
import os
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import pytest

import tool_server
from kit import serving, skill_files, wait_for
from mcp_caller import Caller

FLOW = """
inputs: {v: integer}
steps:
  a: {uses: demo/it@1.0.0, with: {v: "${{ inputs.v }}"}}
  b: {uses: text/it@1.0.0, with: {v: "${{ inputs.v }}"}, needs: a}
  c: {uses: demo/it@1.0.0, with: {v: "${{ inputs.v }}"}, needs: b}
  d: {uses: text/it@1.0.0, with: {v: "${{ inputs.v }}"}, needs: c}
outputs:
  v: ["${{ steps.a.outputs.v }}", "${{ steps.b.outputs.v }}", "${{ steps.c.outputs.v }}", "${{ steps.d.outputs.v }}"]
"""
CONTRACT = "inputs: {v: integer}\noutputs: {v: array}"
TOOLS = {
    "add": "inputs: {first: integer, b: integer}\nmcp: {server: t, tool: add}\nrename: {first: first-term}\nresult: {v: \"${{ response['the sum'] }}\"}",
    "pid": "mcp: {server: t, tool: about}\nresult: {v: '${{ response.pid }}'}",
    "die": "mcp: {server: t, tool: die}",
}  # fmt: skip
# How much the median of the last quarter may be above that of the second. The first is for warming up.
GROWTH = {"MB": 12, "threads": 4, "open files": 6}


def code(edition):
    return f"def main(v):\n    from .helper import N\n    return [v, {edition}, N]"


def usage(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    files = len(os.listdir(f"/proc/{pid}/fd"))
    return {"MB": int(status["VmRSS"].split()[0]) / 1024, "threads": int(status["Threads"]), "open files": files}


class Soak:
    """Each of its public methods is one round of one sort of load, which checks what it is answered."""

    def __init__(self, project, env):
        self._project, self._env = project, env
        self._live = 0  # The newest edit that a call has shown.
        self._wheels = [
            env.release("text", f"1.{n}.0", {**skill_files("it", CONTRACT, code(n)), "it/helper.py": f"N = {n}"})
            for n in (0, 1)
        ]
        env.install(self._wheels[0])
        project.skill("it", CONTRACT, code(0))
        project.write("skill_packs/demo/it/helper.py", "N = 0")
        project.flow(FLOW)
        for name, rest in TOOLS.items():
            project.write(
                f"skill_packs/t/{name}/skill.yaml", f"name: {name}\nversion: 1.0.0\noutputs: {{v: {{}}}}\n{rest}"
            )
        project.write("skill_packs/t/pack.yaml", "name: t\nversion: 1.0.0")
        server = {"command": [sys.executable, tool_server.__file__]}
        project.write("skillpin.yaml", json.dumps({"mcp": {"t": server}}))

    def call_a_flow(self, caller, n):
        live = self._live
        answer = caller.call("flow__main", v=n)
        assert isinstance(answer, list), answer
        edition, release = answer[0][1], answer[1][1]
        assert answer == [[n, edition, 0], [n, release, release]] * 2
        assert edition >= live

    def call_a_tool(self, caller, n):
        answer = caller.call("t__add", first=n, b=2)
        assert answer in (n + 2, "crashed")
        return answer == "crashed"

    def edit(self, caller, n):
        if n % 3 == 0:
            self._project.write("skill_packs/demo/it/code.py", "def main(:")
            time.sleep(0.2)
            assert caller.call("demo__it", v=n) == [n, self._live, 0]
        self._project.write("skill_packs/demo/it/code.py", code(n))
        wait_for(lambda: caller.call("demo__it", v=n) == [n, n, 0], pause=0.05)
        self._live = n

    def install(self, caller, n):
        self._env.install(self._wheels[n % 2])
        wait_for(lambda: caller.call("text__it", v=n) == [n, n % 2, n % 2], pause=0.1)

    def kill_a_server(self, caller, n):
        pid = wait_for(lambda: isinstance(answer := caller.call("t__pid"), int) and answer, pause=0.1)
        time.sleep(1)
        if n % 2:
            os.kill(pid, signal.SIGKILL)
        else:
            assert caller.call("t__die") == "crashed"
        wait_for(lambda: not Path(f"/proc/{pid}").exists())


@pytest.mark.cold  # The memory of a fork grows as it touches what it shares.
@pytest.mark.parametrize("seconds", [8, pytest.param(600, marks=pytest.mark.long)])
def test_serve_gives_no_wrong_answer_and_stays_flat(project, env, seconds):
    soak, rounds, samples, is_over = Soak(project, env), Counter(), [], threading.Event()

    def repeat(load, is_modern=True):
        caller = Caller(server, is_modern)
        try:
            for n in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count(1)):
                has_failed = load(caller, n)
                rounds[load.__name__ + " (failed)" * bool(has_failed)] += 1
        finally:
            is_over.set()
            caller.http.close()

    loads = [soak.call_a_flow, soak.call_a_tool, soak.edit, soak.install, soak.kill_a_server]
    with serving(project) as server, ThreadPoolExecutor(len(loads) + 1) as threads:
        running = [threads.submit(repeat, load) for load in loads] + [threads.submit(repeat, soak.call_a_flow, False)]
        try:
            wait_for(lambda: is_over.is_set() or all(rounds[load.__name__] > 1 for load in loads), 200, 0.1)
            while len(samples) < 200 and not is_over.wait(seconds / 200):
                samples.append(usage(server.pid))
        finally:
            is_over.set()
        for each in running:
            each.result()
    before, after = (
        {what: median(each[what] for each in samples[at : at + 50]) for what in GROWTH} for at in (50, 150)
    )
    print(dict(rounds), before, after)
    assert [what for what, most in GROWTH.items() if after[what] - before[what] > most] == []
    assert "Traceback" not in server.log.read_text()
