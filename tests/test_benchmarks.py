import subprocess
import sys

from kit import CHECKOUT


def test_the_workloads_run_and_give_the_right_results():
    command = [sys.executable, CHECKOUT / "benchmarks/runs.py", "--alone", "--rounds", "1"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.count("x (") == 6
