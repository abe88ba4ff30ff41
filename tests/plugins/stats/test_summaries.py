"""Stored summaries give the same report as a count of every run, whatever happens to the journal or to them."""

import json
import random
import shutil
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

import skillpin
from kit import add_flow_skill, add_work, ended, finish, work
from skillpin.journal import InMemoryJournal, RunBlock
from skillpin.journal.reader import RunReader
from skillpin_plugins.sqlite import blocks
from skillpin_plugins.stats import store, summing
from skillpin_plugins.stats.report import report
from timekit import journal_of

HOUR = 3600
SCORES = "scores: {demo/work: {output: attempt, max: 1}}\n"
RETRY = "retry: {attempts: 3, backoff: 1ms}"
COVERED = "fallback: {outputs: {name: x, attempt: 0, key: k, feedback: null}}"
CANARY = "canary: {uses: demo/price@1.1.0, share: 100%}"
FLOWS = {
    "plain": work("a") + "  b: {uses: demo/inner@1.0.0}\n",
    "mended": work("a", f"{RETRY}, checks: [{{that: outputs.attempt > 1}}]") + work("b", COVERED, fails=9),
    "failing": work("private-input", fails=1).replace("private-input:", "a:"),
    "asking": work("a", "approve: Go"),
    "trying": f"  a: {{uses: demo/price@1.0.0, {CANARY}}}\n",
}


class History:
    """A journal of copies of real runs, with times of their own, and a clock that stands still for the reports."""

    def __init__(self, project, monkeypatch):
        self.project = project
        self.chance = random.Random(0)
        self.now = time.time()
        self.store = project.root / ".skillpin/stats.db"
        self._monkeypatch = monkeypatch
        self._copies = 0
        for name, steps in FLOWS.items():
            project.do("run", project.flow(f"steps:\n{steps}", name), id=name)
        project.do("run", "demo/work@1.0.0", id="alone")
        with journal_of(project) as journal:
            journal.row_factory = sqlite3.Row
            self._originals = {
                table: [dict(row) for row in journal.execute(f"SELECT * FROM {table}")]
                for table in ("runs", "steps", "questions")
            }

    def sql(self, statement, *parameters):
        with journal_of(self.project) as journal:
            return journal.execute(statement, parameters).fetchall()

    def add(self, count, *, oldest=0, newest=0, of=None):
        """Add runs that started between so many hours ago."""
        runs = [run for run in self._originals["runs"] if of in (None, run["id"])]
        with journal_of(self.project) as journal:
            for hours in sorted((self.chance.uniform(newest, oldest) for _ in range(count)), reverse=True):
                self._copy(journal, self.chance.choice(runs), self.now - hours * HOUR)

    def _copy(self, journal, run, started):
        self._copies += 1
        copy = f"copy-{self._copies}"
        times = {"started": started, "ended": run["ended"] and started + self.chance.expovariate(1)}
        rows = [("runs", run | times | {"id": copy})]
        for table in ("steps", "questions"):
            rows += [(table, row | {"run": copy}) for row in self._originals[table] if row["run"] == run["id"]]
        for table, row in rows:
            if table == "steps" and row["status"] == "succeeded" and not row["state"]:
                row["ended"] += self.chance.expovariate(1)
                row["digest"] = self.chance.choice([row["digest"], "v1-earlier"])
                if self.chance.random() < 0.3:
                    tokens = {"input": self.chance.randrange(99), "output": 7, "cached": self.chance.randrange(2)}
                    row["state"] = json.dumps({"tokens": tokens, "cost": self.chance.choice([None, 0.1, 1 / 3])})
            journal.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", list(row.values()))

    def any_run(self, status):
        return self.chance.choice(self.sql("SELECT id FROM runs WHERE status = ? ORDER BY id", status))[0]

    def report(self, since="7d", buckets=0, *, is_plain=False):
        with self._monkeypatch.context() as patch, skillpin.Project(self.project.root) as opened:
            for module in ("skillpin.queries", "skillpin_plugins.stats.period"):
                patch.setattr(f"{module}.time", SimpleNamespace(time=lambda: self.now))
            if is_plain:
                patch.setattr(opened, "scan_blocks", lambda since: None)
            return report(opened, since, buckets)

    def check(self, since="7d", buckets=0):
        found = self.report(since, buckets)
        assert found == self.report(since, buckets, is_plain=True)
        start = self.now - skillpin.parse_duration(since)
        ended = "SELECT count(*) FROM runs WHERE status IN ('succeeded', 'failed') AND started >= ?"
        assert [(found["total"]["calls"],)] == self.sql(ended, start)
        return found


@pytest.fixture
def history(project, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 2)  # So that few runs make a deep tree.
    add_work(project)
    add_flow_skill(project, "inner", "steps:\n  each: {uses: demo/work@1.0.0, for_each: [1, 2]}")
    project.skill("price", "", "def main(): pass")
    project.skill("price", "", "def main(): pass", version="1.1.0", folder="later")
    return History(project, monkeypatch)


@pytest.fixture
def reads(monkeypatch):
    """The ids of the runs whose steps have been read."""
    seen = []
    read = RunReader.with_every_step
    monkeypatch.setattr(RunReader, "with_every_step", lambda self, row: seen.append(row.id) or read(self, row))
    return seen


def changes_to(history):
    """All that may happen between two reports."""
    project, chance = history.project, history.chance
    journal, backup = project.root / ".skillpin/runs.db", project.root / "backup.db"

    def wait():
        history.now += chance.uniform(0, 5) * HOUR
        history.add(10, oldest=1)

    def collect():
        project.write("skillpin.yaml", f"retention: {chance.randrange(30, 45)}h")
        with skillpin.Project(project.root) as opened:
            assert opened.gc(archive=project.root / "runs.jsonl.gz").faults == []

    def give_feedback():
        run_id = history.any_run("succeeded")
        with skillpin.Project(project.root) as opened:
            opened.feedback(run_id, next(iter(opened.get_run(run_id).steps)), "bad")

    def restore():
        shutil.copy(journal, backup)
        run_id = history.any_run("failed")
        project.do("resume", run_id)
        history.add(9)
        history.check()
        backup.replace(journal)
        project.do("resume", run_id)  # It ends as before, but at another time.
        history.add(9)  # These get the rowids of those that are lost.

    def delete_some():
        history.sql("DELETE FROM runs WHERE rowid % 17 = ? AND id LIKE 'copy%'", chance.randrange(17))

    def renumber():  # As `.dump` and `.recover` do.
        with journal_of(project) as database:
            database.executescript(
                "CREATE TEMP TABLE old AS SELECT * FROM runs; DELETE FROM runs; INSERT INTO runs SELECT * FROM old"
            )

    return [
        wait,
        collect,
        give_feedback,
        restore,
        delete_some,
        renumber,
        lambda: history.add(3, oldest=60),  # An engine's old runs are copied late.
        lambda: project.do("resume", history.any_run("failed")),
        lambda: project.do("answer", history.any_run("paused"), chance.random() < 0.5),
        lambda: project.do("cancel", history.any_run("paused")),
        lambda: project.write("skillpin.yaml", SCORES),
        lambda: project.flow(f"steps:\n{FLOWS['trying']}".replace(CANARY, chance.choice(["", CANARY])), "trying"),
    ]


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 8))])
def test_a_report_is_that_of_a_plain_count_whatever_has_happened(history, seed):
    history.chance.seed(seed)
    history.add(120, oldest=48)
    found = history.check()
    assert all(found["total"][name] for name in ("failures", "retries", "fallbacks", "questions", "cost", "checks"))
    assert found["canaries"][0]["canary"]["calls"]
    changes = changes_to(history)
    for change in history.chance.sample(changes, len(changes)):
        change()
        history.check()
        history.check(f"{history.chance.randrange(1, 50)}h", history.chance.choice([0, 3, 28]))


def test_only_what_is_new_changed_or_at_an_edge_is_read_again(history, reads):
    history.add(200, oldest=48, of="failing")
    history.report()
    assert len(reads) == 206
    reads.clear()
    history.project.do("resume", "copy-100")
    history.report()
    assert "copy-100" in reads
    assert len(reads) <= 7  # The first block, the last, that one, and the run that is paused.
    reads.clear()
    history.report("24h", 4)
    assert len(reads) <= 12


def test_a_run_at_the_start_of_the_period_counts_until_it_is_past(history):
    history.add(40, oldest=48, of="plain")
    ((started,),) = history.sql("SELECT started FROM runs WHERE id = 'copy-30'")
    calls = []
    for seconds in (-0.0001, 0.0001):
        history.now = started + 24 * HOUR + seconds
        calls.append(history.check("24h")["total"]["calls"])
    assert calls[0] == calls[1] + 1


@pytest.mark.parametrize(
    "fields",
    [
        "status = 'running', ended = NULL",
        "status = 'paused', ended = NULL",
        "status = 'interrupted'",
        """status = 'failed', owner = 'engine', error = '{"code":"terminated"}'""",
    ],
)
def test_the_steps_of_an_unsettled_run_may_change_alone(history, fields):
    history.add(20, oldest=1, of="plain")
    history.sql(f"UPDATE runs SET {fields} WHERE id = 'copy-10'")
    before = history.check()
    history.sql("DELETE FROM steps WHERE run = 'copy-10'")
    assert history.check() != before


def test_a_block_that_changes_while_it_is_read_is_not_stored(history, monkeypatch):
    history.add(20, oldest=1, of="plain")
    read = RunBlock.settled_runs

    def read_without_a_run(block):
        history.sql("UPDATE runs SET rowid = 1000 WHERE id = 'copy-10'")
        return read(block)

    ((rowid,),) = history.sql("SELECT rowid FROM runs WHERE id = 'copy-10'")
    with monkeypatch.context() as patch:
        patch.setattr(RunBlock, "settled_runs", read_without_a_run)
        history.report()
    history.sql("UPDATE runs SET rowid = ? WHERE id = 'copy-10'", rowid)  # As if a backup were restored.
    history.check()


def edit(path, statement):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statement)


DAMAGE = {
    "overwritten": lambda path: path.write_bytes(b"no database" * 999),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:13000]),
    "other figures": lambda path: path.write_bytes(path.read_bytes().replace(b'"calls":[', b'"calls":9')),
    "other tables": lambda path: edit(path, "DROP TABLE summaries; CREATE TABLE summaries (x)"),
    "other types": lambda path: edit(path, "UPDATE summaries SET content = 5"),
}


def test_damaged_summaries_change_nothing_and_are_made_anew(history, reads):
    history.add(60, oldest=48, of="plain")
    expected = history.check()
    for name, damage in DAMAGE.items():
        damage(history.store)
        assert history.report() == history.report() == expected, name
        reads.clear()
        history.report()
        assert len(reads) <= 5, name


@pytest.mark.parametrize(("name", "other"), [("FORMAT", 0), ("version", lambda _: "99.0.0")], ids=["format", "release"])
def test_the_summaries_of_another_version_are_not_used(history, reads, monkeypatch, name, other):
    history.add(20, oldest=48)
    history.report()
    monkeypatch.setattr(summing, name, other)
    history.report()
    assert len(reads) == 2 * 26


def test_a_store_that_is_locked_read_only_or_cannot_be_made_changes_nothing(history, monkeypatch):
    monkeypatch.setattr(store, "_LOCK_TIMEOUT", 0)
    history.add(20, oldest=48)
    history.check()
    history.add(20)
    for lock in ("IMMEDIATE", "EXCLUSIVE"):
        with closing(sqlite3.connect(history.store, isolation_level=None)) as other:
            other.execute(f"BEGIN {lock}")
            history.check()
    monkeypatch.setattr(store, "_SETUP", "PRAGMA query_only = ON")
    history.check()
    history.store.unlink()
    history.store.mkdir()
    history.check()


def test_several_processes_make_the_summaries_at_once(history, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 64)  # As in those processes.
    history.add(400, oldest=48)
    processes = [history.project.start("stats", "--json") for _ in range(3)]
    outcomes = [finish(process) for process in processes]
    assert history.store.exists()
    assert [outcome.json["skills"] for outcome in outcomes] == [history.check()["skills"]] * 3


def test_a_summary_holds_no_data_and_goes_once_it_is_old(history):
    history.add(20, oldest=48, of="failing")
    history.report()
    assert b"DOWN" in history.store.read_bytes()
    assert b"private-input" not in history.store.read_bytes()
    edit(history.store, "INSERT INTO summaries VALUES (0, 999, 1, 'of runs long gone')")
    history.add(9)
    history.report()
    with closing(sqlite3.connect(history.store)) as database:
        assert database.execute("SELECT * FROM summaries WHERE number = 999").fetchall() == []


def test_a_journal_without_blocks_is_read_whole(project):
    class Plugin:
        @skillpin.hookimpl
        def skillpin_journal(self):
            return InMemoryJournal()

    add_work(project)
    with skillpin.Project(project.root, plugins=[Plugin()]) as opened:
        ended(opened.run("demo/work@1.0.0"))
        assert opened.scan_blocks() is None
        assert report(opened)["total"]["calls"] == 1
