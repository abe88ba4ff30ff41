"""Each benchmark checks the results that it times. Here they run small, and no time is judged."""

import subprocess
import sys

import pytest

from kit import CHECKOUT


@pytest.mark.parametrize(
    ("benchmark", "rows"),
    [
        pytest.param("runs", 25, marks=[pytest.mark.services, pytest.mark.long]),
        ("reloads", 7),
        ("serving", 1),
        pytest.param("run_list", 1, marks=pytest.mark.long),
        pytest.param("figures", 4, marks=pytest.mark.long),
        ("replays", 7),
        pytest.param("busy_journal", 1, marks=pytest.mark.long),
        pytest.param("cluster", 4, marks=[pytest.mark.services, pytest.mark.long]),
    ],
)
def test_a_benchmark_prints_its_rows(benchmark, rows):
    name, *flags = benchmark.split()
    command = [sys.executable, CHECKOUT / f"benchmarks/{name}.py", *flags, "--trial", "--rounds", "1"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed.count("\n| ") - printed.count("\n|-") == rows
