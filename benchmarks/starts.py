"""The rows of runs.py for a cold process: from its start to its end, with one step, at `full`."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, distribution, requires
from pathlib import Path
from statistics import median

from packaging.requirements import Requirement
from ratios import in_turn, ms, ratio, row
from workloads import write_decorated, write_project


def start(command: list[object], cwd: Path, **variables: str) -> Callable[[], tuple[float, float]]:
    """What runs it, and gives its seconds and megabytes. A first run has left the bytecode and the journal."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables

    def measure() -> tuple[float, float]:
        started = time.perf_counter()
        with subprocess.Popen(
            [*map(str, command)], cwd=cwd, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        return time.perf_counter() - started, usage.ru_maxrss / 1024

    measure()
    return measure


def install_packs(folder: Path, count: int) -> str:
    """Each is a wheel with five skills. Returns where pip put them."""
    for name in (f"other{n}" for n in range(count)):
        files = {f"{name}/__init__.py": "def run(): ...", f"{name}/pack.yaml": f"name: {name}\nversion: 1.0.0"}
        files |= {
            f"{name}/s{n}/skill.yaml": f"name: s{n}\nversion: 1.0.0\npython: ../__init__.py:run" for n in range(5)
        }
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": f"[skillpin.packs]\n{name} = {name}\n",
            "RECORD": "",
        }
        with zipfile.ZipFile(folder / f"{name}-1.0.0-py3-none-any.whl", "w") as wheel:
            for path, text in (
                files | {f"{name}-1.0.0.dist-info/{each}": text for each, text in about.items()}
            ).items():
                wheel.writestr(path, text)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--target", folder / "site", *folder.glob("*.whl")]
    subprocess.run(pip, check=True, capture_output=True)
    return str(folder / "site")


def require_extras() -> None:
    """Exit unless all that `skillpin[all]` brings is installed. With less there, a start could look quicker."""
    requirements = [Requirement(line) for line in requires("skillpin") or ()]
    missing = []
    for requirement in requirements:
        if requirement.marker and requirement.marker.evaluate({"extra": "all"}):
            try:
                distribution(requirement.name)
            except PackageNotFoundError:
                missing.append(requirement.name)
    if missing:
        sys.exit(f"A cold run is measured with all extras: pip install -e '.[all]'. Missing: {', '.join(missing)}")


def rows(rounds: int, peer: str, packs: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, command = Path(scratch), [Path(sysconfig.get_path("scripts"), "skillpin"), "run", "flow.yaml"]
        site = install_packs(root, packs)
        sides = {"peer": start([sys.executable, Path(__file__).with_name("peers.py"), peer, "chain", 1], root)}
        for kind in ("async", "plain"):
            write_project(root / kind, "chain", 1, kind, "full")
            sides |= {kind: start(command, root / kind), f"{kind} among": start(command, root / kind, PYTHONPATH=site)}
            write_decorated(root / f"{kind} decorated", kind)
            sides[f"{kind} decorated"] = start(command, root / f"{kind} decorated")
        results = in_turn(sides, rounds)
    times, memory = ({side: [each[at] for each in found] for side, found in results.items()} for at in (0, 1))
    kinds = ("async", "plain")
    cells = [ratio(times[kind], times["peer"], most=0.25) for kind in kinds]
    row("A cold `skillpin run`: time", f"LangGraph, {ms(times['peer'])}", "0.25x at most", *cells)
    cells = [ratio(memory[kind], memory["peer"], most=1) for kind in kinds]
    row("A cold `skillpin run`: memory", f"LangGraph, {median(memory['peer']):.0f} MB", "1x at most", *cells)
    cells = [ratio(times[f"{kind} among"], times[kind], most=1.5) for kind in kinds]
    row(f"The same among {packs} installed packs", f"None, {ms(times['plain'])}", "1.5x the time at most", *cells)
    cells = [ratio(times[f"{kind} decorated"], times[kind], most=1.2) for kind in kinds]
    row("The same with a decorated function", f"A skill.yaml, {ms(times['plain'])}", "1.2x the time at most", *cells)
