"""On Temporal, only a lost worker repeats an attempt, and not for ever."""

import pytest

from eventkit import worker
from kit import add_work, wait_for, work
from temporal_kit import OnTemporal, replay

pytestmark = pytest.mark.services

LARGE = "import secrets\ndef main():\n    print('in', file=open('log', 'a'), flush=True)\n    return secrets.token_hex(400_000)"


def test_a_result_that_cannot_be_stored_fails_once_with_the_cause(project, temporal):
    project = OnTemporal(project.root, temporal, "values: blocked/values")
    project.write("blocked", "A file, so that no folder can be made below it.")
    project.skill("it", "outputs: {text: string}", LARGE)
    with project.worker():
        run = project.run("demo/it")
    assert run.error["code"] == "engine-error"
    assert "cannot store a large value: Not a directory" in run.error["message"]
    assert project.lines() == ["in"]
    replay(project.histories(), project.root)


def test_a_step_that_kills_its_workers_is_given_up(project, temporal):
    project = OnTemporal(project.root, temporal, "heartbeat: 1s")
    project.skill(
        "it", "", "import os\ndef main():\n    print('in', file=open('log', 'a'), flush=True)\n    os._exit(1)"
    )
    project.do("run", "demo/it", id="r", detach=True)
    for _ in range(4):
        with worker(project) as doomed:
            doomed.wait(120)
    with worker(project):
        error = project.do("resume", "r").error
    assert error["message"] == "its worker was lost 4 times while it ran"
    assert project.lines() == ["in"] * 4


def test_a_step_whose_worker_was_stopped_runs_again_with_a_warning(project, temporal):
    project = OnTemporal(project.root, temporal, "heartbeat: 3s")
    add_work(project)
    project.do("run", project.flow("steps:\n" + work("a", gate="go")), id="r", detach=True)
    with worker(project):
        wait_for(project.lines, 60)
    project.write("go", "")
    with project.worker():
        run = project.do("resume", "r")
    assert run.status == "succeeded"
    assert [warning["code"] for warning in run.warnings] == ["ran-again"]
