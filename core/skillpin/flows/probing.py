"""Asks the remotes behind skills whether they still fit those skills' contracts."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from skillpin.faults import Fault, has_errors, in_order
from skillpin.flows.plan import BoundSkill

# A run is only warned of these errors. They fail one call, which it may skip, or cover with a fallback.
_CODES_OF_ONE_CALL = ("call-cycle",)


async def probe(skills: Iterable[BoundSkill]) -> list[Fault]:
    """Run the probes of these skills side by side, and return their faults, with those of missing config."""
    skills = list(skills)
    implementations = [bound.implementation for bound in skills if bound.implementation]
    probes = [implementation.probe() for implementation in implementations if implementation.probe]
    found = [*await asyncio.gather(*probes), *(bound.missing_config for bound in skills)]
    return in_order(fault for faults in found for fault in faults)


def refuse_run(faults: Iterable[Fault]) -> bool:
    """Return whether the faults of the probes keep a run from starting."""
    return has_errors([fault for fault in faults if fault.code not in _CODES_OF_ONE_CALL])


def probe_now(skills: Iterable[BoundSkill]) -> list[Fault]:
    """Run `probe` and wait for it. It runs on another thread, since this one may be running an event loop."""
    skills = list(skills)
    if not any(bound.implementation and bound.implementation.probe for bound in skills):
        return in_order(fault for bound in skills for fault in bound.missing_config)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, probe(skills)).result()
