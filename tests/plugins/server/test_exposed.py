"""Which skills and flows `serve` offers, under which names, and how a search ranks them."""

import re

import pytest

import skillpin
from skillpin_plugins.sdk.search import rank
from skillpin_plugins.sdk.tool_names import tool_name
from skillpin_plugins.server.exposed import find_exposed_tools


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ([], {"a__s": "a/s@1.10.0", "b__s": "b/s@1.0.0", "flow__main": "main"}),
        (["*"], {"a__s": "a/s@1.10.0", "b__s": "b/s@1.0.0", "flow__main": "main"}),
        (["a"], {"a__s": "a/s@1.10.0"}),
        (["a/s@1.2.0", "b/*"], {"a__s": "a/s@1.2.0", "b__s": "b/s@1.0.0"}),
        (["a/s@1.2.0", "a/s@1.10.0"], {"a__s": "a/s@1.10.0", "a__s__1_2_0": "a/s@1.2.0"}),
        (["a/s@2.0.0-rc.1"], {"a__s": "a/s@2.0.0-rc.1"}),
        (["std/glob", "./flows/main.yaml"], {"std__glob": "std/glob@1.0.0", "flow__main": "main"}),
    ],
)
def test_a_tool_is_the_newest_stable_version_unless_a_pin_is_named(project, patterns, expected):
    for folder, version in enumerate(["1.2.0", "1.10.0", "2.0.0-rc.1"]):
        project.skill("s", "", "def main(): ...", pack="a", version=version, folder=f"s{folder}")
    project.skill("s", "", "def main(): ...", pack="b")
    project.flow("steps: {s: {uses: b/s@1.0.0}}")
    with skillpin.Project(".") as opened:
        assert {name: offer.title for name, offer in find_exposed_tools(opened, patterns).items()} == expected


def test_names_are_unique_stable_and_fit_for_strict_clients(project):
    skills = [("a__b", "c"), ("a", "b__c"), ("a_", "_c"), ("flow", "main"), ("p", "x" * 80), ("p", "x" * 81)]
    for pack, name in skills:
        project.skill(name, "", "def main(): ...", pack=pack)
    for file, name in (("main", "main"), ("more/main", "main"), ("one", "周报"), ("two", "月报"), ("three", "a b")):
        project.flow(f"name: {name}\nsteps: {{s: {{uses: flow/main@1.0.0}}}}", file)
    with skillpin.Project(".") as opened:
        offers = find_exposed_tools(opened, [])
        assert (len(offers), offers["flow__main"].target) == (11, str(project.root / "flows/main.yaml"))
        assert all(re.fullmatch("[a-zA-Z0-9_-]{1,64}", name) for name in offers)
        assert [offers[name].title for name in find_exposed_tools(opened, ["a/b__c"])] == ["a/b__c@1.0.0"]
    assert tool_name("a", "b__c") == "a__b__c___d5ae2f25"


def test_search_finds_stems_and_text_without_spaces():
    texts = {
        "a": ("sales/report", "Weekly totals."),
        "b": ("docs/find", "查找有效的文件"),
        "c": ("mail/send", "Send a report."),
    }
    assert [rank(query, texts) for query in ("reports", "请查找", "NOT * (", "")] == [["a", "c"], ["b"], [], []]
