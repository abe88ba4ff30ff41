"""The ticks of a schedule, and the faults of one."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest

from flowkit import add_shop, python_flow
from kit import add_work, work
from skillpin import Schedule

# They change their clocks at night, at midnight, by half an hour, by two hours, or four times a year.
ZONES = "Europe/Berlin America/New_York America/Santiago America/Havana Australia/Lord_Howe Antarctica/Troll Africa/Casablanca Pacific/Chatham Asia/Beirut".split()
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def between(schedule, start, end):
    return list(takewhile(lambda tick: tick <= end, schedule.ticks(start)))


def changes_of_the_clocks():
    """Some zones and years, with a moment in the day before each change."""
    chosen = random.Random(18)
    for name in ZONES:
        for year in chosen.sample(range(2015, 2045), 3):
            days = [datetime(year, 1, 1, tzinfo=UTC) + number * DAY for number in range(365)]
            zone = ZoneInfo(name)
            for day in days:
                if day.astimezone(zone).utcoffset() != (day + DAY).astimezone(zone).utcoffset():
                    yield chosen, zone, day


def test_a_daily_tick_comes_once_a_day_at_the_first_moment_that_the_clock_has_reached_it():
    moved = doubled = 0
    for chosen, zone, day in changes_of_the_clocks():
        for hour in (23, 0, 1, 2, 3):
            minute = chosen.randrange(60)
            schedule = Schedule(chosen.choice(["", "0 "]) + f"{minute} {hour} * * *", zone.key)
            first = (day - 2 * DAY).astimezone(zone).replace(hour=hour, minute=minute)
            ticks = [tick.astimezone(UTC) for tick in islice(schedule.ticks(first), 5)]
            for number, tick in enumerate(ticks, 1):
                wall = first.replace(tzinfo=None) + number * DAY
                shown = [
                    (tick + minutes * HOUR / 60).astimezone(zone).replace(tzinfo=None)
                    for minutes in (0, -1, -30, -60, -120)
                ]
                assert shown[0] >= wall > max(shown[1:]), (schedule, tick)
                moved += shown[0] != wall
                doubled += wall.replace(tzinfo=zone).utcoffset() > wall.replace(tzinfo=zone, fold=1).utcoffset()
            # A worker that starts at any moment sees the same ticks.
            for start in (tick + offset * HOUR / 2 for tick in ticks[:4] for offset in range(5)):
                assert next(schedule.ticks(start)).astimezone(UTC) == min(tick for tick in ticks if tick > start)
    assert moved > 15
    assert doubled > 15


def test_an_hourly_tick_comes_whenever_the_clock_shows_its_minute():
    for chosen, zone, day in changes_of_the_clocks():
        minute = chosen.choice([0, 15, 30, 45])
        quarters = (day + number * HOUR / 4 for number in range(1, 97))
        expected = [time for time in quarters if time.astimezone(zone).minute == minute]
        ticks = between(Schedule(f"{minute} * * * *", zone.key), day, day + DAY)
        assert [tick.astimezone(UTC) for tick in ticks] == expected, (zone, day)


def test_the_ticks_that_a_gap_swallows_become_one():
    ticks = Schedule("*/20 2,3 * * *", "Europe/Berlin").ticks(datetime(2027, 3, 28, tzinfo=UTC))
    assert [f"{tick:%d %H:%M}" for tick in islice(ticks, 4)] == ["28 03:00", "28 03:20", "28 03:40", "29 02:00"]


@pytest.mark.parametrize(
    ("on", "code", "column", "words"),
    [
        ("{schedule: '0 25 * * *'}", "bad-schedule", 16, "bad hour"),
        ("{schedule: '@daily'}", "bad-schedule", 16, "wrong number of fields"),
        ("{schedule: '0 0 * * 1#2/3'}", "bad-schedule", 16, "not a cron expression"),
        ("{schedule: '0 0 30 2 *'}", "bad-schedule", 16, "bad day-of-month"),
        ("{schedule: '0 0 */20 * 1#2'}", "bad-schedule", 16, "never comes"),
        ("{schedule: '0 3 * * *', timezone: Europe/Berln}", "bad-schedule", 39, 'Did you mean "Europe/Berlin"'),
        ("{schedule: '0 3 * * *', timezone: ../x}", "bad-schedule", 39, "no time zone"),
        ("{schedule: '0 3 * * *', timezone: Europe}", "bad-schedule", 39, "no time zone"),
        ("{schedule: '0 3 * * *', event: a.b}", "bad-value", 5, "either"),
        ("{event: a.b, timezone: UTC}", "bad-value", 28, "without `schedule`"),
        ("{shedule: '0 3 * * *'}", "unknown-key", 6, 'Did you mean "schedule"'),
    ],
)
def test_a_wrong_schedule_is_one_fault_at_its_place(project, on, code, column, words):
    add_work(project)
    project.flow(f"on: {on}\nsteps:\n" + work("a"))
    (fault,) = project.check()
    assert (fault.code, fault.line, fault.column) == (code, 1, column)
    assert words in str(fault)


@pytest.mark.parametrize("expression", ["*/5 * * * *", "* * * * *"])
def test_an_expression_that_yaml_takes_for_an_alias_is_shown_in_quotes(project, expression):
    project.flow(f"on:\n  schedule: {expression}\n")
    assert f'schedule: "{expression}"' in project.check()[0].hint


def test_a_tick_must_give_each_required_input_and_has_only_a_time(project):
    add_work(project)
    rest = "inputs: {day: string}\nsteps:\n" + work("a")
    project.flow("on: {schedule: '0 3 * * *'}\n" + rest, "a")
    project.flow("on: {schedule: '0 3 * * *', with: {day: '${{ event.payload }}'}}\n" + rest, "b")
    missing, unknown = project.check()
    assert missing.code == "missing-input"
    assert "payload" in unknown.message


def test_show_gives_the_next_ticks_of_a_python_flow(project):
    add_shop(project)
    keys = '(on={"schedule": "0 3 * * *", "timezone": "Asia/Kolkata", "with": {"at": "${{ event.time }}"}})'
    flow = python_flow(project, "pass", signature="at: str", keys=keys)
    shown = project("show", flow, "--json").json
    ticks = shown.get("flow", shown)["schedule"]["next"]
    assert [tick[10:] for tick in ticks] == ["T03:00:00+05:30"] * 5
    assert datetime.fromisoformat(ticks[0]) - datetime.now(UTC) <= DAY
    assert ticks[1] in project("show", flow).out
