"""The real wheel, in a real environment, through the real command."""

import json
import shutil
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

import test_docs
from kit import CHECKOUT, ENVIRONMENT, Environment, build_wheel

PACK = CHECKOUT / "skill_packs/logs"
# A child starts with its parent's peak, so the parent must be a small process and not pytest.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("env"))
    environment.install(build_wheel(PACK, environment.wheels))
    return environment


@pytest.fixture
def installed(project, environment):
    project.python = environment.python
    return project


def test_it_reports_on_the_sample(installed):
    outcome = installed("run", "logs/report@1.0.0", "-i", f"path={PACK / 'samples/app.log'}", "--json")
    outputs = outcome.json["outputs"]
    assert (outcome.code, outcome.json["faults"], outcome.json["warnings"]) == (0, [], [])
    assert (outputs["lines"], outputs["parsed"], outputs["errors"]) == (37, 36, 7)
    assert outputs["by_module"] == {"shop.db": 4, "shop.api": 2, "shop.payments": 1}
    assert "**7 errors** in 37 lines, 36 parsed (97.2%)." in outputs["markdown"]


def test_it_runs_from_its_readme_in_english_and_chinese(project, env, request):
    shutil.copytree(PACK, project.root / "skill_packs/logs")
    test_docs.test_examples(PACK / "README.md", project, env, request)


def test_a_file_that_is_no_log_fails_the_command(installed):
    installed.write("app.log", "Dear diary\n")
    outcome = installed("run", "logs/report@1.0.0", "-i", "path=app.log")
    assert (outcome.code, outcome.out) == (1, "")
    assert "app.log, line 1: Dear diary" in outcome.err


def test_the_source_has_no_fault_or_warning(project):
    outcome = project("check", PACK, "--json")
    assert (outcome.code, outcome.json["faults"]) == (0, [])


def peak_megabytes(project, lines):
    """On a log in which every line is an error with its own minute, module and message."""
    start = datetime(2026, 1, 1)
    with open("app.log", "w", encoding="utf-8") as file:
        for number in range(lines):
            file.write(f"{start + timedelta(minutes=number)} [ERROR] job{number}: order {number} {'x' * 150}\n")
    command = [project.python, "-m", "skillpin", "run", "logs/report@1.0.0", "-i", "path=app.log", "--json"]
    done = subprocess.run([sys.executable, "-c", PEAK, *command], env=ENVIRONMENT, capture_output=True, check=True)
    assert json.loads(done.stdout)["outputs"]["errors"] == lines
    return int(done.stderr.split()[-1]) * (1 if sys.platform == "darwin" else 1024) / 1e6


def test_memory_does_not_grow_with_the_log(installed):
    assert peak_megabytes(installed, 160_000) - peak_megabytes(installed, 60_000) < 10


@pytest.mark.long
def test_a_million_errors_take_under_200_megabytes(installed):
    assert peak_megabytes(installed, 1_000_000) < 200
