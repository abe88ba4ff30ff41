"""What a file leaves open, and the input that would settle it."""

from collections.abc import Sequence
from typing import NamedTuple

from skillpin import SkillError


class Doubt(NamedTuple):
    input: str
    text: str


def refusal(where: str, doubts: Sequence[Doubt]) -> SkillError:
    """Put all the doubts in one error, so that one more run is enough."""
    message = f"{where}, " + "\n  Also, ".join(doubt.text for doubt in doubts)
    inputs = [doubt.input for doubt in doubts]
    return SkillError(message, "AMBIGUOUS", {"input": inputs[0], "inputs": inputs}, retry=False)
