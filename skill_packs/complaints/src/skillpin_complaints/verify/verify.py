"""Holds event cards against the email that they came from."""

import re
import unicodedata

from ..languages import HAN
from ..shapes import Card, Verdict, verdict

# What an editor makes of hyphens and quotes as they are typed, and what it adds unseen.
_PLAIN = str.maketrans("\u2010\u2011\u2013\u2018\u2019\u201c\u201d", "---''\"\"", "\u00ad\u200b")


def verify(text: str, cards: list[Card]) -> Verdict:
    """Check that the email has each card's numbers and its quote."""
    text = _plain(text)
    faults = []
    numbers = set(re.findall(r"[a-z0-9]+(?:[._/-][a-z0-9]+)*", text))
    for card in cards:
        for name, number in (("order", card["order"]), ("batch", card["batch"])):
            if number and not (number.lower() in numbers and re.search(r"\d", number)):
                faults.append(f'The email has no {name} number "{number}". Copy it exactly, or give null.')
        if not (quote := _plain(card["quote"])) or quote not in text:
            faults.append("A quote is not in the email. Copy it word for word.")
    return verdict(faults)


def _plain(text: str) -> str:
    line = " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN).lower().split())
    return re.sub(f"(?<=[{HAN}]) | (?=[{HAN}])", "", line)  # In Chinese, the end of a line is no space.
