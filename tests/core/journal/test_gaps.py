"""The time that a run has worked, apart from the time that it stood still."""

import re
import sqlite3
import time
from contextlib import closing

import pytest

import skillpin
from kit import add_work, finish, wait_for, work
from skillpin.journal import gaps

HOUR = 3600


@pytest.fixture
def later(monkeypatch):
    """Moves the clock of this process on by an hour."""
    from skillpin.execution.recorder import RunRecorder

    real, hours = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + HOUR * len(hours))
    monkeypatch.setitem(RunRecorder.__init__.__kwdefaults__, "now", time.time)
    return lambda: hours.append(1)


def test_the_waits_for_an_answer_and_for_a_resume_are_gaps(project, later):
    add_work(project)
    run = project.run(project.flow("steps:\n" + work("a", "approve: 'Go?'", fails=1)))
    assert (run.seconds, run.gaps) == (None, [])
    later()
    project.do("resume", run.id)  # It finds nothing to do.
    later()
    assert project.do("answer", run.id, True).status == "failed"
    later()
    run = project.do("resume", run.id)
    assert (run.status, round(run.seconds / HOUR)) == ("succeeded", 0)
    assert [round(gap["seconds"] / HOUR) for gap in run.gaps] == [1, 1, 1]
    assert not any("after_kill" in gap for gap in run.gaps)

    shown = project("runs", run.id).out
    assert re.search(r"waited +3,6\d\d\.\d s from .*, 3,6\d\d\.\d s from ", shown)
    assert not re.search(r"\d,\d\d\d\.\d s", re.sub("waited.*", "", shown) + project("runs").out)


def test_a_killed_run_stands_still_from_its_last_record(project, later):
    add_work(project)
    process = project.start("run", project.flow("steps:\n" + work("a", gate="go")), "--id", "r")
    with skillpin.Project() as opened:
        wait_for(lambda: project.lines() and opened.get_run("r").steps["a"]["status"] == "running")
    process.kill()
    finish(process)
    assert re.search(r"\na +interrupted ", project("runs", "r").out)
    later()
    project.write("go", "")
    run = project.do("resume", "r")
    assert (round(run.seconds / HOUR), [round(gap["seconds"] / HOUR) for gap in run.gaps]) == (0, [1])
    assert run.gaps[0]["after_kill"]
    assert re.search(r"took +at least .*\nwaited +at most .* before a kill", project("runs", "r").out)
    assert "at least" in project("runs").out


def test_a_gap_begins_at_the_pause_without_a_look_at_the_steps(project, later, monkeypatch):
    add_work(project)
    run = project.run(project.flow("steps:\n" + work("a", "approve: 'Go?'")))
    monkeypatch.delattr(gaps, "_last_activity")
    later()
    assert [round(gap["seconds"] / HOUR) for gap in project.do("answer", run.id, True).gaps] == [1]


def test_the_waits_of_a_run_with_no_gaps_on_record_are_left_out_too(project, later):
    add_work(project)
    run = project.run(project.flow("steps:\n" + work("a", "approve: 'Go?'")))
    later()
    project.do("answer", run.id, True)
    with closing(sqlite3.connect(project.root / ".skillpin/runs.db")) as database, database:
        database.execute("UPDATE runs SET state = '{}'")  # As the first release has left it.
    with skillpin.Project() as opened:
        assert 0 < opened.get_run(run.id).seconds < HOUR / 2


def test_gaps_that_are_no_longer_listed_still_count(project, later, monkeypatch):
    monkeypatch.setattr(gaps, "MAX_GAPS", 2)
    add_work(project)
    run = project.run(project.flow("steps:\n" + work("a", fails=3)))
    for _ in range(3):
        later()
        run = project.do("resume", run.id)
    assert (run.status, len(run.gaps), round(run.seconds / HOUR)) == ("succeeded", 2, 0)
