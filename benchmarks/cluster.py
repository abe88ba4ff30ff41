"""skillpin on Temporal beside a bare workflow, and with 1, 2 and 4 workers. Each worker is a process."""

import asyncio
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from statistics import median

from ratios import head, in_turn, options, ratio, row
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker
from workloads import write_project

import skillpin

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from temporal_server import temporal_server

AT_ONCE = 16  # As in a flow's loop.
SLOTS = 4  # Of each worker, where workers are counted.


@activity.defn
async def inc(x: int) -> int:
    return x + 1


@workflow.defn(sandboxed=False)
class Bare:
    @workflow.run
    async def run(self, work: str, n: int) -> int:
        gate = asyncio.Semaphore(AT_ONCE)

        async def step(x: int) -> int:
            async with gate:
                return await workflow.execute_activity(inc, x, start_to_close_timeout=timedelta(minutes=1))

        if work == "fanout":
            return sum(await asyncio.gather(*map(step, range(n))))
        x = 0
        for _ in range(n):
            x = await step(x)
        return x


async def serve_bare(address: str) -> None:
    await Worker(await Client.connect(address), task_queue="bare", workflows=[Bare], activities=[inc]).run()


@contextmanager
def process(*arguments: str, cwd: Path | None = None) -> Iterator[None]:
    with subprocess.Popen([sys.executable, *arguments], cwd=cwd, stderr=subprocess.DEVNULL) as started:
        try:
            yield
        finally:
            started.terminate()


class Sides(ExitStack):
    """Each side is a function that times one run, with its workers up."""

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self._scratch = scratch
        self._address = self.enter_context(temporal_server(scratch))
        self._loop = self.enter_context(asyncio.Runner())
        self._client = self._loop.run(Client.connect(self._address))
        self.enter_context(process(__file__, "--serve", self._address))

    def bare(self, work: str, n: int) -> Callable[[], float]:
        async def once() -> int:
            return await self._client.execute_workflow(Bare.run, args=[work, n], id=uuid.uuid4().hex, task_queue="bare")

        return self._timer(once, work, n)

    def ours(self, stack: ExitStack, work: str, n: int, workers: int = 1, slots: int = 100) -> Callable[[], float]:
        root = self._scratch / uuid.uuid4().hex
        inputs = write_project(root, work, n, "async", "full")
        engine = f"address: '{self._address}', task_queue: q{root.name}, concurrency: {slots}"
        (root / "skillpin.yaml").write_text(f"engine: {{temporal: {{{engine}}}}}")
        for _ in range(workers):
            stack.enter_context(process("-m", "skillpin", "worker", cwd=root))
        project = stack.enter_context(skillpin.Project(root))
        flow = project.flow(root / "flow.yaml")

        async def once() -> int:
            return (await project.run(flow, inputs)).outputs["result"]

        return self._timer(once, work, n)

    def _timer(self, once: Callable, work: str, n: int) -> Callable[[], float]:
        def timed() -> float:
            started = time.perf_counter()
            assert self._loop.run(once()) == (n if work == "chain" else n * (n + 1) // 2)
            return time.perf_counter() - started

        timed()  # Waits for the workers, and warms them.
        return timed


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--serve", metavar="ADDRESS", help="be the bare workflow's worker")
    given = parser.parse_args()
    if given.serve:
        return asyncio.run(serve_bare(given.serve))
    steps, items, naps = (2, 2, 2) if given.trial else (100, 200, 48)
    with tempfile.TemporaryDirectory() as scratch, Sides(Path(scratch)) as sides:
        head("On Temporal", "Target", "Time, against a bare workflow", "A step takes")
        for title, work, n in ((f"Chain of {steps}", "chain", steps), (f"Fan-out of {items}", "fanout", items)):
            with ExitStack() as stack:
                times = in_turn({"ours": sides.ours(stack, work, n), "bare": sides.bare(work, n)}, given.rounds)
            cost = f"{median(times['ours']) / n * 1000:.0f} ms"
            row(title, "at most 1.3x", ratio(times["ours"], times["bare"], most=1.3), cost)
        head(f"Steps of half a second, {SLOTS} at once on each worker", "Steps a second", "Against one worker")
        with ExitStack() as stack:
            counts = (1, 2) if given.trial else (1, 2, 4)
            times = in_turn({str(n): sides.ours(stack, "naps", naps, n, SLOTS) for n in counts}, given.rounds)
        for workers, each in times.items():
            row(f"Workers: {workers}", f"{naps / median(each):.1f}", ratio(times["1"], each))
    return None


if __name__ == "__main__":
    main()
