"""`skillpin run logs/report@1.0.0` against a plain Python loop with the same regex.

Each side is a new process, and they take turns. A side's start-up, its median time on a log of a few lines, is taken
off. Both must report the same errors.
"""

import argparse
import json
import os
import platform
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from ratios import row, verdict

PACK = Path(__file__).resolve().parents[1] / "skill_packs/logs"
PLAIN = """
import collections, json, re, sys

def main(path, pattern):
    match, lines, parsed, by_module = re.compile(pattern).match, 0, 0, collections.Counter()
    with open(path, encoding="utf-8") as file:
        for line in file:
            lines += 1
            if found := match(line):
                parsed += 1
                if found["level"] in ("ERROR", "CRITICAL"):
                    by_module[found["module"]] += 1
    print(json.dumps({"outputs": {"lines": lines, "by_module": by_module}}))

main(*sys.argv[1:])
"""
SHORT_PATTERN = r"(?P<time>\S+ \S+) \[(?P<level>\w+)\] (?P<module>[\w.]+): "
TRACE = [
    "Traceback (most recent call last):",
    *['  File "/srv/shop/api.py", line 88, in checkout', "    reply = self._gateway.send(request)"] * 4,
    "TimeoutError: timed out",
]
# The share of records that are errors, whether each has a traceback, the seconds between records, and `pattern`.
CASES = {
    "5% errors": (0.05, False, 1, None),
    "5% errors, with tracebacks": (0.05, True, 1, None),
    "all errors": (1.0, False, 1, None),
    "all errors, one a minute": (1.0, False, 60, None),
    "5% errors, a short `pattern`": (0.05, False, 1, SHORT_PATTERN),
    "all errors, a short `pattern`": (1.0, False, 1, SHORT_PATTERN),
}


def log_lines(share: float, has_traces: bool, gap: int) -> Iterator[str]:
    chance, moment = random.Random(1), datetime(2026, 12, 25)
    while True:
        moment += timedelta(seconds=gap)
        level = "ERROR" if chance.random() < share else chance.choice(["INFO", "INFO", "DEBUG", "WARNING"])
        yield f"{moment} [{level}] shop.part{chance.randrange(20)}: request {chance.getrandbits(64):x} took 12 ms"
        if has_traces and level == "ERROR":
            yield from TRACE


def regex_of_the_pack(lines: list[str]) -> str:
    code = "import sys; from skillpin_logs.layouts import choose; print(choose(sys.argv[1:]).main.pattern, end='')"
    return subprocess.check_output([sys.executable, "-B", "-c", code, *lines], cwd=PACK / "src", text=True)


def measure(command: list[str], folder: Path) -> tuple[float, float, object]:
    """Seconds, peak megabytes and what it counted."""
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"The run failed: {out.decode()}")
    outputs = json.loads(out)["outputs"]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return seconds, peak, (outputs["lines"], outputs["by_module"])


def compare(folder: Path, case: str, lines: int, rounds: int) -> None:
    share, has_traces, gap, pattern = CASES[case]
    for name, length in (("short.log", 10), ("long.log", lines)):
        with (folder / name).open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in islice(log_lines(share, has_traces, gap), length))
    regex = pattern or regex_of_the_pack(list(islice(log_lines(share, has_traces, gap), 100)))
    run = [sys.executable, "-m", "skillpin", "run", "logs/report@1.0.0", "--json"]
    run += ["-i", f"pattern={pattern}"] if pattern else []
    times: dict[tuple[str, str], list[float]] = {}
    peak = 0.0
    for _ in range(rounds):
        for name in ("short.log", "long.log"):
            pack = measure([*run, "-i", f"path={name}"], folder)
            plain = measure([sys.executable, "-c", PLAIN, name, regex], folder)
            if pack[2] != plain[2]:
                sys.exit(f"The two sides differ: {pack[2]} and {plain[2]}")
            times.setdefault(("pack", name), []).append(pack[0])
            times.setdefault(("plain", name), []).append(plain[0])
            peak = max(peak, pack[1])
    median = {key: statistics.median(each) for key, each in times.items()}
    ours, theirs = (median[side, "long.log"] - median[side, "short.log"] for side in ("pack", "plain"))
    slower = f"{ours / theirs:.2f}{verdict(ours <= 2 * theirs)}"
    row(case, f"{ours:.2f} s", f"{theirs:.2f} s", slower, f"{peak:.0f} MB{verdict(peak < 200)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{options.lines:,} lines, medians of {options.rounds}, Python {platform.python_version()}\n")
    print("| Log | Pack | Plain loop | Ratio | Pack's peak memory |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "skillpin.yaml").write_text(json.dumps({"packs": [str(PACK)]}), encoding="utf-8")
        for case in CASES:
            compare(Path(scratch), case, options.lines, options.rounds)


if __name__ == "__main__":
    main()
