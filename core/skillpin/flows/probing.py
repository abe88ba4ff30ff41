"""Asks the outside world whether it still fits the skills that stand for it."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from skillpin.faults import Fault, in_order
from skillpin.flows.plan import Bound


async def probe(bound: Iterable[Bound]) -> list[Fault]:
    probes = [each.implementation.probe for each in bound if each.implementation and each.implementation.probe]
    answers = await asyncio.gather(*(each() for each in probes))
    return in_order(fault for faults in answers for fault in faults)


def probe_now(bound: Iterable[Bound]) -> list[Fault]:
    """On a thread, since the caller's may be running a loop."""
    if probed := [each for each in bound if each.implementation and each.implementation.probe]:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, probe(probed)).result()
    return []
