"""The workloads of peers.py as a skillpin project."""

import json
from pathlib import Path
from typing import Any

CODE = """
import asyncio, time

def inc_plain(x: int) -> int:
    return x + 1

async def inc_async(x: int) -> int:
    return x + 1

def nap_plain(x: int, seconds: float) -> int:
    time.sleep(seconds)
    return x + 1

async def nap_async(x: int, seconds: float) -> int:
    await asyncio.sleep(seconds)
    return x + 1
"""

PYTHON_FLOW = """
import skillpin

inc = skillpin.use("bench/inc@1.0.0")

@skillpin.flow
async def chain(steps: int) -> int:
    x = 0
    for _ in range(steps):
        x = (await inc(x=x))["x"]
    return x
"""

DECORATED = '''
import skillpin

@skillpin.skill("1.0.0")
{prefix}def inc(x: int) -> int:
    """Add one.

    Args:
        x: The number.
    """
    return x + 1
'''


def write_decorated(root: Path, kind: str) -> None:
    """Write a chain of one step at `full`, whose skill is a one-file pack with a docstring and no contracts file."""
    (root / "skill_packs").mkdir(parents=True)
    (root / "skillpin.yaml").write_text("durability: full")
    (root / "skill_packs/bench.py").write_text(DECORATED.format(prefix="async " if kind == "async" else ""))
    (root / "flow.yaml").write_text(json.dumps(_chain(1, "chain")).replace("outputs.x", "outputs.result"))


def write_project(root: Path, work: str, n: int, kind: str, durability: str) -> dict[str, Any]:
    """Write a pack, flow.yaml and flow.py, and return the flow's inputs."""
    pack = root / "skill_packs/bench"
    files = {root / "skillpin.yaml": f"durability: {durability}", pack / "pack.yaml": "name: bench\nversion: 1.0.0"}
    skills = {f"inc{i}": "inc" for i in range(n)} if work == "skills" else {"inc": "inc", "nap": "nap"}
    for name, function in skills.items():
        head = f"name: {name}\nversion: 1.0.0\npython: code.py:{function}_{kind}\n"
        more = ", seconds: number" if function == "nap" else ""
        files[pack / name / "skill.yaml"] = f"{head}inputs: {{x: integer{more}}}\noutputs: {{x: integer}}"
        files[pack / name / "code.py"] = CODE
    is_loop = work in ("fanout", "naps")
    files[root / "flow.yaml"] = json.dumps(_fanout(work == "naps") if is_loop else _chain(n, work))
    files[root / "flow.py"] = PYTHON_FLOW
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    if work == "calls":
        return {"steps": n}
    return {"items": list(range(n))} if is_loop else {}


def _fanout(naps: bool) -> dict[str, Any]:
    uses, wait = ("bench/nap@1.0.0", {"seconds": 0.5}) if naps else ("bench/inc@1.0.0", {})
    step = {"uses": uses, "for_each": "${{ inputs.items }}", "with": {"x": "${{ item }}", **wait}}
    total = "${{ steps.each.outputs | map(attribute='x') | sum }}"
    return {"inputs": {"items": "integer[]"}, "steps": {"each": step}, "outputs": {"result": total}}


def _chain(n: int, work: str) -> dict[str, Any]:
    uneven = work == "skew"
    uses, wait = ("bench/nap@1.0.0", {"seconds": 1 / n}) if uneven else ("bench/inc@1.0.0", {})
    pins = [f"bench/inc{i}@1.0.0" if work == "skills" else uses for i in range(n)]
    given = [0, *(f"${{{{ steps.s{i}.outputs.x }}}}" for i in range(n))]
    steps = {f"s{i}": {"uses": pins[i], "with": {"x": given[i], **wait}} for i in range(n)}
    if not uneven:
        return {"steps": steps, "outputs": {"result": given[n]}}
    steps["slow"] = {"uses": uses, "with": {"x": 0, "seconds": 1}}
    return {"steps": steps, "outputs": {"result": f"${{{{ steps.s{n - 1}.outputs.x + steps.slow.outputs.x }}}}"}}
