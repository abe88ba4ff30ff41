"""`mcp:` skills and `import mcp`, against a server made with the SDK."""

import asyncio
import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import skillpin
import tool_server
from kit import add_flow_skill, finish, serving, wait_for
from mcpkit import by_hand, configure, imported, listening, run
from skillpin_plugins.mcp import connection

COMMAND = [sys.executable, tool_server.__file__]


@pytest.fixture
def web():
    with listening() as tools:
        yield tools


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_import_writes_all_three_pages_as_a_pack_that_runs(project, web):
    configure(project, url=f"{web.url}/mcp")
    outcome = project("import", "mcp", "t", "--json")
    assert [each["pin"] for each in outcome.json["skills"]] == [f"t/{name}@1.0.0" for name in web.schemas]
    assert web.log == ["list 0", "list 4", "list 8"]
    assert project.faults() == []
    assert project("run", "t/add", "-i", "first_term=2", "-i", "b=3", "--json").json["outputs"] == {"the_sum": 5}


@pytest.mark.parametrize(("path", "version"), [("mcp", "2026-07-28"), ("old", "2025-11-25"), ("sse", "2025-11-25")])
def test_results_errors_progress_and_cancelling_on_each_web_transport(project, web, path, version):
    imported(project, url=f"{web.url}/{path}")
    project.flow("steps: {wait: {uses: t/hang@1.0.0, timeout: 300ms}}")
    with skillpin.Project(".") as opened:
        about = asyncio.run(opened.run("t/about", caller={"chain": ["a", "b"]})).outputs["result"]
        assert (about["version"], about["chain"]) == (version, ["a", "b"])
        assert run(opened, "t/about").outputs["result"]["chain"] is None
        assert run(opened, "t/say").outputs == {"text": '{"text": "all of it"}', "data": {"other": 1}}
        assert run(opened, "t/silent").outputs == {"text": ""}
        error = run(opened, "t/fail").error
        assert (error["code"], error["message"]) == ("tool-error", 'tool "fail" of server "t" failed: Out of stock.')
        events = []
        with opened.following(events.append):
            assert "steps" not in run(opened, "t/count").steps["count"]
        assert [each.data for each in events if each.type == "progress"] == [{"done": 1, "total": 2, "message": "half"}]
        assert run(opened, "flows/main.yaml").error["code"] == "timeout"
        wait_for(lambda: "cancelled" in web.log)


def test_an_empty_result_fails_and_a_picture_can_be_mapped(project, web):
    configure(project, url=f"{web.url}/mcp")
    by_hand(project, "silent")
    by_hand(project, "draw", more="result: {text: '${{ response.content[0].mimeType }}'}")
    assert project.run("t/silent").error["code"] == "empty-reply"
    assert project.run("t/draw").outputs == {"text": "image/png"}


@pytest.mark.parametrize(
    ("path", "calls"),
    [("mcp", ["book", "book []", 'book [{"day": "Monday"}]']), ("old", ["book"] * 3), ("sse", ["book"] * 3)],
)
def test_a_servers_questions_pause_the_run_over_restarts(project, web, path, calls):
    configure(project, url=f"{web.url}/{path}")
    by_hand(project, "book")
    paused = project.run("t/book")
    note = "" if path == "mcp" else "\n(With your answer, the tool is called again from its start.)"
    assert [(each["question"], each["schema"]) for each in paused.questions] == [
        ("Which day?" + note, {"type": "string"})
    ]
    assert project.do("answer", paused.id, "Monday").questions[0]["schema"]["required"] == ["name", "seats"]
    done = project.do("answer", paused.id, {"name": "Ada", "seats": 2})
    assert json.loads(done.outputs["text"]) == [{"day": "Monday"}, {"name": "Ada", "seats": 2}]
    assert ([each for each in web.log if each.startswith("book")], done.steps["book"]["attempts"]) == (calls, 1)


def test_an_old_servers_question_is_not_given_to_the_wrong_call(project, web):
    configure(project, url=f"{web.url}/old")
    by_hand(project, "book", "hang")

    async def both(opened):
        hanging = asyncio.create_task(opened.run("t/hang"))
        await asyncio.to_thread(wait_for, lambda: "hang" in web.log)
        with pytest.raises(skillpin.RunError, match='Give server "t" `concurrency: 1`'):
            await opened.run("t/book")
        hanging.cancel()

    with skillpin.Project(".") as opened:
        asyncio.run(both(opened))


def test_drift_refuses_a_run_before_its_first_step_and_the_listing_is_kept_until_it_changes(project, web, monkeypatch):
    monkeypatch.setattr(connection, "_CACHE_SECONDS", 600)
    imported(project, url=f"{web.url}/old")
    web.log.clear()
    with skillpin.Project(".") as opened:
        assert run(opened, "t/add", first_term=1, b=1).status == run(opened, "t/grow").status == "succeeded"
        assert web.log == ["list 0", "list 4", "list 8", "add", "grow"]
        with pytest.raises(skillpin.CheckError, match='does not fit server "t": it requires the input "c"'):
            run(opened, "t/add", first_term=1, b=1)
    assert web.log.count("add") == 1
    web.schemas["says"] = web.schemas.pop("say")
    assert project.faults()[1] == (
        "remote-drift",
        't/say@1.0.0 does not fit server "t": it has no tool "say", but has "says"',
    )


def test_a_repeated_cursor_is_a_clear_stop(project, web):
    web.repeats_cursor = True
    configure(project, url=f"{web.url}/mcp")
    outcome = project("import", "mcp", "t")
    assert outcome.code == 2
    assert 'server "t" does not finish listing its tools: it repeats a cursor' in outcome.err
    assert not (project.root / "skill_packs").exists()


@pytest.mark.parametrize("path", ["mcp", "old", "sse"])
def test_a_server_that_is_down_is_one_warning_then_a_failure_and_is_found_again(project, path):
    by_hand(project, "count", "say")
    with listening() as web:
        configure(project, url=f"{web.url}/{path}?key=hidden")
        opened = skillpin.Project(".")
        assert run(opened, "t/count").status == "succeeded"
    with opened:
        with listening(web.port) as again:
            assert run(opened, "t/count").status == "succeeded"
            assert again.log.count("count") == 1
        error = run(opened, "t/count").error
        assert error["code"] == "connection"
        assert error["message"].startswith(f'cannot connect to server "t" (127.0.0.1:{web.port}): ')
        assert "hidden" not in error["message"]
    assert [(each.code, each.severity) for each in project.check()] == [("remote-down", "warning")]


def test_headers_are_sent_and_a_refusal_shows_its_status(project, web):
    by_hand(project, "count")
    configure(project, url=f"{web.url}/locked", headers={"x-key": "wrong"})
    assert project.run("t/count").error["message"].endswith("(HTTP 401 Unauthorized)")
    configure(project, url=f"{web.url}/locked", headers={"x-key": "open-sesame"})
    assert project.run("t/count").status == "succeeded"


def test_one_process_serves_all_threads_and_is_replaced_when_it_dies(project, monkeypatch):
    monkeypatch.setenv("PRIVATE", "ours")
    (project.root / "work").mkdir()
    configure(project, command=COMMAND, cwd="work", env={"LEVEL": 3})
    by_hand(project, "about", "die")
    with skillpin.Project(".") as opened:
        with ThreadPoolExecutor(4) as threads:
            first, *others = threads.map(lambda _: run(opened, "t/about").outputs, range(8))
        assert {each["pid"] for each in others} == {first["pid"]}
        assert (first["cwd"], first["env"]["LEVEL"], first["env"].get("PRIVATE")) == (
            str(project.root / "work"),
            "3",
            None,
        )
        error = run(opened, "t/die").error
        assert error["code"] == "crashed"
        assert error["message"].endswith("Its stderr ends with:\nout of memory\n(exit code 3)")
        assert project.lines("work/deaths") == ["once"]
        second = run(opened, "t/about").outputs["pid"]
        assert second != first["pid"]
    assert not is_alive(second)


@pytest.mark.parametrize(
    ("server", "ending"),
    [
        (
            {"command": ["sh", "-c", "echo bad key $KEY >&2; exit 7"], "env": {"KEY": "${{ env.KEY }}"}},
            "(sh -c 'echo bad key $KEY >&2; exit 7'): Connection closed. Its stderr ends with:\nbad key ***\n(exit code 7)",
        ),
        (
            {"command": "./absent --fast"},
            "(./absent --fast): Connection closed. Its stderr ends with:\n./absent: No such file or directory",
        ),
        ({"command": "true", "cwd": "nowhere"}, "nowhere'"),
        ({"command": "sleep 60"}, "(sleep 60): no answer in 0.5 s. Its stderr ends with:\n(signal 15)"),
    ],
)
def test_a_server_that_does_not_start_shows_its_command_and_stderr(project, monkeypatch, server, ending):
    monkeypatch.setenv("KEY", "a-long-secret")
    monkeypatch.setattr("skillpin_plugins.mcp.session.START_TIMEOUT", 0.5 if "sleep" in server["command"] else 30)
    configure(project, **server)
    by_hand(project, "count")
    failed = project.run("t/count")
    assert (failed.error["code"], failed.warnings[0]["code"]) == ("connection", "remote-down")
    assert failed.error["message"].endswith(ending)
    assert failed.warnings[0]["message"].endswith(ending)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_stubborn_server_behind_a_shell_leaves_no_process(project, is_killed):
    script = f"echo A banner.; sleep 120 & echo $$ $! > pids; {shlex.join(COMMAND)} old deaf; true"
    configure(project, command=["sh", "-c", script])
    by_hand(project, "about", "hang")
    wait = "  wait: {uses: t/hang@1.0.0, needs: note}\n" if is_killed else ""
    note = "{uses: std/write_text@1.0.0, with: {path: pid, text: 'pid ${{ steps.about.outputs.pid }}'}}"
    process = project.start("run", project.flow(f"steps:\n  about: {{uses: t/about@1.0.0}}\n  note: {note}\n{wait}"))
    pids = [wait_for(lambda: project.lines("pid"), 90)[0].split()[1], *project.read("pids").split()]
    if is_killed:
        assert all(map(is_alive, pids))
        process.kill()
    outcome = finish(process)
    assert (outcome.code, "Traceback" in outcome.err) == (-9 if is_killed else 0, False)
    wait_for(lambda: not any(map(is_alive, pids)))


def test_another_skillpin_keeps_its_error_codes_and_its_run_through_a_question(project, tmp_path):
    other = type(project)(tmp_path / "other")
    code = "import skillpin\nasync def main(ctx: skillpin.Context):\n    raise skillpin.SkillError(await ctx.ask('Why?'), 'SOLD_OUT')"
    other.skill("sell", "", code)
    with serving(other) as server:
        imported(project, url=f"{server.url.removesuffix('/mcp')}/mcp")
        assert project.faults() == []
        error = project.do("answer", project.run("t/demo__sell").id, "None left.").error
    assert (error["code"], error["message"]) == ("SOLD_OUT", 'tool "demo__sell" of server "t" failed: None left.')
    with skillpin.Project(other.root) as opened:
        assert len(opened.runs(10)) == 1


@pytest.mark.parametrize(
    ("server", "fault"),
    [
        ({}, ("bad-value", 'server "t" has neither `command` nor `url`')),
        ({"command": "a", "headers": {}}, ("bad-value", 'server "t" has `headers`, which does not go with `command`')),
    ],
)
def test_a_server_has_one_way_to_it(project, server, fault):
    configure(project, **server)
    by_hand(project, "count")
    assert project.faults() == [fault]


def test_list_shows_what_depends_on_a_remote_at_any_depth(project):
    configure(project, command="never-started")
    by_hand(project, "count")
    project.skill("alone", "", "def main(): pass")
    add_flow_skill(project, "outer", "steps: {a: {uses: t/count@1.0.0}}")
    project.flow("steps: {a: {uses: demo/outer@1.0.0}}")
    project.flow("steps: {a: {uses: demo/alone@1.0.0}}", "other")
    found = project("list", "--remote", "t", "--json").json
    assert ([each["pin"] for each in found["skills"]], found["flows"]) == (
        ["demo/outer@1.0.0", "t/count@1.0.0"],
        ["flows/main.yaml"],
    )
    assert project("list", "--remote", "u", "--json").codes == ["unknown-remote"]


def test_an_at_most_once_tool_that_gave_an_empty_reply_asks_before_it_is_called_again(project, web):
    configure(project, url=f"{web.url}/mcp")
    by_hand(project, "silent", more="at_most_once: true\nretry: {attempts: 2, backoff: 0}")
    run = project.run("t/silent")
    assert run.status == "paused"
    assert run.steps["silent"]["attempts"] == 1
