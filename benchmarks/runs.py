"""skillpin beside the durable peers and the floor, and as its work grows. Each run is in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import starts
from ratios import head, in_turn, ms, options, ratio, row

WORK = {
    "Chain of 1,000": ("chain", 1000),
    "Fan-out of 1,000": ("fanout", 1000),
    "Fan-out of 10,000": ("fanout", 10_000),
    "200 five-step runs": ("many", 200),
}
GROWTH = {
    "steps": ("chain", 1000),
    "calls of a Python flow": ("calls", 1000),
    "items": ("fanout", 10_000),
    "skills": ("skills", 100),
    "stored runs": ("stored", 1000),
}
RIVALS = {"langgraph-sqlite-normal": "LangGraph", "dbos-wal": "DBOS"}
FLOOR = "sqlite-full"
OURS = ("skillpin-async", "skillpin-plain")

Result = dict[str, float]


def measure(peer: str, work: str, n: int, folder: str | None = None) -> Result:
    command = [sys.executable, str(Path(__file__).with_name("peers.py")), peer, work, str(n)]
    env = {**os.environ, "PEERS_DIR": folder} if folder else None
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=env).stdout)


class Table:
    def __init__(self, rounds: int, is_trial: bool) -> None:
        self._rounds = rounds
        self._rivals = {"sqlite-normal": "SQLite"} if is_trial else RIVALS
        self._shrink = 100 if is_trial else 1

    def _times(self, peers: list[str], work: str, n: int, rounds: int = 0) -> dict[str, list[float]]:
        sides = {peer: partial(measure, peer, work, max(n // self._shrink, 1)) for peer in peers}
        return {
            peer: [each["run_s"] for each in found] for peer, found in in_turn(sides, rounds or self._rounds).items()
        }

    def normal(self) -> None:
        for title, (work, n) in WORK.items():
            first = self._times(list(self._rivals), work, n, rounds=1)
            rivals = [peer for peer in first if first[peer][0] < 2 * min(first.values())[0]]
            rounds = min(self._rounds, 3) if n > 1000 else self._rounds  # There a peer takes a minute a round.
            times = self._times([*rivals, *OURS], work, n, rounds)
            best = min(rivals, key=lambda peer: median(times[peer]))
            cells = [ratio(times[best], times[peer], least) for peer, least in zip(OURS, (10, 5), strict=True)]
            target = "10x and 5x as fast"
            if (work, n) == ("fanout", 1000):
                target += ", and 10x in every round"
                cells[0] = ratio(times[best], times[OURS[0]], 10, in_every_round=True)
            row(f"{title}, `normal`", f"{self._rivals[best]}, {ms(times[best])}", target, *cells)

    def full(self) -> None:
        ours = [f"{peer}-full" for peer in OURS]
        for title, (work, n) in WORK.items():
            times = self._times([FLOOR, *ours], work, n)
            most = 1.5 if work == "chain" else 1
            cells = [ratio(times[peer], times[FLOOR], most=most) for peer in ours]
            row(f"{title}, `full`", f"The floor, {ms(times[FLOOR])}", f"{most}x the time at most", *cells)

    def python(self) -> None:
        peers = {"normal": ("dbos-wal", ""), "full": ("dbos-wal-full", "-full")}
        for durability, (rival, suffix) in peers.items():
            name, peer = ("DBOS", rival) if self._shrink == 1 else ("SQLite", f"sqlite-{durability}")
            ours = [each + suffix for each in OURS]
            times = self._times([peer, *ours], "calls", 1000)
            cells = [ratio(times[peer], times[each], least) for each, least in zip(ours, (10, 5), strict=True)]
            row(
                f"Python flow of 1,000 calls, `{durability}`",
                f"{name}, {ms(times[peer])}",
                "10x and 5x as fast",
                *cells,
            )

    def uneven(self) -> None:
        times = self._times(list(OURS), "skew", 10)
        cells = [ratio(times[peer], [1] * self._rounds, most=1.05) for peer in OURS]
        row("Uneven branches", "The ideal, 1 s", "1.05x the time at most", *cells)

    def growth(self) -> None:
        for title, (work, n) in GROWTH.items():
            times, memory, sizes = [], [], (n // self._shrink, n * 10 // self._shrink)
            for peer in OURS:
                with tempfile.TemporaryDirectory() as scratch:
                    sides = {}
                    for size in sizes:
                        folder = tempfile.mkdtemp(dir=scratch) if work == "stored" else None
                        if folder:
                            measure(peer, "many", size, folder)
                        sides[str(size)] = partial(measure, peer, work, size, folder)
                    small, large = in_turn(sides, self._rounds).values()
                times.append(
                    ratio(*([each["build_s"] + each["run_s"] for each in side] for side in (large, small)), most=12)
                )
                memory.append(ratio(*([each["added_mb"] for each in side] for side in (large, small)), most=12))
            row(f"Ten times the {title}: time", f"{sizes[0]:,} {title}", "12x at most", *times)
            row(f"Ten times the {title}: memory", f"{sizes[0]:,} {title}", "12x at most", *memory)

    def cold(self) -> None:
        rounds = self._rounds if self._shrink > 1 else 3 * self._rounds  # They are short, and vary much.
        starts.rows(rounds, "sqlite-full" if self._shrink > 1 else "langgraph-sqlite", 200 // self._shrink)


def main() -> None:
    parts = ["normal", "full", "python", "uneven", "growth", "cold"]
    parser = options(__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    given = parser.parse_args()
    if not given.trial and "cold" in (given.only or parts):
        starts.require_extras()
    head("Work", "Against", "Target", "Async skills", "Plain functions")
    for part in given.only or parts:
        getattr(Table(given.rounds, given.trial), part)()


if __name__ == "__main__":
    main()
