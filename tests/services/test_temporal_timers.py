"""Sleep, deadlines and schedules on a real Temporal server."""

import asyncio
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import pytest
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import ScheduleBackfill, ScheduleOverlapPolicy

import skillpin
from core.engines import test_timers_on_engines
from flowkit import add_shop
from kit import add_work
from skillpin_plugins.sdk.draining import Drain
from skillpin_plugins.sdk.schedules import Timetable
from skillpin_plugins.temporal import schedules
from temporal_kit import OnTemporal, replay
from timekit import Workers, scheduled_flow, three_workers_across_a_restart

pytestmark = pytest.mark.services


@pytest.fixture
def project(project, temporal):
    folder = OnTemporal(project.root, temporal, "heartbeat: 3s")
    add_shop(folder)
    add_work(folder)
    yield folder

    async def delete_schedules(client):
        for schedule_id in await schedule_ids(folder, client):
            await client.get_schedule_handle(schedule_id).delete()

    folder.ask(delete_schedules)


@pytest.fixture
def opened(project):
    with project.worker(), skillpin.Project(project.root) as engine:
        yield lambda: nullcontext(engine)
    replay(project.histories(), project.root / ".skillpin/values")


TestTimers = type(
    "TestTimers",
    (),
    {name: staticmethod(test) for name, test in vars(test_timers_on_engines).items() if name.startswith("test_")},
)


async def schedule_ids(project, client):
    return [each.id async for each in await client.list_schedules() if each.id.startswith(f"q{project.queue}/")]


def test_a_sleep_is_a_timer_and_no_activity(project):
    flow = project.flow("steps: {nap: {uses: std/sleep@1.0.0, with: {duration: 3d}}}")
    with project.worker():
        run = project.run(flow)
    description = project.ask(lambda client: client.get_workflow_handle(f"q{project.queue}/{run.id}").describe())
    assert not description.raw_description.pending_activities
    timers = [event.timer_started_event_attributes for event in project.histories()[0].events]
    assert max(timer.start_to_fire_timeout.ToTimedelta() for timer in timers) > timedelta(hours=71)


@pytest.mark.parametrize(
    ("schedule", "interval"), [("*/2 * * * * *", 2), pytest.param("* * * * *", 60, marks=pytest.mark.long)]
)
def test_three_workers_start_one_run_for_each_tick_across_a_restart(project, schedule, interval):
    async def ticks(client):
        query = f"TaskQueue = 'q{project.queue}' AND WorkflowType = 'skillpin.run'"
        return [each.id.rpartition("-")[2] async for each in client.list_workflows(query)]

    three_workers_across_a_restart(project, schedule, interval, lambda: project.ask(ticks))
    assert len(project.ask(lambda client: schedule_ids(project, client))) == 1


@pytest.mark.parametrize(
    ("expression", "zone"),
    [
        ("30 2 * * *", "Europe/Berlin"),
        ("30 0 * * SUN", "America/Santiago"),
        ("15 2 * * *", "Australia/Lord_Howe"),
        ("0 * * 3,10 SUN", "Europe/Berlin"),
        ("0 9 13 * FRI", "UTC"),
        ("0,45 0,5 1 1,3 *", "Asia/Kolkata"),
        ("0 22 28,31 2,12 *", "America/Bogota"),
        ("0 9 L * *", "Asia/Kolkata"),
        ("0 23 * * 6#2", "America/New_York"),
    ],
)
def test_temporal_fires_at_every_tick_of_a_year(project, expression, zone):
    schedule = skillpin.Schedule(expression, zone)
    start = datetime.now(UTC).replace(microsecond=1000)
    end = start + timedelta(days=365)

    async def matching_times(client):
        await schedules._create(client, project.queue, Timetable("f", schedule))
        request = ListScheduleMatchingTimesRequest(
            namespace=client.namespace, schedule_id=project.queue, start_time=start, end_time=end
        )
        try:
            reply = await client.workflow_service.list_schedule_matching_times(request)
        finally:
            await client.get_schedule_handle(project.queue).delete()
        return {time.ToSeconds() for time in reply.start_time}

    fired = project.ask(matching_times)
    ticks = {tick.timestamp() for tick in takewhile(end.__ge__, schedule.ticks(start))}
    assert ticks <= fired
    assert ticks == fired or zone != "UTC"


def test_after_downtime_only_the_latest_tick_runs(project):
    latest = (datetime.now(UTC) - timedelta(hours=12)).replace(minute=0, second=0, microsecond=0)
    expression = f"0 {latest.hour} * * *"
    timetable = Timetable("main", skillpin.Schedule(expression))
    schedule_id = f"q{project.queue}/schedules/{timetable.key}"

    async def miss_three_days(client):
        await schedules._create(client, schedule_id, timetable)
        missed = ScheduleBackfill(latest - timedelta(hours=50), datetime.now(UTC), ScheduleOverlapPolicy.ALLOW_ALL)
        await client.get_schedule_handle(schedule_id).backfill(missed)
        await client.get_schedule_handle(schedule_id).trigger()  # At a time that is no tick.

    async def outcomes(client):
        ended = client.list_workflows(f"TaskQueue = '{schedule_id}' AND ExecutionStatus = 'Completed'")
        return sorted([await client.get_workflow_handle(each.id).result() async for each in ended])

    project.ask(miss_three_days)
    scheduled_flow(project, expression)
    with Workers(project) as workers:
        workers.start()
        workers.wait_for(lambda: project.lines() and len(project.ask(outcomes)) == 4)
    assert project.ask(outcomes) == [timetable.run_id(latest), "missed", "missed", "no tick"]
    assert project.lines() == [latest.isoformat()]


def test_workers_of_two_versions_leave_each_other_alone_and_what_nobody_has_goes(project, tmp_path, monkeypatch):
    newer = OnTemporal(tmp_path / "newer", project.address, queue=project.queue)
    add_work(newer)
    scheduled_flow(project, "0 3 29 2 *")
    scheduled_flow(newer, "0 4 29 2 *")
    monkeypatch.setattr(schedules, "_RECONCILE_SECONDS", 0.1)
    spared = []
    delete_if_unserved = schedules._delete_if_unserved

    async def watched(client, schedule_id):
        await delete_if_unserved(client, schedule_id)
        spared.append(schedule_id)

    monkeypatch.setattr(schedules, "_delete_if_unserved", watched)

    async def upgrade(client):
        async def until(condition):
            async with asyncio.timeout(60):
                while not condition(found := await schedule_ids(project, client)):
                    await asyncio.sleep(0.1)
            return found

        with skillpin.Project(project.root) as old, skillpin.Project(newer.root) as new:
            old_worker = asyncio.create_task(schedules.keep_schedules(old, Drain()))
            (first,) = await until(bool)
            created = (await client.get_schedule_handle(first).describe()).info.created_at
            new_worker = asyncio.create_task(schedules.keep_schedules(new, Drain()))
            await until(lambda found: len(found) == len(set(spared)) == 2)
            assert (await client.get_schedule_handle(first).describe()).info.created_at == created

            old_worker.cancel()
            await asyncio.wait([old_worker])
            monkeypatch.setattr(schedules, "_UNSERVED", timedelta())
            assert first not in await until(lambda found: len(found) == 1)
            new_worker.cancel()
            await asyncio.wait([new_worker])

    project.ask(upgrade)
