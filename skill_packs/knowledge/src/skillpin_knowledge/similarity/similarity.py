"""Measures how close texts are in meaning."""

import math

from ..embedding import embed


def similarity(text: str, others: list[str], embeddings: str) -> list[float]:
    """Return the cosine of the text's embedding and that of each of the others."""
    vector = embed(embeddings, text)
    cosines = []
    for other in others:
        other_vector = embed(embeddings, other)
        product = sum(left * right for left, right in zip(vector, other_vector, strict=True))
        cosines.append(round(product / (math.hypot(*vector) * math.hypot(*other_vector)), 4))
    return cosines
