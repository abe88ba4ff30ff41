"""`stats` compares the arms of a canary, and the digests of a pin."""

import skillpin
from kit import add_flow_skill
from skillpin_plugins.stats.report import report
from skillpin_plugins.stats.tables import format_report

OLD, NEW = "demo/price@1.0.0", "demo/price@1.1.0"
CANARY = f"steps:\n  a: {{uses: {OLD}, for_each: [1], canary: {{uses: {NEW}, share: 100%, halt: 2}}}}\n"


def add_versions(project):
    project.skill("price", "", "def main(): pass")
    project.skill("price", "", "def main(): raise ValueError", version="1.1.0", folder="later")


def figures(project):
    with skillpin.Project(project.root) as opened:
        return report(opened)


def test_both_arms_are_shown_and_a_halt_is_an_alert(project):
    add_versions(project)
    path = project.flow(CANARY)
    project.run(OLD)  # The same pin elsewhere is no part of the arm.
    runs = [project.run(path) for _ in range(3)]
    document = figures(project)
    (canary,) = document["canaries"]
    assert canary["failed_runs"] == [runs[0].id, runs[1].id]
    assert canary["stable"].items() >= {"uses": OLD, "calls": 1, "failures": 0}.items()
    assert canary["canary"].items() >= {"uses": NEW, "calls": 2, "failures": 2}.items()
    assert [breach["kind"] for breach in document["breaches"]] == ["canary"]

    checked = project("stats", "--check")
    assert checked.code == 1
    lines = [" ".join(line.split()) for line in checked.out.splitlines()]
    start = lines.index('Canary of step "a" in main: halted (failed in 2, halts at 2)')
    assert lines[start + 2].startswith(f"stable {OLD} 1 0%")
    assert lines[start + 3].startswith(f"canary {NEW} 2 100%")
    assert lines[-1].startswith(f'ALERT the canary {NEW} of step "a" in main has halted')


def test_the_canary_of_a_flow_skill_is_shown_once_for_all_its_users(project):
    add_versions(project)
    add_flow_skill(project, "inner", CANARY)
    project.run(project.flow("steps:\n  b: {uses: demo/inner@1.0.0}\n"))
    project.run("demo/inner")
    (canary,) = figures(project)["canaries"]
    assert canary["flow"] == "demo/inner@1.0.0"
    assert canary["canary"]["calls"] == 2


def test_two_digests_of_one_pin_are_told_apart(project):
    project.skill("price", "", "def main(): pass")
    first = project.run(OLD).steps["price"]["digest"]
    assert "digest" not in format_report(figures(project))
    project.skill("price", "", "def main(): raise ValueError")
    second = project.run(OLD).steps["price"]["digest"]
    document = figures(project)
    (skill,) = document["skills"]
    assert skill["calls"] == 2
    assert [(each["digest"], each["failures"]) for each in skill["digests"]] == [(second, 1), (first, 0)]
    rows = [line.split()[:4] for line in format_report(document).splitlines()]
    assert rows[2:4] == [["digest", second[:12], "1", "100%"], ["digest", first[:12], "1", "0%"]]
