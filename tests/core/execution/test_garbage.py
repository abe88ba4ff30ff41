"""A run that has succeeded is freed at once, so that a busy server leaves little for Python's collector."""

import asyncio
import gc

import skillpin
from kit import add_work, work
from skillpin.execution.ports import Ports
from skillpin.execution.recorder import RunRecorder


def count_parts_of_runs():
    return sum(type(each) in (Ports, RunRecorder) for each in gc.get_objects())


def test_a_run_leaves_no_cycle(project):
    add_work(project)
    path = project.flow("steps:\n" + work("a") + work("b", "needs: a"))

    async def count_left_over(opened):
        flow = opened.flow(path)
        gc.collect()
        before = count_parts_of_runs()
        for _ in range(10):
            await opened.run(flow)
        return count_parts_of_runs() - before

    gc.disable()
    try:
        with skillpin.Project() as opened:
            assert asyncio.run(count_left_over(opened)) < 10  # A timer or an idle thread may still hold the last.
    finally:
        gc.enable()
