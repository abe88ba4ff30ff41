"""skillpin beside the durable peers, each in a process of its own, taken in turn. Prints ratios of medians."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

WORK = {"Chain of 1,000": ("chain", 1000), "Fan-out of 1,000": ("fanout", 1000), "200 five-step runs": ("many", 200)}
RIVALS = ("langgraph-sqlite-normal", "dbos-wal")
TARGETS = {"skillpin-async": 10, "skillpin-plain": 5}


def measure(peer: str, work: str, n: int) -> dict[str, float]:
    command = [sys.executable, str(Path(__file__).with_name("peers.py")), peer, work, str(n)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--alone", action="store_true", help="leave the peers out: only checks that the workloads run")
    options = parser.parse_args()
    rivals = ("sqlite-normal",) if options.alone else RIVALS
    print("| Work, at `normal` | Faster peer | Async skills | Plain functions |\n|---|---|---|---|")
    for title, (work, n) in WORK.items():
        times = defaultdict(list)
        for _ in range(options.rounds):
            for peer in (*rivals, *TARGETS):
                times[peer].append(measure(peer, work, n)["run_s"])
        best = min(rivals, key=lambda peer: median(times[peer]))
        cells = []
        for peer, target in TARGETS.items():
            ratio = median(times[best]) / median(times[peer])
            each = [theirs / ours for theirs, ours in zip(times[best], times[peer], strict=True)]
            miss = f", misses {target}x" if ratio < target and not options.alone else ""
            cells.append(f"{ratio:.1f}x ({min(each):.1f}-{max(each):.1f}), {median(times[peer]) * 1000:.0f} ms{miss}")
        print(f"| {title} | {best}, {median(times[best]) * 1000:.0f} ms | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
