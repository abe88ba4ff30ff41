"""How quickly a real `skillpin serve --http` answers requests that only read, while its journal is locked.

This process holds the write lock. Meanwhile the server has one run that waits to record a step, and one that waits
to start. Both must succeed once the lock is released.
"""

import asyncio
import sqlite3
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path

import httpx2
from mcp import Client
from ratios import head, ms, options, row, verdict
from run_list import serving

LOCK_SECONDS = 5
TARGET_SECONDS = 0.1
PAUSE_SECONDS = 0.02
SKILL = "name: wait\nversion: 1.0.0\ndescription: Wait for a file.\npython: code.py:main\n"
CODE = """
import asyncio, os
async def main():
    open("begun", "w").close()
    while not os.path.exists("gate"):
        await asyncio.sleep(0.01)
"""


def write_project(root: Path) -> None:
    """Write a project whose one skill ends when the file `gate` appears."""
    folder = root / "skill_packs/demo/wait"
    folder.mkdir(parents=True)
    (folder.parent / "pack.yaml").write_text("name: demo\nversion: 1.0.0\n")
    (folder / "skill.yaml").write_text(SKILL)
    (folder / "code.py").write_text(CODE)


async def time_requests(requests: list[Callable[[], Awaitable[object]]], seconds: float) -> list[float]:
    """Make the requests in turn for so long, and return the time that each took."""
    times = []
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        for request in requests:
            started = time.perf_counter()
            await request()
            times.append(time.perf_counter() - started)
        await asyncio.sleep(PAUSE_SECONDS)
    return times


async def measure(root: Path, url: str, rounds: int, seconds: float) -> list[float]:
    """Return the time of every request that was made while the journal was locked."""
    async with Client(f"{url}/mcp") as mcp, httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as web:
        tool = next(tool.name for tool in (await mcp.list_tools()).tools if "wait" in tool.name)

        async def list_runs() -> None:
            assert (await web.get("/ui/runs")).json()["runs"]

        async def read_metrics() -> None:
            (await web.get("/metrics")).raise_for_status()

        requests = [list_runs, read_metrics, lambda: mcp.list_tools(cache_mode="bypass")]
        times = []
        for _ in range(rounds):
            for name in ("begun", "gate"):
                (root / name).unlink(missing_ok=True)
            calls = [asyncio.create_task(mcp.call_tool(tool, {}))]
            while not (root / "begun").exists():
                await asyncio.sleep(PAUSE_SECONDS)
            await time_requests(requests, PAUSE_SECONDS)  # To warm up.
            with closing(sqlite3.connect(root / ".skillpin/runs.db", isolation_level=None)) as journal:
                journal.execute("BEGIN IMMEDIATE")
                (root / "gate").touch()
                calls.append(asyncio.create_task(mcp.call_tool(tool, {})))
                times += await time_requests(requests, seconds)
                assert not any(call.done() for call in calls), "a run ended although it could not be recorded"
            assert not any(result.is_error for result in await asyncio.gather(*calls))
    return times


def main() -> None:
    given = options(__doc__, rounds=3).parse_args()
    seconds = 0.2 if given.trial else LOCK_SECONDS
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_project(root)
        with serving(root) as client:
            times = asyncio.run(measure(root, str(client.base_url).rstrip("/"), given.rounds, seconds))
    worst = max(times)
    head(f"The journal is locked for {seconds:g} s", "Target", "Worst", "Median")
    target = f"Under {TARGET_SECONDS * 1000:g} ms"
    row(f"{len(times):,} requests that do not write", target, ms([worst]) + verdict(worst < TARGET_SECONDS), ms(times))


if __name__ == "__main__":
    main()
