"""Stands in for a skill whose model or remote is not in skillpin.yaml."""

from typing import Any

import skillpin


def unconfigured(faults: list[skillpin.Fault]) -> skillpin.Implementation:
    """Return an implementation that refuses every run with these faults.

    The skill itself is valid, so it can still be served as a prompt, or mocked.
    """

    async def probe() -> list[skillpin.Fault]:
        return faults

    async def call(inputs: dict[str, Any], attempt: skillpin.Attempt) -> dict[str, Any]:
        raise skillpin.SkillError(f"{faults[0].message}. {faults[0].hint}", faults[0].code, retry=False)

    return skillpin.Implementation(call, probe=probe)
