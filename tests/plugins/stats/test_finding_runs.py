"""The filters of `runs` list the very runs that `stats` has counted."""

import pytest

import skillpin
from kit import Folder, add_flow_skill, add_work, ended, work
from skillpin_plugins.stats.report import report

WORK = "demo/work@1.0.0"
COVERED = "fallback: {outputs: {name: x, attempt: 0, key: k, feedback: null}}"
FLOWS = {
    "fine": work("a"),
    "skipped": work("a", "if: false"),
    "failed": work("a", fails=9),
    "retried": work("a", "retry: {attempts: 2, backoff: 1ms}", fails=1),
    "covered": work("a", COVERED, fails=9),
    "tolerated": work("a", "on_failure: continue", fails=9),
    "nested": "  a: {uses: demo/inner@1.0.0}",
    "rejected": work("a", "approve: 'Go on?'"),
    "moved": "  a: {uses: demo/v@1.0.0}",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A project with one run of each flow, whose id is the flow's name."""
    project = Folder(tmp_path_factory.mktemp("finding"))
    project.write("skillpin.yaml", "durability: normal")
    add_work(project)
    add_flow_skill(project, "inner", "steps:\n" + work("deep", fails=9))
    project.skill("v", "outputs: {}", "def main(): raise ValueError", folder="old")
    project.skill("v", "outputs: {}", "def main(): return {}", version="1.1.0", folder="new")
    with pytest.MonkeyPatch.context() as patch, skillpin.Project(project.root) as opened:
        patch.chdir(project.root)
        for name, steps in FLOWS.items():
            ended(opened.run(project.flow(f"steps:\n{steps}", name), id=name))
        ended(opened.answer("rejected", False))
        project.flow("steps:\n  a: {uses: demo/v@1.1.0}", "moved")
        ended(opened.resume("moved", latest=True))
    return project


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"skill": "demo/work"}, "fine failed retried covered tolerated nested rejected"),
        ({"skill": "demo/wor"}, ""),
        ({"skill": WORK, "error": "DOWN"}, "failed tolerated nested"),
        ({"skill": WORK, "error": "DOWN", "status": "succeeded"}, "tolerated"),
        ({"skill": "demo/v@1.0.0", "error": "exception"}, "moved"),
        ({"skill": "demo/v@1.1.0", "had": "failure"}, ""),
        ({"skill": "demo/inner", "had": "retry"}, ""),
        ({"error": "DOWN"}, "failed nested"),
        ({"error": "DOWN", "status": "succeeded"}, ""),
        ({"had": "retry"}, "retried"),
        ({"had": "fallback"}, "covered"),
        ({"had": "rejection"}, "rejected"),
    ],
)
def test_runs_are_found_by_what_happened_in_them(folder, filters, expected):
    with skillpin.Project(folder.root) as project:
        assert [run.id for run in project.runs(**filters)][::-1] == expected.split()


def test_each_count_has_as_many_runs(folder):
    counts = {"failure": "failures", "retry": "retries", "fallback": "fallbacks", "rejection": "rejections"}
    with skillpin.Project(folder.root) as project:
        figures = report(project)
        subjects = [({}, figures["total"])]
        subjects += [({kind: row["name"]}, row) for kind in ("flow", "skill") for row in figures[f"{kind}s"]]
        for subject, row in subjects:
            for had, count in counts.items():
                assert len(project.runs(**subject, had=had)) == row[count], (subject, had)
            for error in row["errors"]:
                assert len(project.runs(**subject, error=error["code"])) == error["failures"], (subject, error)


def test_the_command_has_the_same_filters(folder):
    listed = folder("runs", "--skill", WORK, "--error", "DOWN", "--had", "failure", "--limit", 2, "--json")
    assert [run["id"] for run in listed.json["runs"]] == ["nested", "tolerated"]
    assert folder("runs", "--had", "retries", "--json").codes == ["bad-value"]
