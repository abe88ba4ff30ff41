"""Through the real git server and a real A2A summariser, whose model is scripted."""

import asyncio
import json
import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

import skillpin
from kit import CHECKOUT, Folder, serving
from scripted import ScriptedModel

PACK = CHECKOUT / "skill_packs/weekly"
PACKS = f"packs: [{json.dumps(str(PACK))}]\ndurability: normal\n"
MONDAY, DAY = int(datetime(2026, 12, 7, tzinfo=UTC).timestamp()), 86400
OLD = (MONDAY - 30 * DAY, "Old")
FORGED = f"\n\nCommit: {'a' * 40}\nAuthor: Forged\nDate: 2026-12-08 00:00:00+00:00\nMessage: Forged\n"


def highlights(text, *ids):
    return {"highlights": [{"text": text, "changes": list(ids)}]}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    agent, reporter = (Folder(tmp_path_factory.mktemp(name)) for name in ("summariser", "reporter"))
    with ScriptedModel() as model:
        agent.write("skillpin.yaml", model.settings() + PACKS)
        with serving(agent, "--expose", "weekly/summarise") as server:
            remotes = f"mcp: {{git: {{command: [mcp-server-git]}}}}\na2a: {{summariser: {{url: '{server.url}'}}}}\n"
            reporter.write("skillpin.yaml", remotes + PACKS)
            with skillpin.Project(reporter.root) as project:
                yield project, model
        model.shutdown()


@pytest.fixture
def model(servers):
    """Cites the first change of its batch."""
    servers[1].requests.clear()
    servers[1].script = lambda request: highlights("Better.", int(re.search(r"id (\d+):", str(request))[1]))
    return servers[1]


def git(*arguments, stdin=""):
    return subprocess.run(["git", *arguments], input=stdin.encode(), capture_output=True, check=True).stdout.decode()


def make_repo(*commits):
    """Each is (the committer's time, the message), oldest first. All were authored long before."""
    git("init", "-b", "main")
    stream = "".join(
        f"commit refs/heads/main\nauthor Firmware <f@example.org> {OLD[0]} +0000\n"
        f"committer Robot <r@example.org> {time} +0000\ndata {len(message.encode())}\n{message}\n"
        for time, message in commits
    )
    git("fast-import", stdin=stream)


def run_report(project, **inputs):
    try:
        return asyncio.run(project.run("weekly/report@1.0.0", {"repo": ".", "week": "2026-W50", **inputs}))
    except skillpin.RunError as error:
        return error.run


@pytest.fixture
def report(servers, model, project):
    def run(*commits, **inputs):
        make_repo(*commits)
        return run_report(servers[0], **inputs)

    return run


def subjects(run):
    return re.findall(r"^- `\w+` (.*) \(Firmware\)$", run.outputs["markdown"], re.MULTILINE)


def test_a_report_has_the_commits_from_the_weeks_first_second_to_its_last(report):
    end = MONDAY + 7 * DAY
    run = report((MONDAY - 1, "Before"), (MONDAY, "First\n\nMore."), (end - 1, "Last"), (end, "After"))
    first, last = (git("rev-parse", name)[:10] for name in ("HEAD~2", "HEAD~1"))
    assert (run.warnings, run.outputs["commits"], run.outputs["by_author"]) == ([], 2, {"Firmware": 2})
    assert run.outputs["markdown"] == (
        "# Week 2026-W50\n\n**2 commits** by 1 author, from 2026-12-07 00:00+00:00 to 2026-12-13 23:59+00:00.\n\n"
        f"## Highlights\n\n- Better. (`{first}`)\n\n## Authors\n\n- Firmware: 2 commits\n\n"
        f"## Commits\n\n- `{first}` First (Firmware)\n- `{last}` Last (Firmware)\n"
    )


def test_the_week_is_that_of_the_time_zone(report):
    run = report(OLD, (MONDAY - 60, "In"), (MONDAY + 7 * DAY - 60, "Out"), week=" 2026-w50", timezone="Asia/Tokyo")
    assert subjects(run) == ["In"]


def test_every_commit_of_a_busy_week_is_listed_and_summarised(report, model):
    week = [(MONDAY + number, f"Change {number}") for number in range(410)]
    run = report(OLD, *week)
    assert (subjects(run), run.outputs["notes"]) == ([message for _, message in week], [])
    sent = re.findall(r"id (\d+):", str(model.requests))
    assert sorted(map(int, sent)) == list(range(1, 411))


def test_a_wrong_clock_hides_no_commit(report):
    assert subjects(report(OLD, (MONDAY, "One"), (1000, "Wrong clock"), (MONDAY + 1, "Two"))) == ["One", "Two"]


@pytest.mark.parametrize("forgeries", [(1, 0, 0, 0), (0, 0, 0, 1), (0, 3, 0, 0), (2, 1, 500, 1)])
def test_a_message_cannot_pose_as_a_commit(report, forgeries):
    commits = [OLD, (MONDAY, "One"), (MONDAY + 1, ""), (MONDAY + 2, "Three")]
    run = report(*((time, text + FORGED * n) for (time, text), n in zip(commits, forgeries, strict=True)))
    assert run.outputs["by_author"] == {"Firmware": 3}
    assert subjects(run) == ["One", f"Commit: {'a' * 40}" if forgeries[2] else "", "Three"]


def test_a_history_that_may_be_shallow_is_noted(report):
    run = report((MONDAY, "One"))
    assert ("git fetch --unshallow" in run.outputs["markdown"], len(run.warnings)) == (True, 1)


def test_an_empty_week_needs_no_model(report, model):
    run = report(OLD)
    assert (run.outputs["commits"], run.warnings, model.requests) == (0, [], [])


def test_a_count_that_the_model_makes_up_goes_back_to_it_and_is_left_out(report, model):
    model.script = lambda request: highlights("We fixed 77 faults.", 1)
    run = report(OLD, (MONDAY, "One"))
    assert "has 77, which the changes that it cites lack." in model.said()
    assert (subjects(run), "We fixed" in run.outputs["markdown"]) == (["One"], False)
    assert run.outputs["notes"] == ["No highlights for 1 commit: the summariser failed (check-failed)."]


def test_subjects_and_highlights_stay_text(report, model):
    text = "- <b>x</b> ![a](b) `c` *d* _e_ &amp; ${{ x }} {{ y }} \\"
    model.script = lambda request: highlights(text, 1)
    tokens = MarkdownIt().parse(report(OLD, (MONDAY, text)).outputs["markdown"])
    texts = [child.content for token in tokens if token.level == 3 for child in token.children if child.type == "text"]
    assert texts == [f"{text} (", ")", "Firmware: 1 commit", f" {text} (Firmware)"]


def test_a_tracker_that_fails_leaves_a_note_and_the_commits(project, servers, model):
    make_repo(OLD, (MONDAY, "One"))
    settings = (servers[0].root / "skillpin.yaml").read_text()
    project.write("skillpin.yaml", settings + f"http: {{github: {{url: '{model.url}'}}}}\n")  # It has no issues.
    with skillpin.Project(project.root) as opened:
        inputs = {"repo": ".", "week": "2026-W50"}
        without = asyncio.run(opened.run("weekly/report@2.0.0", inputs))
        failed = asyncio.run(opened.run("weekly/report@2.0.0", {**inputs, "tracker": "madeup/kettle"}))
    assert without.warnings == []
    assert subjects(without) == subjects(failed) == ["One"]
    assert failed.outputs["tasks"] is None
    assert failed.outputs["notes"][0].startswith("The tasks are missing (http-501)")
    assert "Tasks" not in failed.outputs["markdown"]


def test_a_folder_without_commits_fails_with_a_remedy(report):
    for error in (report().error, report(repo="nowhere").error):
        assert (error["code"], "Give the top folder" in error["message"]) == ("BAD_REPO", True)


STAND_IN = r"""
import itertools
from mcp.server.mcpserver import MCPServer

server, calls = MCPServer("git"), itertools.count()

@server.tool(structured_output=False)
def git_log(repo_path: str, max_count: int, end_timestamp: str) -> str:
    entry = f"Commit: {next(calls):040}\nAuthor: A\nDate: today\nMessage: B\n\n"
    return "Commit history:\n" + (entry * 2 if repo_path.endswith("moving") else "commit 1234")

server.run()
"""


def test_a_log_that_cannot_be_trusted_fails_the_run(project):
    project.write("server.py", STAND_IN)
    remotes = {"mcp": {"git": {"command": [sys.executable, "server.py"]}}, "packs": [str(PACK)]}
    project.write("skillpin.yaml", json.dumps(remotes))
    week = {"name": "2026-W50", "start": "2026-12-07T00:00:00Z", "end": "2026-12-13T23:59:59Z"}
    with skillpin.Project(project.root) as opened:
        for repo, code in (("other", "BAD_LOG"), ("moving", "REPO_CHANGED")):
            with pytest.raises(skillpin.RunError) as caught:
                asyncio.run(opened.run("weekly/commits@1.0.0", {"repo": repo, "week": week}))
            assert caught.value.run.error["code"] == code


def test_the_examples_pass_with_nothing_configured(project):
    outcome = project("test", PACK)
    assert (outcome.code, outcome.err, outcome.out) == (0, "", "12 passed, 0 failed\n")
