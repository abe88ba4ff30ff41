"""Reloading with 200 skills loaded: skillpin beside FastMCP, in one process, taken in turn."""

import asyncio
import gc
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from ratios import head, ms, options, ratio, row, verdict

import skillpin

SKILLS = 200
CALLS = 200
Call = Callable[[], Awaitable[int]]


def code(name: str, answer: int, decorator: str = "") -> str:
    return f"{decorator}def {name}(x: int) -> int:\n    return x + {answer}\n"


def write_ours(root: Path, packs: int) -> Path:
    """Returns the file to edit."""
    for n in range(SKILLS):
        folder = root / f"skill_packs/p{n % packs}/s{n}"
        folder.mkdir(parents=True)
        (folder.parent / "pack.yaml").write_text(f"name: p{n % packs}\nversion: 1.0.0")
        contract = "python: code.py:add\ninputs: {x: integer}\noutputs: {y: integer}"
        (folder / "skill.yaml").write_text(f"name: s{n}\nversion: 1.0.0\n{contract}")
        (folder / "code.py").write_text(code("add", 0))
    (root / "skillpin.yaml").write_text("durability: normal")
    return root / "skill_packs/p0/s0/code.py"


SKILL = "import skillpin\n@skillpin.skill('1.0.0')\n"


def write_decorated(root: Path) -> Path:
    """One pack with a file for each decorated function, as the peer has. Returns the file to edit."""
    (folder := root / "skill_packs/p0").mkdir(parents=True)
    (folder / "pack.yaml").write_text("name: p0\nversion: 1.0.0")
    for n in range(SKILLS):
        (folder / f"s{n}.py").write_text(code(f"s{n}", 0, SKILL))
    (root / "skillpin.yaml").write_text("durability: normal")
    return folder / "s0.py"


async def ours(stack: AsyncExitStack, root: Path, watch: bool = True) -> Call:
    project = stack.enter_context(skillpin.Project(root, watch=watch))
    assert not project.check()
    flow = project.flow("p0/s0@1.0.0")

    async def call() -> int:
        return next(iter((await project.run(flow, {"x": 0})).outputs.values()))

    return call


TOOL = "from fastmcp.tools import tool\n@tool\n"


async def theirs(stack: AsyncExitStack, root: Path) -> Call:
    from fastmcp import Client, FastMCP
    from fastmcp.server.providers import FileSystemProvider

    root.mkdir()
    for n in range(SKILLS):
        (root / f"s{n}.py").write_text(code(f"s{n}", 0, TOOL))
    server = FastMCP("peer", providers=[FileSystemProvider(root, reload=True)])
    client = await stack.enter_async_context(Client(server))

    async def call() -> int:
        return (await client.call_tool("s0", {"x": 0})).data

    await call()
    return call


async def save_to_answer(file: Path, text: str, call: Call, answer: int) -> float:
    started = time.perf_counter()
    file.write_text(text)
    while await call() != answer:
        await asyncio.sleep(0.001)
    return time.perf_counter() - started


async def latency(root: Path, rounds: int, alone: bool) -> None:
    async with AsyncExitStack() as stack:
        sides = {}
        for title, packs in (("skill.yaml, in one pack", 1), ("skill.yaml, in 20 packs", 20)):
            file = write_ours(root / str(packs), packs)
            sides[title] = file, await ours(stack, root / str(packs)), "add", ""
        file = write_decorated(root / "decorated")
        sides["decorated, in one pack"] = file, await ours(stack, root / "decorated"), "s0", SKILL
        file = write_decorated(root / "contracts")
        with skillpin.Project(root / "contracts") as project:
            project.fix()
        assert file.with_name("contracts.json").exists()
        sides["decorated, with contracts.json"] = file, await ours(stack, root / "contracts"), "s0", SKILL
        if not alone:
            sides["peer"] = root / "peer/s0.py", await theirs(stack, root / "peer"), "s0", TOOL
        times = {title: [] for title in sides}
        for n in range(1, rounds + 1):
            for title, (file, call, name, decorator) in sides.items():
                # Each edit has another length, or FastMCP could serve stale bytecode.
                times[title].append(await save_to_answer(file, code(name, n, decorator) + "#" * n, call, n))
                await asyncio.sleep(0.1)
    peer = times.pop("peer", None)
    target = f"4x as fast as FastMCP's {ms(peer)}" if peer else "None without the peer"
    for title, each in times.items():
        row(f"From save to the new answer, {title}", target, ratio(peer, each, least=4) if peer else ms(each))


async def steady(root: Path, rounds: int, idle: float) -> None:
    write_ours(root, 1)
    async with AsyncExitStack() as stack:
        calls = {watch: await ours(stack, root, watch) for watch in (True, False)}
        times = {watch: [] for watch in calls}
        for _ in range(rounds * CALLS):
            for watch, call in calls.items():
                started = time.perf_counter()
                await call()
                times[watch].append(time.perf_counter() - started)
        watching, without = (
            [median(each[n : n + CALLS]) for n in range(0, len(each), CALLS)] for each in times.values()
        )
        row("A call while watching, against one without", "1x the time at most", ratio(watching, without, most=1))
        before = time.process_time()
        await asyncio.sleep(idle)
        share = (time.process_time() - before) / idle
        row("CPU while idle", "Under 1%", f"{share:.2%}{verdict(share < 0.01)}")


async def memory(root: Path, reloads: int) -> None:
    def resident() -> float:
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    file = write_ours(root, 1)
    async with AsyncExitStack() as stack:
        call = await ours(stack, root)
        await call()
        before = resident()
        for n in range(1, reloads + 1):
            await save_to_answer(file, code("add", n), call, n)
        more = resident() - before
        row(f"Memory after {reloads:,} reloads", "Under 10 MB more", f"{more:+.1f} MB{verdict(more < 10)}")


def main() -> None:
    given = options(__doc__, rounds=15).parse_args()
    head("Reloading", "Target", "Result")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(memory(Path(scratch, "memory"), 2 if given.trial else 1000))
        asyncio.run(steady(Path(scratch, "steady"), given.rounds, idle=given.rounds))
        asyncio.run(latency(Path(scratch), given.rounds, given.trial))


if __name__ == "__main__":
    main()
