"""The web view's list of runs with 100,000 runs in the journal against 1,000: two real servers, asked in turn."""

import asyncio
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx2
from ratios import head, ms, options, ratio, row

import skillpin

SIZES = (1000, 100_000)
REQUESTS = 20
FILTERS = ({}, {"flow": "rare"}, {"status": "failed"}, {"flow": "usual", "status": "succeeded", "since": "7d"})
FLOW = "steps:\n  cut: {uses: std/chunk@1.0.0, with: {text: some words, size: 5}}\n"
FAILING = "  stop: {uses: std/fail@1.0.0, needs: [cut], with: {message: It is down.}}\n"
# The rare ones are the oldest, so that a list that looks through the runs has to pass all the others.
COPIES = """
CREATE TEMP TABLE copies AS
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :runs)
SELECT n, printf('run-%06d', n) AS copy, iif(n >= 200, 'usual', iif(n % 2, 'rare', 'failing')) AS original FROM numbers
"""


def write_journal(root: Path, runs: int) -> None:
    """A project with so many runs, which are copies of three real ones with their steps."""
    (root / "flows").mkdir(parents=True)
    with skillpin.Project(root, home=root / ".skillpin") as project:
        for name, more in (("rare", ""), ("failing", FAILING), ("usual", "")):
            (path := root / f"flows/{name}.yaml").write_text(FLOW + more)
            with suppress(skillpin.RunError):
                asyncio.run(project.run(path, id=name))
    with closing(sqlite3.connect(root / ".skillpin/runs.db")) as database, database:
        database.execute(COPIES, {"runs": runs})
        for table, key in (("runs", "id"), ("steps", "run")):
            others = ", ".join(row[1] for row in database.execute(f"PRAGMA table_info({table})") if row[1] != key)
            copied = f"SELECT copy, {others} FROM copies JOIN {table} ON {key} = original ORDER BY n"
            database.execute(f"INSERT INTO {table} ({key}, {others}) {copied}")
            database.execute(f"DELETE FROM {table} WHERE {key} NOT LIKE 'run-%'")
        assert database.execute("SELECT count(*) FROM runs").fetchone() == (runs,)


@contextmanager
def serving(root: Path) -> Iterator[httpx2.Client]:
    command = [sys.executable, "-m", "skillpin", "serve", "--http", "0"]
    env = {**os.environ, "SKILLPIN_HOME": str(root / ".skillpin"), "SKILLPIN_TOKEN": ""}
    with subprocess.Popen(command, cwd=root, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://[^ ,]+", line)))
            with httpx2.Client(base_url=url, trust_env=False) as client:
                yield client
        finally:
            server.terminate()


def measure(rounds: int, sizes: tuple[int, int]) -> tuple[list[float], list[float]]:
    """Seconds for a page of 50 runs in each round, with the small journal and with the large: the mean over FILTERS."""
    times: tuple[list[float], list[float]] = [], []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        clients = []
        for size in sizes:
            write_journal(root := Path(folder, str(size)), size)
            clients.append(stack.enter_context(serving(root)))
        for _ in range(rounds + 1):  # The first warms up.
            for client, own in zip(clients, times, strict=True):
                started = time.perf_counter()
                for filters in FILTERS * REQUESTS:
                    assert len(client.get("/ui/runs", params=filters).json()["runs"]) == 50
                own.append((time.perf_counter() - started) / (len(FILTERS) * REQUESTS))
    return times[0][1:], times[1][1:]


def main() -> None:
    given = options(__doc__, rounds=9).parse_args()
    sizes = (SIZES[0], 2000) if given.trial else SIZES
    small, large = measure(given.rounds, sizes)
    head("The web view's list of runs", "Target", f"Time, against {sizes[0]:,} runs")
    row(f"{sizes[1]:,} runs", "2x at most", f"{ratio(large, small, most=2)}, {ms(large)}")


if __name__ == "__main__":
    main()
