"""Measures how far a letter has drifted in meaning from its complaint."""

from typing import TypedDict

from pydantic import Field

import skillpin

from ..citations import CITATION
from ..shapes import Card


class Config(skillpin.Config):
    embeddings: str = Field(
        default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        description="The model that measures drift, by its name on Hugging Face or its absolute folder.",
    )
    max_drift: float = Field(
        default=0.62, ge=0, le=2, description="A letter with more is sent back. The default suits the default model."
    )


class Measured(TypedDict):
    ok: bool
    message: str
    drift: float


async def drift(context: skillpin.Context, config: Config, body: str, cards: list[Card]) -> Measured:
    """Compare a letter with the nearest of the reported problems, since it has a remedy for only one."""
    texts = {"text": CITATION.sub("", body), "others": [card["quote"] for card in cards]}
    measured = await context.call("knowledge/similarity@1.0.0", {**texts, "embeddings": config.embeddings})
    distance = round(1 - max(measured["cosines"]), 2)
    if distance <= config.max_drift:
        return Measured(ok=True, message="", drift=distance)
    message = (
        f"The letter has drifted from the complaint by {distance}, over {config.max_drift}. "
        "Begin with what the customer says went wrong, and keep to that."
    )
    return Measured(ok=False, message=message, drift=distance)
