"""Measures how alike short texts are by the words that they share: the cosine of their TF-IDF vectors.

It knows no synonyms and no negation. In return it needs no model, and gives the same result each time.
"""

import math
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing

from skillpin_plugins.sdk.search import UNSPACED

Vector = dict[str, float]
"""The weight of each term. Its length is 1, unless it has no term."""

_MAX_CHARACTERS = 1000  # That are read of a text.
_RUN = re.compile(rf"([{UNSPACED}]+)|([^\W\d_{UNSPACED}]{{2,}})")
# What nearly any complaint may have. A few notes are too few for their frequencies to show that.
_COMMON_WORDS = re.compile(
    r"an|the|this|that|these|it|its|is|are|was|were|be|been|has|have|had|do|does|did|don|doesn|didn|isn|wasn|should"
    r"|would|will|can|and|or|but|of|in|on|at|to|for|with|as|by|from|not|no|too|very|so|we|you|they|there|again|please"
)
_COMMON_CHARACTERS = re.compile("[的了是在和与也都就又很不没有这那个把被得着吗呢吧啊请我你它]")
_TOO = "太"  # It counts only with the character after it, which is often all that a complaint says.


def vectors_of(texts: Sequence[str]) -> list[Vector]:
    """Return a vector for each text. A term weighs the more, the fewer of the texts have it."""
    terms_by_text = _stemmed([" ".join(_terms(text)) for text in texts])
    frequencies = Counter(term for terms in terms_by_text for term in terms)
    vectors = []
    for terms in terms_by_text:
        weights = {term: 1 + math.log((1 + len(texts)) / (1 + frequencies[term])) for term in terms}
        length = math.hypot(*weights.values())
        vectors.append({term: weight / length for term, weight in weights.items()})
    return vectors


def _terms(text: str) -> Iterator[str]:
    """Yield a text's words. In a script without spaces, each character counts, and so does each two in a row."""
    normalised = unicodedata.normalize("NFKC", text[:_MAX_CHARACTERS]).casefold()
    spaced = _COMMON_CHARACTERS.sub(" ", normalised).replace(_TOO, f" {_TOO}")
    for unspaced, word in _RUN.findall(spaced):
        yield from unspaced.removeprefix(_TOO)
        yield from (unspaced[start : start + 2] for start in range(len(unspaced) - 1))
        if word and not _COMMON_WORDS.fullmatch(word):
            yield word


def _stemmed(texts: Sequence[str]) -> list[list[str]]:
    """Return the distinct words of each text, with English ones cut to their stems by SQLite's Porter stemmer."""
    stems: list[list[str]] = [[] for _ in texts]
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(words, tokenize = 'porter unicode61')")
        index.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(texts, instance)")
        index.executemany("INSERT INTO texts (rowid, words) VALUES (?, ?)", enumerate(texts))
        for number, stem in index.execute("SELECT DISTINCT doc, term FROM stems"):
            stems[number].append(stem)
    return stems
