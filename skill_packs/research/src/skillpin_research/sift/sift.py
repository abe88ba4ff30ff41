"""Keeps the claims that a part of a report bears out."""

from typing import TypedDict

from ..evidence import Unfounded, confirmed
from ..shapes import Claim, Found, Kind, Part

_FULL_REPLY = 4  # The `maxItems` of research/extract.


class Sifted(TypedDict):
    found: Found


def sift(kind: Kind, part: Part, claims: list[Claim], earlier: Found | None = None) -> Sifted:
    kept, dropped = (list(earlier["claims"]), earlier["dropped"]) if earlier else ([], 0)
    known = len(kept)
    claims = [claim for place, claim in enumerate(claims) if claim not in claims[:place]]
    for claim in claims:
        try:
            if (sound := confirmed(claim, part["text"])) not in kept:
                kept.append(sound)
        except Unfounded:
            dropped += 1
    done = len(claims) < _FULL_REPLY or len(kept) == known
    source, place = part["source"], part["place"]
    return {"found": {"kind": kind, "source": source, "place": place, "claims": kept, "dropped": dropped, "done": done}}
