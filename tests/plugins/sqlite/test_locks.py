"""While another connection holds the journal's lock, the event loop goes on, and the writes land afterwards.

Nothing is timed. The lock is held and released by a task on the same loop, so a write that blocked the loop could
never get it.
"""

import asyncio
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest

import skillpin
from kit import add_work, statuses, work
from skillpin_plugins.sqlite import database


@pytest.fixture(autouse=True)
def flows(project):
    add_work(project)
    project.write("skillpin.yaml", "durability: normal")
    project.flow("steps:\n" + work("a", gate="gate") + work("b", "needs: a"), "gated")
    project.flow("steps:\n" + work("a", "approve: Sure?"), "asking")
    project.do("run", "flows/asking.yaml", id="paused")


@pytest.fixture
def refusals(monkeypatch):
    """A list that grows whenever SQLite says that the journal is locked."""
    found, translate = [], database.journal_error
    monkeypatch.setattr(database, "journal_error", lambda *arguments: found.append(1) or translate(*arguments))
    return found


@contextmanager
def locked(statements="BEGIN IMMEDIATE"):
    with closing(sqlite3.connect(".skillpin/runs.db", isolation_level=None)) as other:
        other.executescript(statements)
        yield


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.002)


def on_a_loop(test, **options):
    async def main():
        async with skillpin.Project(**options) as opened:
            return await test(opened)

    return asyncio.run(main())


WRITES = {
    "start": (lambda opened: opened.run("demo/work"), "succeeded"),
    "start with an id": (lambda opened: opened.run("demo/work", id="new"), "succeeded"),
    "answer": (lambda opened: opened.answer("paused", True), "succeeded"),
    "resume": (lambda opened: opened.resume("paused"), "paused"),
    "cancel": (lambda opened: opened.cancel("paused"), "cancelled"),
}


@pytest.mark.parametrize("write", WRITES)
def test_reads_are_served_while_a_write_waits(project, refusals, write):
    begin, status = WRITES[write]

    async def test(opened):
        with locked():
            writing = asyncio.create_task(begin(opened))
            await until(lambda: len(refusals) > 2)
            assert [(run.id, run.status) for run in opened.runs()] == [("paused", "paused")]
            assert not writing.done()
            assert project.lines() == []
        return await writing

    run = on_a_loop(test)
    assert run.status == status
    with skillpin.Project() as later:
        assert later.get_run(run.id).status == status


def test_a_step_waits_until_the_one_before_it_is_recorded(project, refusals):
    async def test(opened):
        running = asyncio.create_task(opened.run("flows/gated.yaml", id="r"))
        await until(lambda: project.lines() and opened.get_run("r").steps["a"]["status"] == "running")
        with locked():
            project.write("gate", "")
            await until(lambda: len(refusals) > 2)
            assert statuses(opened.get_run("r")) == {"a": "running", "b": "pending"}
            assert project.lines() == ["a"]
        return await running

    assert statuses(on_a_loop(test)) == {"a": "succeeded", "b": "succeeded"}
    assert project.lines() == ["a", "b"]


def test_a_finished_step_is_recorded_although_its_run_is_interrupted_while_it_waits(project, refusals):
    async def test(opened):
        running = asyncio.create_task(opened.run("flows/gated.yaml", id="r"))
        await until(lambda: project.lines() and opened.get_run("r").steps["a"]["status"] == "running")
        with locked():
            project.write("gate", "")
            await until(lambda: refusals)
            while not running.done():  # As a user does who keeps pressing Ctrl-C.
                running.cancel()
                await asyncio.sleep(0.002)

    on_a_loop(test)
    assert project.do("resume", "r").status == "succeeded"
    assert project.lines() == ["a", "b"]


def test_a_step_that_is_not_yet_written_is_recalled_all_the_same(project, refusals):
    """The flow's timeout ends the wait for the lock, and the scheduler then goes through the flow again."""
    steps = work("a", "always: true", gate="gate") + work("last", "needs: a, always: true")
    flow = project.flow("timeout: 1s\nsteps:\n" + steps)

    async def test(opened):
        running = asyncio.create_task(opened.run(flow, id="r"))
        await until(project.lines)
        with locked():
            project.write("gate", "")
            await until(lambda: "last" in project.lines() or project.lines().count("a") > 1)
        with pytest.raises(skillpin.RunError, match="timeout"):
            await running

    on_a_loop(test)
    assert project.lines() == ["a", "last"]


def test_opening_waits_for_a_lock_that_keeps_even_readers_out(refusals):
    async def test(opened):
        with locked("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE"):
            running = asyncio.create_task(opened.run("demo/work", id="new"))
            await until(lambda: len(refusals) > 2)
            assert not running.done()
        return await running

    assert on_a_loop(test).status == "succeeded"


def test_a_synchronous_write_waits_in_its_own_thread(refusals):
    async def test(opened):
        with locked():
            appending = asyncio.create_task(asyncio.to_thread(opened.topics.append, "topic", "key", 1))
            await until(lambda: len(refusals) > 2)
            assert opened.topics.read("topic") == []
        await appending
        return opened.topics.read("topic")

    assert [message["content"] for message in on_a_loop(test)] == [1]


def test_the_loop_goes_on_while_a_project_closes():
    is_closing, has_served = threading.Event(), threading.Event()
    outcomes = []

    class Slow:
        @skillpin.hookimpl
        def skillpin_project_closing(self):
            is_closing.set()
            outcomes.append(has_served.wait(30))

    async def serve():
        await until(is_closing.is_set)
        has_served.set()

    async def test(opened):
        return asyncio.create_task(serve())

    on_a_loop(test, plugins=[Slow()])
    assert outcomes == [True]
