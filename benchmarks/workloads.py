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


def write_project(root: Path, work: str, n: int, kind: str, durability: str) -> dict[str, Any]:
    """Write a pack and flow.yaml, and return the flow's inputs."""
    pack = root / "skill_packs/bench"
    files = {root / "skillpin.yaml": f"durability: {durability}", pack / "pack.yaml": "name: bench\nversion: 1.0.0"}
    files[pack / "code.py"] = CODE
    for name, more in (("inc", ""), ("nap", ", seconds: number")):
        head = f"name: {name}\nversion: 1.0.0\npython: ../code.py:{name}_{kind}\n"
        files[pack / name / "skill.yaml"] = f"{head}inputs: {{x: integer{more}}}\noutputs: {{x: integer}}"
    files[root / "flow.yaml"] = json.dumps(_fanout() if work == "fanout" else _chain(n, uneven=work == "skew"))
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return {"items": list(range(n))} if work == "fanout" else {}


def _fanout() -> dict[str, Any]:
    step = {"uses": "bench/inc@1.0.0", "for_each": "${{ inputs.items }}", "with": {"x": "${{ item }}"}}
    total = "${{ steps.each.outputs | map(attribute='x') | sum }}"
    return {"inputs": {"items": "integer[]"}, "steps": {"each": step}, "outputs": {"result": total}}


def _chain(n: int, uneven: bool) -> dict[str, Any]:
    uses, wait = ("bench/nap@1.0.0", {"seconds": 1 / n}) if uneven else ("bench/inc@1.0.0", {})
    given = [0, *(f"${{{{ steps.s{i}.outputs.x }}}}" for i in range(n))]
    steps = {f"s{i}": {"uses": uses, "with": {"x": given[i], **wait}} for i in range(n)}
    if not uneven:
        return {"steps": steps, "outputs": {"result": given[n]}}
    steps["slow"] = {"uses": uses, "with": {"x": 0, "seconds": 1}}
    return {"steps": steps, "outputs": {"result": f"${{{{ steps.s{n - 1}.outputs.x + steps.slow.outputs.x }}}}"}}
