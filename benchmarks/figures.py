"""`skillpin stats` and the web view's Health with 100,000 runs in the last week against 10,000.

The command is a new process each time, and Health is asked of a real server. Each round first adds a real run, which
the answers must count. The first request, which finds no summaries and makes them, has rows of its own.
"""

import asyncio
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx2
from ratios import head, ms, options, ratio, row
from run_list import serving

import skillpin

SIZES = (10_000, 100_000)
PERIOD = 6.9 * 24 * 3600  # All runs are within the 7 days that are asked for.
CUT = "  {name}: {{uses: std/chunk@1.0.0, with: {{text: some words, size: 5}}}}\n"
FAIL = "  stop: {uses: std/fail@1.0.0, needs: [a], with: {message: It is down.}}\n"
FLOWS = {
    "short": CUT.format(name="a"),
    "long": "".join(CUT.format(name=name) for name in "abc"),
    "failing": CUT.format(name="a") + FAIL,
}
SHARES = (60, 35, 5)


def write_journal(root: Path, runs: int) -> None:
    """A project with copies of three real runs. They start at random times, and steps take from 1 ms to a minute."""
    (root / "flows").mkdir(parents=True)
    for name, steps in FLOWS.items():
        (root / f"flows/{name}.yaml").write_text(f"steps:\n{steps}")
        add_run(root, name, id=name)
    chance = random.Random(runs)
    now = time.time()
    with closing(sqlite3.connect(root / ".skillpin/runs.db")) as database, database:
        database.row_factory = sqlite3.Row
        originals = {run["id"]: dict(run) for run in database.execute("SELECT * FROM runs")}
        steps_of = defaultdict(list)
        for step in database.execute("SELECT * FROM steps ORDER BY started"):
            steps_of[step["run"]].append(dict(step))
        database.executescript("DELETE FROM runs; DELETE FROM steps")
        for number, started in enumerate(sorted(now - PERIOD * chance.random() for _ in range(runs))):
            (name,) = chance.choices(list(FLOWS), SHARES)
            run_id, ended = f"run-{number:06}", started
            for step in steps_of[name]:
                began, ended = ended, ended + min(max(chance.lognormvariate(-1.5, 1.5), 0.001), 60)
                insert(database, "steps", retimed(step, began, ended) | {"run": run_id})
            insert(database, "runs", originals[name] | {"id": run_id, "started": started, "ended": ended})


def retimed(step: dict, started: float, ended: float) -> dict:
    times = {"started": started, "ended": ended}
    if not step["state"]:
        return step | times
    state = json.loads(step["state"])
    state["tries"] = [attempt | times for attempt in state.get("tries", ())]
    return step | times | {"state": json.dumps(state)}


def insert(database: sqlite3.Connection, table: str, columns: dict) -> None:
    database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", list(columns.values()))


def add_run(root: Path, flow: str, **given: str) -> None:
    with skillpin.Project(root, home=root / ".skillpin") as project, suppress(skillpin.RunError):
        asyncio.run(project.run(root / f"flows/{flow}.yaml", **given))


def time_command(root: Path, runs: int) -> float:
    env = {**os.environ, "SKILLPIN_HOME": str(root / ".skillpin")}
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", "skillpin", "stats", "--json"], cwd=root, env=env)
    seconds = time.perf_counter() - started
    assert json.loads(printed)["total"]["calls"] == runs
    return seconds


def time_health(client: httpx2.Client, runs: int) -> float:
    """A server gives the same answer again for some seconds. That one is not timed: it lacks the latest run."""
    while True:
        started = time.perf_counter()
        calls = client.get("/ui/health", timeout=120).json()["subject"]["calls"]
        seconds = time.perf_counter() - started
        if calls == runs:
            return seconds
        assert calls == runs - 1
        time.sleep(0.2)


def measure(rounds: int, sizes: tuple[int, int]) -> dict[tuple[str, int], list[float]]:
    """Seconds by the row's name and the journal's size."""
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        roots = {size: Path(folder, str(size)) for size in sizes}
        for size, root in roots.items():
            write_journal(root, size)
            with serving(root) as client:
                times["first Health", size].append(time_health(client, size))
            (root / ".skillpin/stats.db").unlink(missing_ok=True)  # A trial has too few runs for a summary.
            times["first stats", size].append(time_command(root, size))
        clients = {size: stack.enter_context(serving(root)) for size, root in roots.items()}
        for added in range(1, rounds + 1):
            for size, root in roots.items():
                add_run(root, "short")
                times["stats", size].append(time_command(root, size + added))
                times["Health", size].append(time_health(clients[size], size + added))
    return times


def main() -> None:
    given = options(__doc__, rounds=5).parse_args()
    small, large = (300, 600) if given.trial else SIZES
    times = measure(given.rounds, (small, large))
    head(f"Figures on {large:,} runs", "Target", f"Time, against {small:,} runs")
    for name, title in (("stats", "`skillpin stats`"), ("Health", "Health")):
        usual, first = times[name, large], times[f"first {name}", large]
        row(title, "2x at most", f"{ratio(usual, times[name, small], most=2)}, {ms(usual)}")
        row(f"{title}, with no summaries yet", "None", f"{ratio(first, times[f'first {name}', small])}, {ms(first)}")


if __name__ == "__main__":
    main()
