"""Which journal a project uses, and what it says when it has none."""

import pytest

import skillpin
from kit import add_work, ended, work
from skillpin.journal import InMemoryJournal


class Offering:
    def __init__(self, make):
        self._make = make

    @skillpin.hookimpl
    def skillpin_journal(self):
        return self._make()


def test_a_plugins_journal_is_preferred_to_sqlite(project):
    add_work(project)
    flow = project.flow("steps:\n" + work("a") + work("b", "needs: a, approve: Sure?"))
    journal = InMemoryJournal()
    plugins = [Offering(lambda: journal)]
    with skillpin.Project(plugins=plugins) as first:
        ended(first.run(flow, id="r"))
    with skillpin.Project(plugins=plugins) as second:
        run = ended(second.answer("r", True))
    assert run.status == "succeeded"
    assert run.warnings == []
    assert project.lines() == ["a", "b"]
    assert not (project.root / ".skillpin/runs.db").exists()


def test_a_journal_that_fails_refuses_the_project(project):
    with pytest.raises(skillpin.CheckError, match=r"broken-plugin.*ZeroDivisionError"):
        skillpin.Project(plugins=[Offering(lambda: 1 / 0)])


def test_without_a_journal_runs_are_kept_in_memory_with_a_warning(project, caplog):
    add_work(project)
    with skillpin.Project(disable_plugins=["sqlite"]) as opened:
        assert caplog.text == ""
        run = ended(opened.run("demo/work", {"name": "a"}, id="r"))
        ended(opened.run("demo/work", {"name": "a"}, id="r"))
    assert [warning["code"] for warning in run.warnings] == ["no-journal"]
    assert caplog.text.count("no longer prevents a second side effect") == 1
    assert project.lines() == ["a"]
    assert not (project.root / ".skillpin/runs.db").exists()
