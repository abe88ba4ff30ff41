"""The worker starts the runs of ticks, and wakes runs."""

import time
from datetime import UTC, datetime, timedelta

import pytest

import skillpin
from kit import add_work, work
from skillpin_plugins.sdk.schedules import Timetable
from skillpin_plugins.sqlite.journal import _DUE_RUNS
from timekit import DAY, Workers, journal_of, pass_time, scheduled_flow, seconds, three_workers_across_a_restart


@pytest.fixture(autouse=True)
def skills(project):
    project.write("skillpin.yaml", "durability: normal\n")
    add_work(project)


def runs(project):
    with skillpin.Project(project.root) as opened:
        return opened.runs(1000)


def daily_far_from_now():
    """A daily schedule whose last tick was about twelve hours ago, and that tick."""
    tick = (datetime.now(UTC) - timedelta(hours=12)).replace(minute=0, second=0, microsecond=0)
    return f"0 {tick.hour} * * *", tick.isoformat()


@pytest.mark.parametrize(
    ("schedule", "interval"), [("* * * * * *", 1), pytest.param("* * * * *", 60, marks=pytest.mark.long)]
)
def test_three_workers_start_one_run_for_each_tick_across_a_restart(project, schedule, interval):
    three_workers_across_a_restart(project, schedule, interval, lambda: [run.caller["time"] for run in runs(project)])
    assert len(set(project.lines())) == len(project.lines())


def test_after_downtime_only_the_latest_tick_runs_and_gc_does_not_bring_it_back(project):
    schedule, latest = daily_far_from_now()
    scheduled_flow(project, schedule)
    with Workers(project) as workers:
        workers.start()
        workers.wait_for(lambda: "runs at" in workers.log)
        workers.stop()
        assert runs(project) == []  # A new schedule does not fire for the past.

        pass_time(project, 40 * DAY)
        workers.start(2)
        workers.wait_for(lambda: ": succeeded" in workers.log and workers.log.count("runs at") == 3)
        assert "has missed ticks since" in workers.log
        workers.stop()

        project.write("skillpin.yaml", "retention: 1ms\n")
        project("gc")
        assert runs(project) == []
        scheduled_flow(project, "* * * * * *", "clock", "clock")
        workers.start()
        workers.wait_for(lambda: project.lines().count("clock") >= 2)
    assert [line for line in project.lines() if line != "clock"] == [latest]


def test_edits_go_live(project):
    scheduled_flow(project, daily_far_from_now()[0], label="never")
    with Workers(project) as workers:
        workers.start()
        workers.wait_for(lambda: "runs at" in workers.log)
        edited = time.time()
        scheduled_flow(project, "* * * * * *", label="first")
        workers.wait_for(lambda: "first" in project.lines())
        scheduled_flow(project, "* * * * * *", label="second")
        workers.wait_for(lambda: "second" in project.lines())

        (project.root / "flows/main.yaml").unlink()
        scheduled_flow(project, "* * * * * *", "other", "other")
        workers.wait_for(lambda: project.lines().count("other") >= 2)
    ticks = {
        name: [seconds(run.caller["time"]) for run in runs(project) if run.flow == name] for name in ("main", "other")
    }
    assert min(ticks["main"]) > edited
    assert max(ticks["main"]) <= min(ticks["other"])
    assert "never" not in project.lines()


def test_the_latest_of_very_many_missed_ticks_is_found_without_going_through_them():
    timetable = Timetable("f", skillpin.Schedule("* * 3 * * *"))
    now = datetime(2030, 1, 1, 12, tzinfo=UTC)
    assert timetable.due(datetime(1971, 1, 1, tzinfo=UTC), now) == [now.replace(hour=3, minute=59, second=59)]


def test_workers_wake_each_run_once_and_in_its_own_folder(project, monkeypatch):
    nap = "steps:\n  nap: {uses: std/sleep@1.0.0, with: {duration: 3d}}\n"
    flow = project.root / project.flow(nap + work("after", "needs: nap"))
    for _ in range(5):
        project.run(flow)
    project.run(project.flow("steps:\n" + work("pay", "approve: 'Go?', expires: 2d"), "asks"))
    later = project.run(project.flow(nap.replace("3d", "4d"), "later"))
    monkeypatch.chdir(project.write("inner/empty", "").parent)
    project.run(flow)

    pass_time(project, 3 * DAY)
    with Workers(project) as workers, skillpin.Project(project.root) as opened:
        workers.start(2)
        workers.wait_for(lambda: sum(bool(run.ended_at) for run in opened.runs()) == 7)
        assert opened.get_run(later.id).status == "paused"
        assert opened.runs(flow="asks")[0].error["code"] == "expired"
    assert project.lines() == ["after"] * 5
    assert project.lines("inner/log") == ["after"]


def test_finding_due_runs_reads_no_run_that_has_ended(project):
    project.run("demo/work@1.0.0")
    with journal_of(project) as journal:
        plan = journal.execute(f"EXPLAIN QUERY PLAN {_DUE_RUNS}", [0]).fetchall()
    assert plan[0][3] == "SEARCH runs USING INDEX runs_by_status (status=?)"
