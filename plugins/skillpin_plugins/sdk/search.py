"""Finds the skills that some words are about, with SQLite's full-text search."""

import re
import sqlite3
from collections.abc import Mapping
from contextlib import closing

_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"  # Scripts that put no space between words.
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|((?:[^\W_{_UNSPACED}])+)")
_MOST_WORDS = 200


def rank(query: str, texts: Mapping[str, tuple[str, str]]) -> list[str]:
    """The keys whose name or description shares a word with `query`, the best first."""
    wanted = " OR ".join(f'"{word}"' for word in list(dict.fromkeys(_words(query)))[:_MOST_WORDS])
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(
            "CREATE VIRTUAL TABLE texts USING fts5(key UNINDEXED, name, about, tokenize = 'porter unicode61')"
        )
        rows = ((key, *(" ".join(_words(text)) for text in pair)) for key, pair in texts.items())
        index.executemany("INSERT INTO texts VALUES (?, ?, ?)", rows)
        found = index.execute("SELECT key FROM texts(?) ORDER BY bm25(texts, 0, 3, 1), key", (wanted or '""',))
        return [key for (key,) in found]


def _words(text: str) -> list[str]:
    return [pair or word for pair, word in _WORD.findall(text)]
