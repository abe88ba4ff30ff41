"""Nothing is lost, and nothing succeeds falsely, when the archive or the journal's files meet a mishap."""

import asyncio
import gzip
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import skillpin
from kit import ENVIRONMENT, add_work, finish, wait_for, work

JOURNAL = ".skillpin/runs.db"


@pytest.fixture(autouse=True)
def skills(project):
    add_work(project)
    project.write("skillpin.yaml", "retention: 0s\ndurability: normal")


def make_runs(project, prefix, count):
    async def make(opened):
        flow = opened.flow("demo/work")
        for number in range(count):
            await opened.run(flow, {"name": os.urandom(500).hex()}, id=f"{prefix}{number}")

    with skillpin.Project(project.root) as opened:
        asyncio.run(make(opened))
    return [f"{prefix}{number}" for number in range(count)]


def gc(project):
    with skillpin.Project(project.root) as opened:
        return opened.gc(project.root / "runs.gz")


def archived(project):
    with gzip.open(project.root / "runs.gz") as lines:
        return [json.loads(line)["id"] for line in lines]


def test_an_archive_that_met_a_full_disk_is_as_it_was(project):
    ids = make_runs(project, "a", 3)
    gc(project)
    with (project.root / "runs.gz").open("ab") as file:
        file.write(gzip.compress(json.dumps({"id": "large", "text": os.urandom(10**6).hex()}).encode() + b"\n"))
    before = (project.root / "runs.gz").read_bytes()
    later = make_runs(project, "b", 60)
    room = len(before) + 20_000
    script = (
        "import os, resource, skillpin\n"
        "truncate = os.truncate\n"
        "def free(*arguments):  # On a real disk, cutting a file makes room.\n"
        "    truncate(*arguments)\n"
        f"    resource.setrlimit(resource.RLIMIT_FSIZE, {resource.getrlimit(resource.RLIMIT_FSIZE)})\n"
        "os.truncate = free\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {resource.getrlimit(resource.RLIMIT_FSIZE)[1]}))\n"
        "skillpin.Project().gc('runs.gz')\n"
    )
    failed = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True, text=True)
    assert "No run was dropped" in failed.stderr
    assert len((project.root / "runs.gz").read_bytes()) == len(before)
    gc(project)
    assert archived(project) == [*ids, "large", *later]


HALF_A_MEMBER = gzip.compress(b'{"id":"half"}\n' * 50 + bytes(range(256)) * 9, mtime=0)[:200]


@pytest.mark.parametrize("junk", [HALF_A_MEMBER, HALF_A_MEMBER[50:]], ids=["killed", "full-disk"])
@pytest.mark.parametrize("members", [(0, 0), (1, 0), (1, 1), (0, 1)])
def test_junk_that_an_earlier_gc_left_is_set_aside_and_the_runs_around_it_are_kept(project, junk, members):
    before, after = members
    project.write("runs.gz", gzip.compress(b'{"id":"x"}\n') * before + junk + gzip.compress(b'{"id":"y"}\n') * after)
    ids = make_runs(project, "a", 2)
    report = gc(project)
    assert archived(project) == ["x"] * before + ["y"] * after + ids
    assert [fault.code for fault in report.faults] == ["archive-mended"]
    assert [path.read_bytes() for path in project.root.glob("runs.gz.unreadable-*")] == [junk]


def test_a_file_that_is_no_archive_is_left_alone(project):
    project.write("runs.gz", "My notes.\n")
    make_runs(project, "a", 1)
    with pytest.raises(skillpin.CheckError, match="not-an-archive"):
        gc(project)
    assert project.read("runs.gz") == "My notes.\n"


def test_a_gc_that_was_killed_before_it_dropped_the_runs_does_not_archive_them_twice(project):
    ids = make_runs(project, "a", 3)
    shutil.copy(JOURNAL, "copy")
    gc(project)
    shutil.copy("copy", JOURNAL)
    gc(project)
    assert archived(project) == ids
    make_runs(project, "a", 1)  # The same id, and another run.
    gc(project)
    assert archived(project) == [*ids, "a0"]


def test_two_gcs_at_once_archive_each_run_once(project):
    ids = make_runs(project, "a", 600)
    processes = [project.start("gc", "--archive", "runs.gz", "--json") for _ in range(2)]
    outcomes = [finish(process) for process in processes]
    assert [outcome.code for outcome in outcomes] == [0, 0]
    assert archived(project) == ids


# Makes a run for each line that it reads, as `serve` does for each call. A process of its own, in case of a SIGBUS.
SERVER = """
import asyncio, json, sys, skillpin
with skillpin.Project(watch=True) as project:
    for line in sys.stdin:
        target, run_id = line.split()
        try:
            print(asyncio.run(project.run(target, id=run_id)).status, flush=True)
        except skillpin.SkillpinError as error:
            print(json.dumps(str(error)), flush=True)
"""


class Server:
    def __init__(self, project):
        self.process = project.start_python("-c", SERVER, stdin=subprocess.PIPE)

    def send(self, run_id, target="demo/work"):
        print(target, run_id, file=self.process.stdin, flush=True)

    def reply(self):
        return self.process.stdout.readline().strip()

    def call(self, run_id, target="demo/work"):
        self.send(run_id, target)
        return self.reply()


@pytest.fixture
def server(project):
    started = Server(project)
    yield started
    started.process.kill()
    started.process.communicate()


def recorded(path=JOURNAL):
    with closing(sqlite3.connect(path)) as journal:
        return [run_id for (run_id,) in journal.execute("SELECT id FROM runs WHERE status = 'succeeded' ORDER BY 1")]


# What is done, and the runs that are still there afterwards. "old" is in the main file, and "new" only in the log.
MISHAPS = {
    f"rm {JOURNAL}": [],
    f"rm {JOURNAL}*": [],
    "rm -r .skillpin": [],
    "mv .skillpin elsewhere": [],
    f"mv {JOURNAL} moved.db": [],
    f"mv backup.db {JOURNAL}": ["old0"],
    f"rm {JOURNAL}-wal": ["new", "old0"],
    f"rm {JOURNAL}-shm": ["new", "old0"],
    f"rm {JOURNAL}-wal {JOURNAL}-shm": ["new", "old0"],
    f": > {JOURNAL}-shm": ["new", "old0"],
    f": > {JOURNAL}-wal": ["old0"],
    f": > {JOURNAL}-wal; : > {JOURNAL}-shm": ["old0"],
}


@pytest.fixture
def used(project, server):
    make_runs(project, "old", 1)
    shutil.copy(JOURNAL, "backup.db")
    assert server.call("new") == "succeeded"
    return server


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_call_after_a_mishap_is_recorded_in_the_journal_that_is_there(used, mishap):
    subprocess.run(mishap, shell=True, check=True)
    assert used.call("after") == "succeeded"
    assert recorded() == ["after", *MISHAPS[mishap]]
    outcome = finish(used.process)
    assert outcome.code == 0
    assert "while it was in use" in outcome.err or mishap == f": > {JOURNAL}-shm"


def test_a_journal_that_was_moved_gets_its_latest_runs(used):
    os.rename(JOURNAL, "moved.db")
    used.call("after")
    assert recorded("moved.db") == ["new", "old0"]


@pytest.mark.parametrize(
    "mishap",
    [f": > {JOURNAL}", f"truncate -s 8192 {JOURNAL}", f"truncate -s 0 {JOURNAL}*", f"yes | head -c 99999 > {JOURNAL}"],
)
def test_a_journal_that_was_damaged_refuses_calls_until_it_is_moved_aside(project, used, mishap):
    subprocess.run(mishap, shell=True, check=True)
    assert "is damaged" in used.call("first")
    assert "is damaged" in used.call("second")
    assert len(project.lines()) == 2
    os.rename(JOURNAL, "damaged.db")
    assert used.call("third") == "succeeded"
    assert recorded() == ["third"]


def start_gated_run(project, server):
    server.send("gated", project.flow("steps:\n" + work("a", gate="gate") + work("b", "needs: a")))
    wait_for(lambda: "a" in project.lines())


@pytest.mark.parametrize("mishap", [f"rm {JOURNAL}", "rm -r .skillpin", f": > {JOURNAL}-wal"])
def test_a_run_under_way_stops_when_its_record_is_lost(project, used, mishap):
    start_gated_run(project, used)
    subprocess.run(f"{mishap}; touch gate", shell=True, check=True)
    assert "while it was in use" in used.reply()
    assert "b" not in project.lines()
    assert used.call("after") == "succeeded"


@pytest.mark.parametrize("mishap", [f"rm {JOURNAL}-wal", f": > {JOURNAL}-shm"])
def test_a_run_under_way_goes_on_when_nothing_is_lost(project, used, mishap):
    start_gated_run(project, used)
    subprocess.run(f"{mishap}; touch gate", shell=True, check=True)
    assert used.reply() == "succeeded"
    assert recorded() == ["gated", "new", "old0"]


def test_a_run_is_not_taken_for_interrupted_when_the_live_folder_is_removed(project, used):
    start_gated_run(project, used)
    shutil.rmtree(".skillpin/live")
    with skillpin.Project(project.root) as other:
        assert wait_for(lambda: other.get_run("gated").status == "running", 10)


def test_the_store_is_filled_again(project, server):
    project.skill("lazy", "", "import pathlib\ndef main(): pathlib.Path(__file__).with_name('skill.yaml').read_text()")
    assert server.call("before", "demo/lazy") == "succeeded"
    shutil.rmtree(".skillpin")
    assert server.call("after", "demo/lazy") == "succeeded"


def test_the_gc_of_another_process_is_no_mishap(project, server):
    make_runs(project, "old", 200)
    start_gated_run(project, server)
    gc(project)
    subprocess.run([sys.executable, "-c", VACUUM], check=True)
    project.write("gate", "")
    assert server.reply() == "succeeded"
    assert finish(server.process).err == ""


VACUUM = f"import sqlite3; sqlite3.connect('{JOURNAL}').executescript('VACUUM; PRAGMA wal_checkpoint(TRUNCATE)')"
PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"


def peak_memory(*arguments):
    """Of the command, in MB."""
    script = f"import sys; {PEAK}; from skillpin_plugins.cli.main import main; main()"
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    done = subprocess.run([sys.executable, "-c", script, *arguments], env=ENVIRONMENT, text=True, **streams)
    assert done.returncode in (0, 3), done.stderr
    return int(done.stderr.partition("VmHWM:")[2].split()[0]) / 1024


@pytest.mark.parametrize("given", ["'${{ inputs.text }}'", "['${{ inputs.text }}', '${{ item }}']"])
def test_an_input_that_many_items_share_is_in_memory_once(project, given):
    project.skill("size", "inputs: {x: {}}\noutputs: {n: integer}", "def main(x): return len(x)")
    project.write("in.json", json.dumps({"text": "x" * 500_000}))
    loop = f"  each: {{uses: demo/size@1.0.0, for_each: {list(range(160))}, with: {{x: {given}}}}}\n"
    flow = project.flow("inputs: {text: string}\nsteps:\n" + loop + work("last", "needs: each, approve: Sure?"))
    most = peak_memory("run", flow, "--inputs", "in.json", "--id", "r") + 30
    assert peak_memory("answer", "r", "yes") < most
    assert peak_memory("runs", "r") < most
    assert peak_memory("runs", "r", "--json") < most
    assert peak_memory("gc", "--archive", "runs.gz") < most


def test_an_sqlite_that_is_too_old_is_named_with_the_version_that_is_needed(project, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.22.0")
    with pytest.raises(skillpin.SkillpinError, match=r"needs SQLite 3\.24 or later.* has 3\.22\.0"):
        project.run("demo/work")


def test_no_statement_needs_sqlite_3_35(project, monkeypatch):
    statements, connect = [], sqlite3.connect

    def tracing(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", tracing)
    paused = project.run(project.flow("steps:\n" + work("a", "approve: Sure?")))
    assert project.do("answer", paused.id, True).status == "succeeded"
    with skillpin.Project(project.root) as opened:
        opened.topics.acknowledge("topic", "reader", 1)
    assert statements
    assert [each for each in statements if "RETURNING" in each or "ON CONFLICT DO" in each] == []
