"""Time one peer on one workload: ``python peers.py <peer> <workload> <n>``.

chain: n steps adding 1.  fanout: add 1 to n items, then sum.  many: n runs of a
5-step chain, 50 at a time.  skew: [sleep 1] beside [n x sleep 1/n], ideally 1 s.
calls: a chain written as a Python function, for skillpin and DBOS.
For skillpin alone, skills: a chain of n different skills.  stored: read every step
of the n runs that `many` left in PEERS_DIR.
Each peer is a generator: import, yield, build, yield the run, clean up.
Set PEERS_DIR to reuse a database; otherwise every run gets a fresh one.
"""

import asyncio
import json
import operator
import os
import resource
import sqlite3
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

Peer = Iterator[Callable[[], int] | None]
WIDTH, STEPS = 50, 5
info: dict[str, Any] = {}


def inc(x: int) -> int:
    return x + 1


def nap(x: int, seconds: float) -> int:
    time.sleep(seconds)
    return x + 1


def threaded(run: Callable[[], int], n: int) -> int:
    with ThreadPoolExecutor(WIDTH) as pool:
        return sum(pool.map(lambda _: run(), range(n)))


async def gathered(run: Callable[[], Awaitable[int]], n: int) -> int:
    gate = asyncio.Semaphore(WIDTH)

    async def one() -> int:
        async with gate:
            return await run()

    return sum(await asyncio.gather(*(one() for _ in range(n))))


def record_pragmas(db: Any) -> None:
    for name in ("journal_mode", "synchronous"):
        info[name] = db.execute(f"PRAGMA {name}").fetchone()[0]


def floor(work: str, n: int, path: Path, synchronous: str = "") -> Peer:
    yield None
    db = sqlite3.connect(path, isolation_level=None) if synchronous else None
    if db:
        db.executescript(
            f"PRAGMA journal_mode=WAL; PRAGMA synchronous={synchronous};"
            "CREATE TABLE IF NOT EXISTS steps(id INTEGER PRIMARY KEY, output TEXT)"
        )
        record_pragmas(db)

    async def chain(steps: int, x: int = 0, seconds: float = 0) -> int:
        for _ in range(steps):
            await asyncio.sleep(seconds)  # one trip through the loop per step
            x = inc(x)
            if db:
                db.execute("INSERT INTO steps(output) VALUES (?)", (json.dumps(x),))
        return x

    async def run() -> int:
        if work == "fanout":
            return sum(await asyncio.gather(*(chain(1, i) for i in range(n))))
        if work == "skew":
            return sum(await asyncio.gather(chain(1, 0, 1), chain(n, 0, 1 / n)))
        return await (gathered(partial(chain, STEPS), n) if work == "many" else chain(n))

    with asyncio.Runner() as loop:
        yield lambda: loop.run(run())


def langgraph(work: str, n: int, path: Path, store: str = "", aio: bool = False) -> Peer:
    from langgraph.graph import START, StateGraph
    from langgraph.types import Send

    if store:
        from langgraph.checkpoint.sqlite import SqliteSaver
    yield None

    class State(TypedDict):
        x: int
        total: Annotated[int, operator.add]

    def node(update: Callable[[State], dict[str, int]], seconds: float = 0) -> Any:
        def blocking(state: State) -> dict[str, int]:
            if seconds:
                time.sleep(seconds)
            return update(state)

        async def awaiting(state: State) -> dict[str, int]:
            if seconds:
                await asyncio.sleep(seconds)
            return update(state)

        return awaiting if aio else blocking

    graph = StateGraph(State)
    if work == "fanout":
        graph.add_node("item", node(lambda s: {"total": inc(s["x"])}))
        graph.add_conditional_edges(START, lambda _: [Send("item", {"x": i}) for i in range(n)])
    else:
        step = node(lambda s: {"x": inc(s["x"])}, 1 / n if work == "skew" else 0)
        graph.add_sequence([(f"s{i}", step) for i in range(STEPS if work == "many" else n)])
        graph.add_edge(START, "s0")
        if work == "skew":
            graph.add_node("slow", node(lambda _: {"total": 1}, 1)).add_edge(START, "slow")
    saver = None
    if store:
        saver = SqliteSaver(sqlite3.connect(path, check_same_thread=False))
        saver.setup()
        if store == "tuned":
            saver.conn.execute("PRAGMA synchronous=NORMAL")
        record_pragmas(saver.conn)
    app = graph.compile(checkpointer=saver)

    def once() -> int:
        config: Any = {"configurable": {"thread_id": uuid.uuid4().hex}}
        out = app.invoke({"x": 0}, config, durability="sync" if store else None)
        return out["x"] + out["total"]

    async def aonce() -> int:
        out = await app.ainvoke({"x": 0})
        return out["x"] + out["total"]

    if aio:
        yield lambda: asyncio.run(gathered(aonce, n) if work == "many" else aonce())
    else:
        yield partial(threaded, once, n) if work == "many" else once


def dbos(work: str, n: int, path: Path, synchronous: str = "") -> Peer:
    import sqlalchemy as sa
    from dbos import DBOS

    yield None

    @sa.event.listens_for(sa.Engine, "connect")
    def connect(db: Any, _: Any) -> None:
        if synchronous:
            db.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous={synchronous}")
        if "journal_mode" not in info:
            record_pragmas(db)

    DBOS(config={"name": "peers", "system_database_url": f"sqlite:///{path}", "log_level": "ERROR"})
    step, slow = DBOS.step()(inc), DBOS.step()(nap)

    @DBOS.step()
    async def item(x: int) -> int:
        return inc(x)

    @DBOS.workflow()
    def chain(steps: int, seconds: float = 0) -> int:
        x = 0
        for _ in range(steps):
            x = slow(x, seconds) if seconds else step(x)
        return x

    @DBOS.workflow()
    async def fanout() -> int:  # concurrent steps: cheaper than a child workflow per item
        return sum(await asyncio.gather(*(item(i) for i in range(n))))

    @DBOS.workflow()
    async def calls() -> int:
        x = 0
        for _ in range(n):
            x = await item(x)
        return x

    @DBOS.workflow()
    def skew() -> int:  # concurrent *sequences* need a child workflow
        child = DBOS.start_workflow(chain, n, 1 / n)
        return slow(0, 1) + child.get_result()

    DBOS.launch()
    try:
        yield {
            "chain": partial(chain, n),
            "calls": lambda: asyncio.run(calls()),
            "fanout": lambda: asyncio.run(fanout()),
            "many": partial(threaded, partial(chain, STEPS), n),
            "skew": skew,
        }[work]
    finally:
        DBOS.destroy()


def ours(work: str, n: int, path: Path, kind: str, durability: str) -> Peer:
    from workloads import write_project

    import skillpin

    project_class = skillpin.Project
    yield None
    inputs = write_project(path.parent, work, STEPS if work in ("many", "stored") else n, kind, durability)
    with project_class(path.parent) as project, asyncio.Runner() as loop:
        flow = project.flow(path.parent / ("flow.py" if work == "calls" else "flow.yaml"))
        loop.run(project.run("std/glob", {"pattern": ""}))  # Creates the journal, as the peers' set-up does theirs.

        async def once() -> int:
            return (await project.run(flow, inputs)).outputs["result"]

        if work == "stored":
            yield lambda: sum(len(run.steps) for run in project.scan() if run.flow == flow.name)
        else:
            yield lambda: loop.run(gathered(once, n) if work == "many" else once())


PEERS: dict[str, Callable[[str, int, Path], Peer]] = {
    "asyncio": floor,
    "sqlite-normal": partial(floor, synchronous="NORMAL"),
    "sqlite-full": partial(floor, synchronous="FULL"),
    "langgraph": langgraph,
    "langgraph-async": partial(langgraph, aio=True),
    "langgraph-sqlite": partial(langgraph, store="default"),
    "langgraph-sqlite-normal": partial(langgraph, store="tuned"),
    "dbos": dbos,
    "dbos-wal": partial(dbos, synchronous="NORMAL"),
    "dbos-wal-full": partial(dbos, synchronous="FULL"),
    "skillpin-async": partial(ours, kind="async", durability="normal"),
    "skillpin-plain": partial(ours, kind="plain", durability="normal"),
    "skillpin-async-full": partial(ours, kind="async", durability="full"),
    "skillpin-plain-full": partial(ours, kind="plain", durability="full"),
}


def timed(name: str, call: Callable[[], Any]) -> Any:
    wall, cpu = time.perf_counter(), time.process_time()
    value = call()
    info[f"{name}_s"] = round(time.perf_counter() - wall, 6)
    info[f"{name}_cpu_s"] = round(time.process_time() - cpu, 6)
    return value


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(name: str, work: str, n: int) -> None:
    expected = {"fanout": n * (n + 1) // 2, "many": n * STEPS, "stored": n * STEPS, "skew": n + 1}.get(work, n)
    with tempfile.TemporaryDirectory() as scratch:
        peer = PEERS[name](work, n, Path(os.environ.get("PEERS_DIR", scratch), f"{name}.db"))
        timed("import", partial(next, peer))
        imported = peak_mb()
        value = timed("run", timed("build", partial(next, peer)))
        if value != expected:
            raise SystemExit(f"wrong result: {value} != {expected}")
        memory = {"rss_mb": peak_mb(), "added_mb": peak_mb() - imported}
        print(json.dumps({"peer": name, "workload": work, "n": n, **info, **memory}), flush=True)
        next(peer, None)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
