"""Asks the remotes behind skills whether they still fit those skills' contracts."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from skillpin.faults import Fault, in_order
from skillpin.flows.plan import BoundSkill


async def probe(skills: Iterable[BoundSkill]) -> list[Fault]:
    """Run the probes of these skills side by side, and return their faults."""
    implementations = [bound.implementation for bound in skills if bound.implementation]
    probes = [implementation.probe() for implementation in implementations if implementation.probe]
    return in_order(fault for faults in await asyncio.gather(*probes) for fault in faults)


def probe_now(skills: Iterable[BoundSkill]) -> list[Fault]:
    """Run `probe` and wait for it. It runs on another thread, since this one may be running an event loop."""
    with_probes = [bound for bound in skills if bound.implementation and bound.implementation.probe]
    if not with_probes:
        return []
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, probe(with_probes)).result()
