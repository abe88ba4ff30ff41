"""Lets days pass for a project's journal, and runs workers."""

import json
import sqlite3
from contextlib import closing, contextmanager
from datetime import datetime, timedelta

from kit import finish, wait_for

DAY = 86400


@contextmanager
def journal_of(project):
    with closing(sqlite3.connect(project.root / ".skillpin/runs.db", timeout=30)) as connection, connection:
        yield connection


def pass_time(project, seconds):
    """Move every time that a run or a schedule waits for into the past, as if so long had gone by."""
    with journal_of(project) as journal:
        for table, key in (("runs", "wakes"), ("steps", "wakes"), ("steps", "idle_until")):
            field = f"json_extract(state, '$.{key}')"
            journal.execute(
                f"UPDATE {table} SET state = json_set(state, '$.{key}', {field} - ?) WHERE {field}", [seconds]
            )
        journal.execute("UPDATE steps SET started = started - :by, ended = ended - :by", {"by": seconds})
        journal.execute("UPDATE readers SET position = position - ? WHERE topic = 'skillpin.schedules'", [seconds])
        for number, text in journal.execute("SELECT rowid, question FROM questions").fetchall():
            question = json.loads(text)
            if "expires_at" in question:
                deadline = datetime.fromisoformat(question["expires_at"]) - timedelta(seconds=seconds)
                question["expires_at"] = deadline.isoformat(timespec="milliseconds")
                journal.execute("UPDATE questions SET question = ? WHERE rowid = ?", [json.dumps(question), number])


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


class Workers:
    """The `skillpin worker` processes of a project, which all write to one log."""

    def __init__(self, project):
        self.project, self.processes = project, []

    def start(self, count=1):
        with (self.project.root / ".workers.log").open("a") as log:
            self.processes += [self.project.start("worker", stdout=log, stderr=log) for _ in range(count)]

    def stop(self, count=None):
        stopping = self.processes[:count]
        del self.processes[:count]
        for process in stopping:
            process.terminate()
        for process in stopping:
            finish(process)

    @property
    def log(self):
        return self.project.read(".workers.log")

    def wait_for(self, condition, seconds=90):
        def look():
            assert all(process.poll() is None for process in self.processes), self.log
            return condition()

        try:
            return wait_for(look, seconds, pause=0.05)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log}") from None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


def scheduled_flow(project, schedule, name="main", label="${{ event.time }}"):
    """A flow that logs each of its ticks. It needs `add_work`."""
    return project.flow(
        f"on: {{schedule: '{schedule}', with: {{tick: '{label}'}}}}\ninputs: {{tick: string}}\n"
        "steps: {log: {uses: demo/work@1.0.0, with: {name: '${{ inputs.tick }}'}}}\n",
        name,
    )


def three_workers_across_a_restart(project, schedule, interval, ticks_of_runs):
    """Every tick from the first to the last has one run, and its step has run once."""
    scheduled_flow(project, schedule)
    patience = 90 + 4 * interval
    with Workers(project) as workers:
        workers.start(3)
        workers.wait_for(lambda: workers.log.count("runs at") == 3)
        for restarted in (1, 3, 0):
            wanted = len(project.lines()) + 2
            workers.wait_for(lambda wanted=wanted: len(project.lines()) >= wanted, patience)
            workers.stop(restarted)
            workers.start(restarted)

        def without_a_gap():
            ticks = sorted(map(seconds, ticks_of_runs()))
            return ticks if len(ticks) >= 6 and ticks[-1] - ticks[0] <= interval * (len(ticks) - 1) else None

        ticks = workers.wait_for(without_a_gap)
    assert ticks == [ticks[0] + interval * number for number in range(len(ticks))]
    return ticks
