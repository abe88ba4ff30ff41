"""Holds a model's words against the text that they claim to come from."""

import re
import unicodedata
from collections.abc import Iterator

from .languages import HAN
from .shapes import Claim

_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
# Scripts that put no spaces between words are left out, or a quote would grow to its whole paragraph.
_REST_OF_WORD = re.compile(r"(?:\d|[^\s\u0e00-\u0eff\u2e80-\u9fff\uff00-\uffef])*")
_FEWEST_LETTERS = 6


class Unfounded(Exception):
    """Its text tells the model what to do better."""


def confirmed(claim: Claim, text: str) -> Claim:
    """The claim with the text's own wording of its quote. Raises `Unfounded`."""
    quote, said = claim["quote"], claim["claim"].strip()
    if len(_letters(quote)) + len(HAN.findall(quote)) < _FEWEST_LETTERS:  # A Chinese character counts twice.
        raise Unfounded(f'The quote "{quote}" is too short. Copy the whole statement.')
    passage = next((each for each in _passages(quote, text) if not foreign_figures(quote, each)), None)
    if passage is None:
        raise Unfounded(f'The report does not say "{quote}". Copy its words exactly.')
    if not said:
        raise Unfounded(f'The claim for "{quote}" is empty.')
    if foreign := foreign_figures(said, passage):
        raise Unfounded(f'The claim "{said}" has {foreign}, which its quote lacks. Copy figures as they are written.')
    return {"quote": " ".join(passage.split()), "claim": said}


def foreign_figures(words: str, source: str) -> str:
    """The numbers in `words` that `source` does not have, digit for digit, or "" if there are none."""
    known = set(_FIGURE.findall(source))
    return ", ".join(dict.fromkeys(each for each in _FIGURE.findall(words) if each not in known))


def _passages(quote: str, text: str) -> Iterator[str]:
    """Where the text has the quote's letters and digits, whatever its case, markup, hyphens and line breaks.

    A passage is widened to whole words, so that "2% growth" cannot be cut out of "-12% growth".
    """
    places = [(letter, place) for place, char in enumerate(text) for letter in _letters(char)]
    for match in re.finditer(re.escape(_letters(quote)), "".join(letter for letter, _ in places)):
        start, end = places[match.start()][1], places[match.end() - 1][1] + 1
        yield _rest_of_word(text[:start][::-1])[::-1] + text[start:end] + _rest_of_word(text[end:])


def _rest_of_word(text: str) -> str:
    match = _REST_OF_WORD.match(text)
    return match[0] if match else ""


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
