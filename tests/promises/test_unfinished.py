"""A run that any release left unfinished goes on, and repeats nothing that it had finished."""

import json
import zipfile

import pytest

from promises.test_stored import as_far_as
from promises.unfinished import FIXTURES, RUNS


@pytest.fixture(params=sorted(FIXTURES.glob("*.zip")), ids=lambda path: path.stem)
def old(project, request):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(project.root)
    project.write("go", "")
    return project


def test_the_runs_read_as_they_did(old):
    shown = json.loads(old.read("shown.json"))
    assert as_far_as(shown, {each: old("runs", each, "--json").json for each in RUNS}) == shown


@pytest.mark.parametrize(
    ("name", "answers", "lines"),
    [
        ("once", [True], ["b"]),
        ("loop", [], ["2", "3"]),
        ("rounds", [], ["round", "round"]),
        ("retrying", [], ["a"]),
        ("calls", ["red", 2], ["red"]),
        ("checked", [True], []),
        ("rejected", [True], []),
    ],
)
def test_a_run_goes_on_from_where_it_was(old, name, answers, lines):
    run = old.do("resume", name)
    for answer in answers:
        run = old.do("answer", name, answer)
    assert run.status == "succeeded"
    assert old.lines() == lines


def test_an_agent_goes_on_in_the_middle_of_its_conversation(model, old):
    model.replies = ["Good."]
    assert old.do("answer", "agent", "So.").steps["a"]["outputs"] == {"text": "Good."}
    assert len(model.requests) == 1
    assert old.lines() == []
