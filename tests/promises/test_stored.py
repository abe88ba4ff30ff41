"""What users stored with any release opens whole."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest

import skillpin
from kit import finish, wait_for
from promises.stored import FIXTURES, RUNS, use

DONE = {"length": 10_000, "names": ["a", "b"]}


@pytest.fixture(params=sorted(FIXTURES.glob("*.zip")), ids=lambda path: path.stem)
def old(project, request):
    """The project of an earlier release, with neither of its packs at hand."""
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(project.root)
    return project


def as_far_as(known, value):
    """`value` without the fields that are newer than `known`."""
    if isinstance(known, dict) and isinstance(value, dict):
        return {key: as_far_as(known[key], value[key]) for key in known if key in value}
    if isinstance(known, list) and isinstance(value, list) and len(known) == len(value):
        return list(map(as_far_as, known, value))
    return value


def finished(project, run_id):
    assert project("answer", run_id, 2).code == 3
    return project("answer", run_id, "yes", "--json").json["outputs"]


def test_the_journal_reads_as_it_did(old):
    shown = json.loads(old.read("shown.json"))
    assert as_far_as(shown, {each: old("runs", each, "--json").json for each in RUNS}) == shown
    with skillpin.Project(old.root) as opened:
        assert [(each["step"], each["tag"]) for each in opened.verdicts()] == [("last", "long")]


def test_a_paused_run_goes_on_and_repeats_nothing(old):
    assert (finished(old, "paused"), old.lines()) == (DONE, [])


def test_a_failed_run_goes_on_from_its_failure(old):
    assert old("resume", "failed").code == 3
    assert (finished(old, "failed"), old.lines()) == (DONE, ["flaky"])


def test_an_event_still_starts_its_flow(old):
    old.flow("on: {event: order.placed}\ninputs: {n: integer}\nsteps: {a: {uses: demo/work@1.0.0, with: {name: '${{ inputs.n }}'}}}", "heard")  # fmt: skip
    worker = old.start("worker")
    try:
        assert wait_for(old.lines) == ["1"]
    finally:
        worker.terminate()
        finish(worker)


@pytest.mark.parametrize("gone", ["skillpin.vendor", ".skillpin"])
def test_the_lock_runs_from_the_store_or_from_what_was_vendored(old, gone):
    shutil.rmtree(old.root / gone)
    assert old("sync").code == 0
    assert old("run", "flows/main.yaml", "--locked", "--id", "new", "-i", 'names=["a", "b"]').code == 3
    assert (finished(old, "new"), sorted(old.lines())) == (DONE, ["a", "b", "first", "flaky"])


def formats(root):
    with closing(sqlite3.connect(root / ".skillpin/runs.db")) as journal:
        tables = sorted(journal.execute("SELECT name, sql FROM sqlite_master"))
        number = journal.execute("PRAGMA user_version").fetchone()
    lock = json.loads((root / "skillpin.lock").read_text())
    return number, tables, lock["format"], {digest.partition("-")[0] for digest in lock["snapshots"]}


def test_todays_formats_have_a_fixture(project, env, tmp_path):
    use(project, env)
    for path in FIXTURES.glob("*.zip"):
        shutil.unpack_archive(path, tmp_path / path.stem)
    assert formats(project.root) in [formats(tmp_path / path.stem) for path in FIXTURES.glob("*.zip")]
