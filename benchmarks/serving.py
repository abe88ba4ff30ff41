"""A journaled MCP call on stdio beside FastMCP's unjournaled one: one client, one process for each, taken in turn."""

import asyncio
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

from mcp import Client, StdioServerParameters
from ratios import head, ms, options, ratio, row
from workloads import write_project

CALLS = 300
TARGET = 1.3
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
    calls = 10 if alone else CALLS
    async with AsyncExitStack() as stack:
        clients = {}
        for side in ["ours"] if alone else sides:
            command = StdioServerParameters(command=sys.executable, args=sides[side], cwd=root)
            clients[side] = await stack.enter_async_context(Client(command, mode=mode))
        for _ in range(rounds + 1):  # The first warms up.
            for side, client in clients.items():
                started = time.perf_counter()
                for x in range(calls):
                    assert (await client.call_tool("bench__inc", {"x": x})).structured_content == {"x": x + 1}
                times[side].append((time.perf_counter() - started) / calls)
    ours, peer = times["ours"][1:], times["ours" if alone else "peer"][1:]
    return f"{ratio(peer, ours, least=TARGET)}, {ms(ours)}"


def main() -> None:
    given = options(__doc__, rounds=21).parse_args()
    head("Speed of a call on stdio, against FastMCP", "Async skill", "Plain function")
    for title, mode in (("Protocol 2026-07-28", "auto"), ("Earlier protocol", "legacy"))[: 1 if given.trial else 2]:
        cells = []
        for kind in ("async", "plain"):
            with tempfile.TemporaryDirectory() as root:
                cells.append(asyncio.run(compare(Path(root), kind, mode, given.rounds, given.trial)))
        row(title, *cells)


if __name__ == "__main__":
    main()
