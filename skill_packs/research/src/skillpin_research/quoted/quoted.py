"""Checks a model's claims against a report."""

from ..evidence import Unfounded, confirmed
from ..shapes import Claim, Verdict


def quoted(claims: list[Claim], text: str) -> Verdict:
    faults = []
    for claim in claims:
        try:
            confirmed(claim, text)
        except Unfounded as fault:
            faults.append(str(fault))
    return {"ok": not faults, "message": " ".join(dict.fromkeys(faults))}
