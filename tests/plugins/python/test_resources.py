"""Resources open once, where they are used, and close once, after their last use."""

import asyncio
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from textwrap import dedent

import pytest

import skillpin
from kit import ended, serving, wait_for

HEAD = """\
from __future__ import annotations
import asyncio, contextlib, os, sqlite3, threading, time, uuid
from typing import Annotated
import skillpin
from skillpin import resource, skill
def log(*words):
    with open("log", "a") as file:
        file.write(" ".join(map(str, words)) + "\\n")
"""
ISOLATIONS = pytest.mark.parametrize("isolation", ["", "isolation='process'"], ids=["here", "worker"])
SKILLS = pytest.mark.parametrize("skill_def", ["def", "async def"])
OPENERS = pytest.mark.parametrize("opener_def", ["def", "async def"])


def pack(project, code, settings=""):
    project.write("skillpin.yaml", f"durability: normal\n{settings}")
    project.write("skill_packs/demo.py", HEAD + dedent(code))


def logged(name, *, kind="def", scope="pack", needs=""):
    """A resource that logs its opening, what is thrown into it, and its closing."""
    return f"""
        @resource(scope={scope!r})
        {kind} {name}({needs}):
            log("open {name}")
            try:
                yield {name!r}
            except BaseException as error:
                log("{name} got", type(error).__name__)
                raise
            finally:
                {"await asyncio.sleep(0.01)" if kind != "def" else "pass"}
                log("close {name}")
    """


@ISOLATIONS
@SKILLS
def test_all_sorts_open_in_order_and_close_in_reverse(project, isolation, skill_def):
    pack(
        project,
        logged("a")
        + logged("b", kind="async def", needs="a: Annotated[str, a]")
        + logged("c", needs="b: Annotated[str, b]")
        + logged("d", scope="step", needs="c: Annotated[str, c], ctx: skillpin.Context")
        + logged("e", scope="step", kind="async def")
        + f"""
        @resource
        def f(): return "f"
        @resource
        async def g(): return "g"
        @resource(scope="step")
        @contextlib.contextmanager
        def h(): yield "h"
        @resource
        @contextlib.asynccontextmanager
        async def i(): yield "i"
        @skill({isolation})
        {skill_def} it(x: str, d: Annotated[str, d], e: Annotated[str, e], f: Annotated[str, f],
               g: Annotated[Missing, g], h: Annotated[str, h], i: Annotated[str, i] | None = None) -> str:
            log("run")
            return x + d + e + f + g + h + i
        """,
    )
    assert project.check() == []
    assert project.lines() == []

    async def twice():
        async with skillpin.Project(project.root) as opened:
            assert opened.skill("demo/it").inputs.names == ("x",)
            return [(await opened.run("demo/it", {"x": x})).outputs["result"] for x in "12"]

    assert asyncio.run(twice()) == ["1defghi", "2defghi"]
    attempt = ["open d", "open e", "run", "close e", "close d"]
    assert project.lines() == ["open a", "open b", "open c", *attempt, *attempt, "close c", "close b", "close a"]


@OPENERS
@SKILLS
def test_concurrent_first_uses_open_it_once(project, opener_def, skill_def):
    sleep = "time.sleep(0.05)" if opener_def == "def" else "await asyncio.sleep(0.05)"
    pack(
        project,
        f"""
        @resource
        {opener_def} slow():
            log("open")
            {sleep}
            return uuid.uuid4().hex
        @skill
        {skill_def} it(slow: Annotated[str, slow]) -> str: return slow
        """,
    )

    async def many():
        async with skillpin.Project(project.root) as opened:
            return await asyncio.gather(*(opened.run("demo/it") for _ in range(12)))

    assert len({run.outputs["result"] for run in asyncio.run(many())}) == 1
    assert project.lines() == ["open"]


@OPENERS
@pytest.mark.parametrize("scope", ["pack", "step"])
def test_one_that_fails_to_open_fails_the_step_and_is_tried_again(project, opener_def, scope):
    pack(
        project,
        logged("first", scope="step")
        + f"""
        @resource(scope={scope!r})
        {opener_def} flaky():
            yield open("ready").read()
        @skill
        def it(first: Annotated[str, first], flaky: Annotated[str, flaky]) -> str: return flaky
        """,
    )
    with skillpin.Project(project.root) as opened, asyncio.Runner() as runner:
        with pytest.raises(skillpin.RunError) as raised:
            runner.run(opened.run("demo/it"))
        error = raised.value.run.error
        assert error["code"] == "resource-failed"
        assert 'the resource "flaky" failed to open: FileNotFoundError' in error["message"]
        assert project.lines() == ["open first", "first got SkillError", "close first"]
        project.write("ready", "yes")
        assert runner.run(opened.run("demo/it")).outputs == {"result": "yes"}


DATABASE = """
    @resource(scope="step")
    def database():
        try:
            with contextlib.closing(sqlite3.connect("db")) as connection, connection:
                connection.execute("PRAGMA foreign_keys = ON")
                yield connection
        finally:
            log("closed")
    @skill({options})
    {skill_def} it(db: Annotated[sqlite3.Connection, database]) -> None:
        db.execute("INSERT INTO child VALUES ({parent})")
        {body}
"""


def run_on_database(project, *, skill_def="def", parent=1, body="", options=""):
    """The code of the run's error, and the number of rows once the connection has closed."""
    pack(project, DATABASE.format(skill_def=skill_def, parent=parent, body=body, options=options))
    with closing(sqlite3.connect("db")) as connection:
        connection.executescript(
            "CREATE TABLE parent (id INTEGER PRIMARY KEY); INSERT INTO parent VALUES (1);"
            "CREATE TABLE child (id REFERENCES parent DEFERRABLE INITIALLY DEFERRED)"
        )
        run = project.run("demo/it")
        project.write("ended", "")
        wait_for(lambda: project.lines() == ["closed"])
        return run.error and run.error["code"], connection.execute("SELECT count(*) FROM child").fetchone()[0]


@SKILLS
@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        ({}, (None, 1)),
        ({"body": "raise KeyError", "options": "errors={KeyError: 'NO_KEY'}"}, ("NO_KEY", 0)),
        ({"parent": 2}, ("resource-failed", 0)),
    ],
    ids=["commits", "rolls-back", "commit-fails"],
)
def test_a_transaction(project, skill_def, case, outcome):
    assert run_on_database(project, skill_def=skill_def, **case) == outcome


@pytest.mark.parametrize(
    ("skill_def", "body"),
    [
        ("def", "while not os.path.exists('ended'): time.sleep(0.01)\n        db.execute('SELECT 1')"),
        ("async def", "await asyncio.sleep(9)"),
        ("async def", "with contextlib.suppress(asyncio.CancelledError): await asyncio.sleep(9)"),
    ],
)
def test_an_attempt_that_timed_out_commits_nothing(project, skill_def, body):
    assert run_on_database(project, skill_def=skill_def, body=body, options="timeout='0.2s'") == ("timeout", 0)


@pytest.mark.parametrize(
    ("handling", "code"),
    [("pass", "exception"), ("1 / 0", "exception"), ("raise skillpin.SkillError('x', 'MINE')", "MINE")],
)
def test_a_generator_may_translate_the_steps_exception_but_not_hide_it(project, handling, code):
    pack(
        project,
        f"""
        @resource(scope="step")
        def guard():
            try:
                yield
            except KeyError:
                {handling}
        @skill(errors={{LookupError: "exception"}})
        def it(_: Annotated[None, guard]) -> None: raise KeyError("own")
        """,
    )
    error = project.run("demo/it").error
    assert error["code"] == code
    assert code == "MINE" or "own" in error["message"]


def test_a_shared_sqlite_connection_fails_every_time_with_the_remedy(project):
    pack(
        project,
        """
        @resource
        def database(): return sqlite3.connect(":memory:")
        @skill
        def it(db: Annotated[sqlite3.Connection, database]) -> None: db.execute("SELECT 1")
        """,
    )
    assert 'Give it `scope="step"`' in project.run("demo/it").error["message"]


def test_a_shared_resource_outlasts_an_abandoned_call_and_the_project_does_not_wait(project):
    pack(
        project,
        logged("a")
        + logged("b")
        + """
        @skill
        def quick(a: Annotated[str, a]) -> None: ...
        @skill(timeout="0.1s")
        def it(b: Annotated[str, b]) -> None:
            while not os.path.exists("ended"): time.sleep(0.01)
        """,
    )
    with skillpin.Project(project.root) as opened:
        ended(opened.run("demo/quick"))
        assert ended(opened.run("demo/it")).error["code"] == "timeout"
    assert project.lines() == ["open a", "open b", "close a"]
    project.write("ended", "")
    wait_for(lambda: project.lines()[-1] == "close b")


ON_LOOP = (
    logged("plain")
    + """
        @resource
        async def client(plain: Annotated[str, plain]):
            loop, task = asyncio.get_running_loop(), asyncio.current_task()
            log("open")
            yield loop
            await asyncio.sleep(0.01)
            log("close", loop is asyncio.get_running_loop(), task is asyncio.current_task())
        @skill
        async def it(loop: Annotated[object, client]) -> bool: return loop is asyncio.get_running_loop()
    """
)
ONCE = ["open plain", "open", "close True True", "close plain"]


def test_each_asyncio_run_has_its_own_async_resources(project):
    pack(project, ON_LOOP)
    with skillpin.Project(project.root) as opened:
        assert [asyncio.run(opened.run("demo/it")).outputs["result"] for _ in range(2)] == [True, True]
        assert project.lines() == ["open plain", *["open", "close True True"] * 2]
    assert project.lines()[-1] == "close plain"


def test_a_project_that_is_closed_on_its_loop_just_before_that_ends(project):
    pack(project, ON_LOOP)

    async def main():
        with skillpin.Project(project.root) as opened:
            await opened.run("demo/it")

    asyncio.run(main())
    wait_for(lambda: project.lines() == ONCE)


def test_a_project_that_is_closed_while_its_loop_stands_still(project):
    pack(project, ON_LOOP)
    with closing(asyncio.new_event_loop()) as loop, skillpin.Project(project.root) as opened:
        loop.run_until_complete(opened.run("demo/it"))
    assert project.lines() == ONCE


def test_a_loop_that_was_closed_first_is_reported(project, caplog):
    pack(project, ON_LOOP)
    with skillpin.Project(project.root) as opened, closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(opened.run("demo/it"))
    assert project.lines() == ["open plain", "open", "close plain"]
    assert "demo/client failed to close" in caplog.text


def test_a_host_that_cancels_every_task_closes_it_and_the_next_use_opens_it(project):
    pack(project, ON_LOOP)

    async def main():
        async with skillpin.Project(project.root) as opened:
            await opened.run("demo/it")
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.wait(others)
            await opened.run("demo/it")

    asyncio.run(main())
    assert project.lines() == ["open plain", *["open", "close True True"] * 2, "close plain"]


@ISOLATIONS
def test_a_failure_to_close_is_logged_without_secrets_and_the_others_still_close(project, caplog, isolation):
    pack(
        project,
        logged("a")
        + f"""
        from pydantic import SecretStr
        class Config(skillpin.Config):
            token: SecretStr
        @resource
        def b(a: Annotated[str, a], config: Config):
            yield
            raise OSError(config.token.get_secret_value())
        @skill({isolation})
        def it(b: Annotated[None, b]) -> None: ...
        """,
        "config: {demo: {token: a-long-secret}}",
    )
    assert project.run("demo/it").status == "succeeded"
    assert project.lines() == ["open a", "close a"]
    assert "OSError: ***" in caplog.text


@pytest.mark.parametrize(
    ("code", "fault", "words"),
    [
        (
            "@resource\ndef a(b: Annotated[int, b]): ...\n@resource\ndef b(a: Annotated[int, a]): ...",
            "resource-ring",
            "a -> b -> a",
        ),
        (
            "@resource(scope='step')\ndef b(): ...\n@resource\ndef a(b: Annotated[int, b]): ...",
            "resource-scope",
            'needs "b"',
        ),
        ("pass\npass\n@resource\ndef a(url: str): ...", "bad-resource", 'nothing fills the parameter "url"'),
        ("pass\npass\n@resource\ndef a(ctx: skillpin.Context): ...", "bad-resource", "outlives"),
    ],
)
@pytest.mark.parametrize("isolation", ["", "isolation: process"], ids=["here", "worker"])
def test_resources_that_cannot_open_are_a_fault_at_their_line(project, code, fault, words, isolation):
    project.skill("it", isolation, f"{HEAD}{code}\ndef main(a: Annotated[int, a]): ...")
    (found,) = project.check()
    assert (found.code, found.file, found.line) == (fault, "skill_packs/demo/it/code.py", HEAD.count("\n") + 3)
    assert words in found.message
    assert found.hint


# Lending

LENDABLE = (
    """
        class Config(skillpin.Config):
            url: str
    """
    + logged("pool", needs="config: Config")
    + logged("session", needs="pool: Annotated[str, pool]")
    + logged("clock")
    + """
        @skill(effects="reads", cache="1h", {})
        def it(session: Annotated[object, session]) -> str: return str(session)
        @skill
        def other(clock: Annotated[object, clock]) -> str: return clock
    """
)


def lending(project, resources, target="demo/it", **options):
    with skillpin.Project(project.root, resources=resources, **options) as opened:
        return asyncio.run(opened.run(target)).outputs["result"]


def test_a_lent_object_replaces_a_resource_and_all_that_only_it_needs(project):
    pack(project, LENDABLE.replace("{}", ""))
    assert lending(project, {"demo/session": "fake", "demo/clock": "noon"}) == "fake"
    assert project.lines() == []
    assert lending(project, {"demo/pool": "fake"}) == "session"
    assert project.lines() == ["open session", "close session"]


def test_the_cache_neither_keeps_nor_gives_a_result_where_something_is_lent(project):
    pack(project, LENDABLE.replace("{}", ""), "config: {demo: {url: x}}")
    given = [{"demo/session": "one"}, {"demo/session": "two"}, {}, {"demo/session": "three"}, {}]
    assert [lending(project, lent) for lent in given] == ["one", "two", "session", "three", "session"]
    assert project.lines().count("open session") == 1


WITHOUT_CONFIG = (
    logged("session")
    + """
        @skill("1.0.0")
        def it(session: Annotated[object, session]) -> str: return str(session)
"""
)


def lent_run(project, session, method, *arguments):
    with skillpin.Project(project.root, resources={"demo/session": session} if session else {}) as opened:
        return opened.get_run(asyncio.run(getattr(opened, method)(*arguments)).id)


@pytest.mark.parametrize(
    ("before", "now", "result"),
    [("fake", None, "session"), (None, "fake", "fake"), ("fake", 7, "7"), ("pool", "same class", "pool")],
)
def test_a_rerun_reuses_a_step_only_if_the_same_is_lent(project, before, now, result):
    pack(project, WITHOUT_CONFIG)
    first = lent_run(project, before, "run", "demo/it")
    assert lent_run(project, now, "rerun", first.id).outputs == {"result": result}


@pytest.mark.parametrize("last", ["fake", None])
def test_a_run_that_goes_on_without_its_lent_resource_says_so_and_is_reused_under_neither(project, last):
    pack(project, WITHOUT_CONFIG)
    uses = "uses: demo/it@1.0.0"
    main = project.flow(f"steps:\n  a: {{{uses}}}\n  b: {{{uses}, needs: [a], approve: Go on}}")
    paused = lent_run(project, "fake", "run", main)
    finished = lent_run(project, None, "answer", paused.id, True)
    assert [warning["code"] for warning in finished.warnings] == ["lending-changed"]
    assert "reused_from" not in lent_run(project, last, "rerun", paused.id).steps["a"]


@pytest.mark.parametrize(
    ("name", "hint"), [("demo/sesion", '"session"?'), ("dmo/session", '"demo"?'), ("session", "pack/")]
)
def test_an_unknown_name_is_refused(project, name, hint):
    pack(project, LENDABLE.replace("{}", ""), "config: {demo: {url: x}}")
    with pytest.raises(skillpin.CheckError) as raised:
        lending(project, {name: "fake"})
    (fault,) = raised.value.faults
    assert fault.code == "unknown-resource"
    assert hint in fault.hint


@pytest.mark.parametrize(("options", "settings"), [("isolation='process'", ""), ("", "engine: {memory: {}}")])
def test_lending_to_another_process_is_refused(project, options, settings):
    pack(project, LENDABLE.replace("{}", options), settings)
    with pytest.raises(skillpin.CheckError, match=r"cannot-lend.*demo/session"):
        lending(project, {"demo/session": "fake"})


@pytest.mark.parametrize(("options", "settings"), [("isolation='process'", ""), ("", "engine: {memory: {}}")])
def test_such_a_refusal_spares_the_other_skills(project, options, settings):
    pack(project, LENDABLE.replace("{}", options), settings)
    assert lending(project, {"demo/session": "fake"}, "demo/other") == "clock"


def test_serve_closes_its_resources_when_it_is_stopped(project):
    from mcp import Client

    async def call(url):
        async with Client(f"{url}/mcp") as client:
            (tool,) = (await client.list_tools()).tools
            return [(await client.call_tool(tool.name, {})).structured_content for _ in range(2)]

    pack(project, ON_LOOP)
    with serving(project, "--expose", "demo/*") as server:
        assert asyncio.run(call(server.url)) == [{"result": True}] * 2
    assert project.lines() == ONCE


# Reloading

UNDER_LOAD = """
    class Config(skillpin.Config):
        number: int
    class Thing:
        def __init__(self, *below):
            self.id, self.below, self.is_open = uuid.uuid4().hex, below, True
            log("open", self.id)
        def use(self):
            if not self.is_open:
                log("misuse", self.id)
            for thing in self.below:
                thing.use()
        def close(self):
            self.use()
            self.is_open = False
            log("close", self.id)
    @resource
    def pool(config: Config):
        with contextlib.closing(Thing()) as thing:
            yield thing
    @resource
    async def client(pool: Annotated[Thing, pool]):
        with contextlib.closing(Thing(pool)) as thing:
            yield thing
            await asyncio.sleep(0.001)
    @resource(scope="step")
    def session(client: Annotated[Thing, client]):
        with contextlib.closing(Thing(client)) as thing:
            yield thing
    @skill
    def plain(session: Annotated[Thing, session], config: Config) -> list[int]:
        time.sleep(0.02)
        session.use()
        return [EDIT, config.number]
    @skill
    async def later(session: Annotated[Thing, session], config: Config) -> list[int]:
        await asyncio.sleep(0.02)
        session.use()
        return [EDIT, config.number]
"""


@pytest.mark.parametrize("reloads", [8, pytest.param(500, marks=pytest.mark.long)])
def test_after_reloads_under_load_each_resource_has_closed_once_and_none_in_use(project, caplog, reloads):
    def write(edit, number):
        if edit == number:
            project.write("skill_packs/demo.py", f"{HEAD}{dedent(UNDER_LOAD)}EDIT = {edit}\n")
        if edit != number or not edit:
            project.write("skillpin.yaml", f"durability: normal\nconfig: {{demo: {{number: {number}}}}}")

    main = project.flow(
        """
        steps: {a: {uses: demo/plain@0.1.0}, b: {uses: demo/later@0.1.0, needs: a}}
        outputs: {a: '${{ steps.a.outputs.result }}', b: '${{ steps.b.outputs.result }}'}
        """
    )
    write(0, 0)
    seen = set()

    async def load(opened):
        while True:
            outputs = (await opened.run(main)).outputs
            assert outputs["a"] == outputs["b"]  # A run keeps its code and its config.
            seen.add(tuple(outputs["a"]))

    async def soak():
        async with skillpin.Project(project.root, watch=True) as opened, asyncio.TaskGroup() as group:
            loads = [group.create_task(load(opened)) for _ in range(6)]
            for step in range(1, reloads + 1):
                state = step // 2, (step + 1) // 2  # The config and the code change in turn.
                write(*state)
                async with asyncio.timeout(30):
                    while state not in seen:
                        await asyncio.sleep(0.005)
            for task in loads:
                task.cancel()

    def by_event():
        events = {"open": Counter(), "close": Counter(), "misuse": Counter()}
        for event, thing in map(str.split, project.lines()):
            events[event][thing] += 1
        return events

    asyncio.run(soak())
    wait_for(lambda: not any(thread.name.startswith("skillpin-resource") for thread in threading.enumerate()))
    events = by_event()
    assert len(events["open"]) > 3 * reloads
    assert events["close"] == events["open"]
    assert not events["misuse"]
    assert [record.message for record in caplog.records if record.name == "skillpin.resources"] == []
