"""A run that goes on in a restored backup says that its steps may have run twice."""

import shutil

import pytest

from kit import add_work, work


@pytest.fixture
def home(project):
    """The state folder, with the run `r` paused before a payment."""
    add_work(project, "at_most_once: true")
    project.flow("steps:\n" + work("pay", "approve: 'Pay?'") + work("ship", "needs: pay, approve: 'Ship?'"))
    assert project.do("run", "flows/main.yaml", {}, id="r").status == "paused"
    return project.root / ".skillpin"


def restore(home, backup):
    home.rename(home.with_name("damaged"))
    shutil.copytree(backup, home)


def codes(run):
    return [warning["code"] for warning in run.warnings]


def test_a_step_that_repeats_after_a_restore_is_warned_of_once_and_for_good(project, home):
    backup = shutil.copytree(home, project.root / "backup")
    assert codes(project.do("answer", "r", True)) == []
    restore(home, backup)
    again = project.do("answer", "r", True)
    assert (project.lines(), codes(again)) == (["pay", "pay"], ["ran-again"])
    assert "restored or copied" in again.warnings[0]["message"]
    ended = project.do("answer", "r", True)
    assert (ended.status, codes(ended)) == ("succeeded", ["ran-again"])


def test_a_run_that_begins_after_the_restore_is_not_warned_even_if_the_files_change_their_mode(project, home):
    restore(home, shutil.copytree(home, project.root / "backup"))
    project.do("run", "flows/main.yaml", {}, id="new")
    (home / "identity").chmod(0o660)
    assert codes(project.do("answer", "new", True)) == []


@pytest.mark.parametrize("content", [None, b"", b"[1]", b'{"inod'])
def test_a_mark_that_is_missing_or_damaged_is_made_anew(project, home, content):
    (home / "identity").unlink()
    if content is not None:
        (home / "identity").write_bytes(content)
    assert codes(project.do("answer", "r", True)) == []
    restore(home, shutil.copytree(home, project.root / "backup"))
    assert codes(project.do("answer", "r", True)) == ["ran-again"]


def test_a_folder_that_is_only_renamed_is_no_copy(project, home, monkeypatch):
    monkeypatch.setenv("SKILLPIN_HOME", str(home.rename(project.root / "elsewhere")))
    assert codes(project.do("answer", "r", True)) == []
