"""Finds the skills that some words are about, with SQLite's full-text search."""

import re
import sqlite3
from collections.abc import Mapping
from contextlib import closing

UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"  # Scripts that put no space between words.
_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|((?:[^\W_{UNSPACED}])+)")
_MAX_QUERY_WORDS = 200
_CREATE = "CREATE VIRTUAL TABLE texts USING fts5(key UNINDEXED, name, about, tokenize = 'porter unicode61')"
# A match in the name counts three times as much as one in the description.
_SEARCH = "SELECT key FROM texts(?) ORDER BY bm25(texts, 0, 3, 1), key"


def rank(query: str, texts: Mapping[str, tuple[str, str]]) -> list[str]:
    """Return the keys whose name or description shares a word with the query, the best first.

    Args:
        query: Any text.
        texts: A name and a description for each key.
    """
    query_words = list(dict.fromkeys(_words(query)))[:_MAX_QUERY_WORDS]
    expression = " OR ".join(f'"{word}"' for word in query_words) or '""'
    rows = [(key, " ".join(_words(name)), " ".join(_words(about))) for key, (name, about) in texts.items()]
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(_CREATE)
        index.executemany("INSERT INTO texts VALUES (?, ?, ?)", rows)
        return [key for (key,) in index.execute(_SEARCH, (expression,))]


def _words(text: str) -> list[str]:
    """Split a text into words. In a script without spaces, each two neighbouring characters count as one."""
    return [pair or word for pair, word in _WORD.findall(text)]
