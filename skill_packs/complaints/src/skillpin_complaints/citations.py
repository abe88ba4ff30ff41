"""How a letter cites its evidence: [E1], or [E1, E2]."""

import re

CITATION = re.compile(r"\[E\d+(?:, ?E\d+)*\]")


def cited_in(body: str) -> list[str]:
    return [id for citation in CITATION.findall(body) for id in re.findall(r"E\d+", citation)]
