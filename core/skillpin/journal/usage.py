"""Adds up what models have used in a run."""

from collections.abc import Iterable
from typing import NamedTuple

from skillpin.state import StepState, Tokens, add_tokens
from skillpin.values import from_json


class Usage(NamedTuple):
    """The tokens of some steps, the cost of those whose price is known, and how many tokens have no price."""

    tokens: Tokens
    cost: float | None
    unpriced_tokens: int


def usage_of(states: Iterable[str | None]) -> Usage:
    """Add up the steps with these states, given as JSON text. A step that was reused or cached has no tokens."""
    total = Tokens(input=0, output=0)
    costs = []
    unpriced = 0
    for text in states:
        if not text or '"tokens"' not in text:  # Most need no parsing.
            continue
        state: StepState = from_json(text)
        if "tokens" not in state:
            continue
        add_tokens(total, state["tokens"])
        cost = state.get("cost")
        if cost is None:
            unpriced += count_tokens(state["tokens"])
        else:
            costs.append(cost)
    return Usage(total, round(sum(costs), 9) if costs else None, unpriced)


def count_tokens(tokens: Tokens) -> int:
    """Return the number that counts against a budget. Cached tokens are among those of the input."""
    return tokens.get("input", 0) + tokens.get("output", 0)
