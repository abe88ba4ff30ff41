"""`replay` against the runs that it replays, and its picking of cases with 100,000 runs against 1,000."""

import asyncio
import os
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from ratios import head, in_turn, ms, options, ratio, row

import skillpin

PIN = "shop/price@1.0.0"
SIZES = (1000, 100_000)
FILES = {
    "skill_packs/shop/pack.yaml": "name: shop\nversion: 1.0.0\n",
    "skill_packs/shop/price/skill.yaml": (
        "name: price\nversion: 1.0.0\npython: price.py:price\neffects: none\n"
        "inputs: {quantity: integer}\noutputs: {total: number}\n"
    ),
    "flows/usual.yaml": f"steps: {{price: {{uses: {PIN}, with: {{quantity: 3}}}}}}\n",
    "flows/other.yaml": "steps: {cut: {uses: std/chunk@1.0.0, with: {text: some words, size: 5}}}\n",
    "flows/loop.yaml": """
inputs: {quantities: "integer[]"}
steps:
  price:
    uses: shop/price@1.0.0
    for_each: ${{ inputs.quantities }}
    with: {quantity: "${{ item }}"}
""",
}
CODE = "def price(quantity: int) -> float:\n    return quantity * 9.5\n"
# Every so many of the copies is a run of the flow that has the pin. They lie a minute apart.
COPIES = """
CREATE TEMP TABLE copies AS
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :runs)
SELECT n, printf('run-%06d', n) AS copy, iif(n % :every, 'other', 'usual') AS original FROM numbers
"""


def open_project(root: Path, *, is_async: bool = True) -> skillpin.Project:
    for name, text in {**FILES, "skill_packs/shop/price/price.py": "async " * is_async + CODE}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return skillpin.Project(root, home=root / ".skillpin")


async def replay(project: skillpin.Project, target: str | Path, cases: int) -> tuple[float, float]:
    """Seconds until the cases are picked, and until all are replayed."""
    times = [time.perf_counter()]

    def note_start(done: int, total: int) -> None:
        if not done:
            times.append(time.perf_counter())

    report = await project.replay(target, limit=cases, on_progress=note_start)
    assert report.data["same"] == cases, report
    return times[1] - times[0], time.perf_counter() - times[0]


async def run_then_replay(calls: int, *, in_one_loop: bool, is_async: bool) -> tuple[float, float]:
    """Seconds to make so many calls, and to replay them. The skill is loaded before either is timed."""
    with (
        tempfile.TemporaryDirectory(dir=os.getcwd()) as folder,
        open_project(Path(folder), is_async=is_async) as project,
    ):
        flow = project.flow(Path(folder, "flows/loop.yaml") if in_one_loop else PIN)
        started = time.perf_counter()
        if in_one_loop:
            await project.run(flow, {"quantities": list(range(calls))})
        else:
            for quantity in range(calls):
                await project.run(flow, {"quantity": quantity})
        return time.perf_counter() - started, (await replay(project, PIN, calls))[1]


def write_journal(root: Path, runs: int, every: int) -> None:
    """A project with so many runs, which are copies of two real ones."""
    with open_project(root) as project:
        for name in ("usual", "other"):
            asyncio.run(project.run(root / f"flows/{name}.yaml", id=name))
    with closing(sqlite3.connect(root / ".skillpin/runs.db")) as database, database:
        database.execute(COPIES, {"runs": runs, "every": every})
        for table, key in (("runs", "id"), ("steps", "run")):
            others = ", ".join(row[1] for row in database.execute(f"PRAGMA table_info({table})") if row[1] != key)
            copied = f"SELECT copy, {others} FROM copies JOIN {table} ON {key} = original ORDER BY n"
            database.execute(f"INSERT INTO {table} ({key}, {others}) {copied}")
            database.execute(f"DELETE FROM {table} WHERE {key} NOT LIKE 'run-%'")
        database.execute("UPDATE runs SET started = started - 60 * (? - rowid)", [runs])


def picking(sizes: tuple[int, int], rounds: int, *, target: str, is_rare: bool) -> tuple[list[float], list[float]]:
    """Seconds to pick 200 cases in the small journal and in the large. A rare flow has as many runs in both."""

    def pick(project: skillpin.Project) -> float:
        return asyncio.run(replay(project, target if target == PIN else project.root / target, 200))[0]

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sides = {}
        for size in sizes:
            write_journal(root := Path(folder, str(size)), size, every=size // sizes[0] if is_rare else 1)
            sides[str(size)] = partial(pick, stack.enter_context(open_project(root)))
        small, large = in_turn(sides, rounds + 1).values()
    return small[1:], large[1:]  # The first round warms up.


def main() -> None:
    given = options(__doc__).parse_args()
    calls, sizes = (20, (200, 400)) if given.trial else (1000, SIZES)

    head(f"Replaying {calls:,} recorded calls", "Target", "Time, against running them")
    for shape, in_one_loop in (("A run for each", False), ("The items of one loop", True)):
        for sort, is_async in (("async", True), ("plain", False)):
            measure = partial(run_then_replay, calls, in_one_loop=in_one_loop, is_async=is_async)
            ran, replayed = zip(*[asyncio.run(measure()) for _ in range(given.rounds + 1)][1:], strict=True)
            row(f"{shape}, {sort} skill", "1x at most", f"{ratio(replayed, ran, most=1)}, {ms(replayed)}")

    head(f"Picking 200 cases among {sizes[1]:,} runs", "Target", f"Time, against {sizes[0]:,} runs")
    for name, target, is_rare in (
        ("Runs of a flow", "flows/usual.yaml", False),
        ("Calls of a pin", PIN, False),
        (f"Calls of a pin that only {sizes[0]:,} runs have", PIN, True),
    ):
        small, large = picking(sizes, given.rounds, target=target, is_rare=is_rare)
        row(name, "2x at most", f"{ratio(large, small, most=2)}, {ms(large)}")


if __name__ == "__main__":
    main()
