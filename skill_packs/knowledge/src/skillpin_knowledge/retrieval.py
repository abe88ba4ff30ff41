"""Cuts documents into passages, and ranks them with LlamaIndex."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import SimpleVectorStore, VectorStoreQuery
from llama_index.retrievers.bm25 import BM25Retriever
from semantic_text_splitter import TextSplitter

from .documents import Document
from .embedding import embed

# Chinese and Japanese put no spaces between words.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003134f"
_RUNS = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]{{1,20}}")
_PASSAGE_WORDS = 150
_WINDOW = 4000  # Characters.
# It divides at the largest boundary that fits: a paragraph, a line, a sentence by Unicode's rules, or a word.
_SPLITTER = TextSplitter.from_callback(lambda text: len(_WORD.findall(text)), _PASSAGE_WORDS)


class Hit(NamedTuple):
    """A passage of a document, with its score."""

    document: Document
    text: str
    score: float


def by_keywords(documents: list[Document], query: str) -> list[Hit]:
    """Return the passages that share a word with the query, by BM25."""
    passages = _passages(documents)
    if not passages:
        return []
    # BM25 cannot index passages that have no word between them, so each gets one that no query has.
    nodes = [TextNode(id_=str(n), text=" ".join(["_", *_terms(text)])) for n, (_, text) in enumerate(passages)]
    retriever = BM25Retriever(nodes, similarity_top_k=len(nodes), token_pattern=r"\S+")
    found = retriever.retrieve(" ".join(_terms(query, is_query=True)))
    return _ranked(passages, [(each.node_id, each.score) for each in found if each.score])


def by_meaning(documents: list[Document], query: str, model: str) -> list[Hit]:
    """Return every passage, by the cosine of its embedding and the query's."""
    passages = _passages(documents)
    store = SimpleVectorStore()
    store.add([TextNode(id_=str(n), embedding=list(embed(model, text))) for n, (_, text) in enumerate(passages)])
    found = store.query(VectorStoreQuery(query_embedding=list(embed(model, query)), similarity_top_k=len(passages)))
    return _ranked(passages, zip(found.ids or [], found.similarities or [], strict=True))


def _passages(documents: list[Document]) -> list[tuple[Document, str]]:
    return [(document, text) for document in documents for text in _split(document.text)]


def _split(text: str) -> Iterator[str]:
    """Yield the passages. The splitter gets a window at a time, since its time grows as the square of a long line."""
    start = 0
    while len(text) - start > _WINDOW:
        chunks = _SPLITTER.chunk_indices(text[start : start + _WINDOW])
        if len(chunks) > 1:
            step, _ = chunks.pop()  # The window may have cut the last one short, so the next window begins with it.
        else:
            step = _WINDOW
        yield from (passage for _, passage in chunks)
        start += step
    yield from _SPLITTER.chunks(text[start:])


def _ranked(passages: list[tuple[Document, str]], scores: Iterable[tuple[str, float]]) -> list[Hit]:
    """Sort by score. Equal scores keep the folder's order, so that a search always gives the same result."""
    order = sorted((-float(f"{score:.5g}"), int(number)) for number, score in scores)
    return [Hit(*passages[number], -score) for score, number in order]


def _terms(text: str, is_query: bool = False) -> Iterator[str]:
    """Yield words, and each pair of unspaced characters. A query looks for a single one only if it stands alone."""
    for run, word in _RUNS.findall(re.sub(r"['\u2019]s\b", "", unicodedata.normalize("NFKC", text).casefold())):
        if word:
            yield word
        yield from map("".join, pairwise(run))
        if not is_query or len(run) == 1:
            yield from run
