"""Finds a ring of agents that call each other, before anything runs.

A card declares the calls that each of its skills can make. If a skill has any, its agent is asked whether they lead
back, and it asks the agents that it calls in turn. So the search goes the way that the calls would: each project
reaches only the agents in its own skillpin.yaml, with its own credentials, and no address is passed on.
"""

import asyncio
from contextlib import suppress

from pydantic import BaseModel, Field

import skillpin
from skillpin_plugins.a2a.agent import Agent, Card
from skillpin_plugins.a2a.extension import MAX_CHAIN_LENGTH

_MAX_VISITS = 256
_MAX_SECONDS = 8


class Search(BaseModel):
    """Asks whether a call of `skill`, which has come through the projects in `chain`, would lead into a ring.

    `visits` and `seconds` are what is left for that. An agent shares the visits out among its calls.
    """

    skill: str
    chain: list[str] = Field(max_length=MAX_CHAIN_LENGTH)
    visits: int = Field(default=_MAX_VISITS, ge=0, le=_MAX_VISITS)
    seconds: float = Field(default=_MAX_SECONDS, gt=0, le=_MAX_SECONDS)


class Ring(BaseModel):
    """A chain of projects whose last is in it twice. It `is_certain` if no call on the way depends on a condition."""

    chain: list[str] = Field(min_length=2, max_length=MAX_CHAIN_LENGTH + 2)
    is_certain: bool


async def find_ring(agent: Agent, card: Card, search: Search) -> Ring | None:
    """Return the ring that a call of an agent leads into. Return None if there is none, or the agent cannot tell."""
    if card.project and card.project in search.chain:
        return Ring(chain=[*search.chain, card.project], is_certain=True)
    if search.skill not in card.calling_skills or not search.visits:
        return None
    with suppress(skillpin.SkillError, TimeoutError, ValueError):
        async with asyncio.timeout(search.seconds):
            return Ring.model_validate_json(await agent.ask_for_ring(search.model_dump()))
    return None


def ring_fault(skill: skillpin.Skill, ring: Ring) -> skillpin.Fault:
    """Return the fault of a skill whose call leads into a ring. It is a warning unless the ring is certain."""
    verb = "leads" if ring.is_certain else "may lead"
    message = f"{skill.pin} {verb} into a ring of agents: {' → '.join(ring.chain)}"
    hint = "A call that comes back to a project is refused. Delete this skill, or take out a call further on."
    return skill.fault("call-cycle", message, hint, ("a2a",), "error" if ring.is_certain else "warning")
