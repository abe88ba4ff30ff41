"""A journaled MCP call on stdio beside FastMCP's unjournaled one: one client, one process for each, taken in turn."""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from mcp import Client, StdioServerParameters
from workloads import write_project

CALLS = 300
PEER = """
from fastmcp import FastMCP
server = FastMCP("peer")

@server.tool
{}def bench__inc(x: int) -> dict[str, int]:
    return dict(x=x + 1)

server.run(show_banner=False, log_level="ERROR")
"""


async def compare(root: Path, kind: str, mode: str, rounds: int, alone: bool) -> str:
    write_project(root, "chain", 1, kind, "normal")
    sides = {"ours": ["-m", "skillpin", "serve"], "peer": ["-c", PEER.format("async " if kind == "async" else "")]}
    times = defaultdict(list)
    async with AsyncExitStack() as stack:
        clients = {}
        for side in ["ours"] if alone else sides:
            command = StdioServerParameters(command=sys.executable, args=sides[side], cwd=root)
            clients[side] = await stack.enter_async_context(Client(command, mode=mode))
        for _ in range(rounds + 1):  # The first warms up.
            for side, client in clients.items():
                started = time.perf_counter()
                for x in range(CALLS):
                    assert (await client.call_tool("bench__inc", {"x": x})).structured_content == {"x": x + 1}
                times[side].append((time.perf_counter() - started) / CALLS)
    ours, peer = times["ours"][1:], times["ours" if alone else "peer"][1:]
    each, ratio = [theirs / mine for theirs, mine in zip(peer, ours, strict=True)], median(peer) / median(ours)
    miss = ", misses 1x" if ratio < 1 else ""
    return f"{ratio:.2f}x ({min(each):.2f}-{max(each):.2f}), {median(ours) * 1000:.2f} ms{miss}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--alone", action="store_true", help="leave the peer out: only checks that the workloads run")
    options = parser.parse_args()
    print("| A call on stdio, against FastMCP | Async skill | Plain function |\n|---|---|---|")
    for title, mode in (("Protocol 2026-07-28", "auto"), ("Earlier protocol", "legacy"))[: 1 if options.alone else 2]:
        cells = []
        for kind in ("async", "plain"):
            with tempfile.TemporaryDirectory() as root:
                cells.append(asyncio.run(compare(Path(root), kind, mode, options.rounds, options.alone)))
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
