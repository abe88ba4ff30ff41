"""What observers, metrics, traces and followers learn of a run on Temporal."""

import asyncio

import httpx2
import pytest

import skillpin
from collector import Collector
from eventkit import worker
from kit import add_work, finish, serving, wait_for, work
from mcp_caller import Caller
from skillpin_plugins.stats.metrics import Metrics
from temporal_kit import OnTemporal, Seen

pytestmark = pytest.mark.services

TWO = "steps:\n" + work("a") + work("b", "needs: a", gate="go")


@pytest.fixture
def project(project, temporal):
    folder = OnTemporal(project.root, temporal, "heartbeat: 3s")
    add_work(folder)
    return folder


def counted(seen, name, **labels):
    """A metric of the process that has seen these events."""
    metrics = Metrics()
    for event in seen.events:
        metrics.observe(event)
    return metrics._registry.get_sample_value(f"skillpin_{name}", labels) or 0


def test_the_workers_count_a_run_once_though_it_moves_and_whoever_waits_for_it_gets_copies(project, caplog):
    first, second, waiting = Seen(), Seen(), Seen()
    with project.worker(first):
        project.do("run", project.flow(TWO), id="r", detach=True)
        wait_for(lambda: "b" in project.lines(), 60)
    assert "Traceback" not in caplog.text
    project.write("go", "")
    with project.worker(second), skillpin.Project(project.root, plugins=[waiting]) as opened:
        assert asyncio.run(opened.resume("r")).status == "succeeded"
    assert first.statuses(None) + second.statuses(None) == ["running", "succeeded"]
    assert first.statuses("a") + second.statuses("a") == ["running", "succeeded"]
    assert waiting.statuses(None) == ["running", "succeeded"]
    assert all(event.is_copy for event in waiting.events)
    workers = first, second
    everyone = *workers, waiting
    assert [counted(seen, "runs_total", flow="main", status="succeeded") for seen in everyone] == [0, 1, 1]
    assert [counted(seen, "calls_total", skill="demo/work@1.0.0", status="succeeded") for seen in workers] == [1, 1]
    assert counted(second, "running") == counted(waiting, "running") == 0


def test_a_server_that_works_counts_a_detached_run_and_one_that_it_waits_for_once_each(project):
    with serving(project, "--worker") as server:
        assert not Caller(server).ask("tools/call", name="demo__work", arguments={})["isError"]
        project.do("run", project.flow("steps:\n" + work("a")), detach=True)

        def metrics():
            text = httpx2.get(f"{server.url}/metrics", verify=False).text
            return 'skillpin_runs_total{flow="main",status="succeeded"} 1.0' in text and text

        text = wait_for(metrics, 60, 0.2)
    assert 'skillpin_runs_total{flow="demo/work@1.0.0",status="succeeded"} 1.0' in text
    assert 'skillpin_calls_total{skill="demo/work@1.0.0",status="succeeded"} 2.0' in text
    assert "skillpin_running 0.0" in text


def test_a_detached_run_is_one_whole_trace_though_its_worker_drains_and_another_ends_it(project):
    with Collector() as collector:
        with worker(project, "--drain", "60s", env=collector.env) as first:
            project.do("run", project.flow(TWO + work("c", "needs: b")), id="r", detach=True)
            wait_for(lambda: "b" in project.lines(), 90)
            first.terminate()
            wait_for(lambda: "drain" in project.read(".worker").lower())
            project.write("go", "")
            finish(first)
        with worker(project, env=collector.env):
            run = project.do("resume", "r")
        attempt = "    attempt demo/work@1.0.0"
        assert collector.tree() == ["run main", "  step a", attempt, "  step b", attempt, "  step c", attempt]
    assert (run.warnings, project.lines()) == ([], ["a", "b", "c"])


REPORTS = """
import asyncio, os, skillpin
async def main(ctx: skillpin.Context):
    for done in range(1, 1001):
        ctx.progress(done, 1001, "on the way")
    while not os.path.exists("go"):
        await asyncio.sleep(0.01)
    ctx.progress(1001, 1001, "there")
"""


def test_progress_reaches_whoever_follows_while_the_attempt_runs_and_swells_no_history(project):
    project.skill("it", "", REPORTS)
    seen = Seen()
    followed = []

    def on_event(event):
        if event.type == "progress":
            followed.append(event.data["done"])
            project.write("go", "")

    with project.worker(seen), skillpin.Project(project.root) as opened:
        project.do("run", "demo/it", id="r", detach=True)
        with opened.following(on_event):
            assert asyncio.run(opened.follow("r")).status == "succeeded"
    assert followed[-2:] == [1000, 1001]
    assert followed == sorted(set(followed))
    assert [event.data["done"] for event in seen.events if event.type == "progress"] == list(range(1, 1002))
    (history,) = project.histories()
    assert len(history.events) < 25
    assert sum(event.ByteSize() for event in history.events) < 30_000
