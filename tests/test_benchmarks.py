import subprocess
import sys

from kit import CHECKOUT


def test_the_workloads_run_and_give_the_right_results():
    command = [sys.executable, CHECKOUT / "benchmarks/runs.py", "--alone", "--rounds", "1"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.count("x (") == 6


def test_the_reload_workloads_run():
    command = [sys.executable, CHECKOUT / "benchmarks/reloads.py", "--alone", "--rounds", "1", "--reloads", "2"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.count("From save to") == 2


def test_the_serving_workloads_run():
    command = [sys.executable, CHECKOUT / "benchmarks/serving.py", "--alone", "--rounds", "1"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.count("x (") == 2
