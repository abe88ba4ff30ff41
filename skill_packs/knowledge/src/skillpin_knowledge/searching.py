"""Searches the documents that are valid, and says why when there is none."""

from datetime import date
from typing import TypedDict

from skillpin import Context, SkillError

from .documents import Document, read_folder

_MOST_SHOWN = 10


class Passage(TypedDict):
    source: str
    text: str
    score: float
    valid_until: date | None


class Found(TypedDict):
    passages: list[Passage]
    unread: dict[str, str]


def search(
    ctx: Context, folder: str, query: str, limit: int = 5, as_of: date | None = None, embeddings: str | None = None
) -> Found:
    """Search text files and PDFs, and name what could not be read."""
    documents = list(read_folder(folder, reads_pdf=True))
    unread = _report_unread(ctx, documents)
    return Found(passages=_search(documents, folder, query, limit, as_of, embeddings), unread=unread)


def search_text(
    ctx: Context, folder: str, query: str, limit: int = 5, as_of: date | None = None, embeddings: str | None = None
) -> list[Passage]:
    """Search text files alone, as version 1.0.0 does."""
    documents = list(read_folder(folder, reads_pdf=False))
    _report_unread(ctx, documents)
    return _search(documents, folder, query, limit, as_of, embeddings)


def _report_unread(ctx: Context, documents: list[Document]) -> dict[str, str]:
    """Log why documents or pages are left out, and return the reasons by source."""
    reasons = {}
    for document in documents:
        if document.doubt:
            reasons[document.source] = document.doubt
        elif not document.text:
            reasons[document.source] = "it is empty. Save it again, or remove it."
        elif document.unread_pages:
            pages = ", ".join(map(str, document.unread_pages))
            reasons[document.source] = f"page {pages}, which gave no text. If that is a scan, run OCR on it."
    for source, reason in reasons.items():
        ctx.log.warning("left out %s: %s", source, reason)
    return reasons


def _search(
    documents: list[Document], folder: str, query: str, limit: int, as_of: date | None, embeddings: str | None
) -> list[Passage]:
    day = as_of or date.today()
    valid = [document for document in documents if document.is_valid(day)]
    invalid = [document for document in documents if not document.is_valid(day)]
    if not valid:
        raise _no_valid_source(f"no document in {folder} is valid on {day}", invalid)

    # LlamaIndex takes seconds to import, which checking a flow should not cost.
    from .retrieval import by_keywords, by_meaning

    hits = by_meaning(valid, query, embeddings) if embeddings else by_keywords(valid, query)
    if not hits and (stale := by_keywords(invalid, query)):
        matching = list(dict.fromkeys(hit.document for hit in stale))
        raise _no_valid_source(f"no document in {folder} that matches the query is valid on {day}", matching)
    return [
        Passage(source=document.source, text=text, score=score, valid_until=document.valid_until)
        for document, text, score in hits[:limit]
    ]


def _no_valid_source(cause: str, documents: list[Document]) -> SkillError:
    reasons = {each.source: each.doubt or f"it was valid until {each.valid_until}." for each in documents}
    lines = [f"{source}: {reason}" for source, reason in reasons.items()]
    if len(lines) > _MOST_SHOWN:
        lines[_MOST_SHOWN:] = [f"and {len(lines) - _MOST_SHOWN:,} more."]
    remedy = "Add a Markdown or text file that is in force" + (", or search `as_of` an earlier day." if lines else ".")
    return SkillError("\n  ".join([f"{cause}.", *lines, remedy]), "NO_VALID_SOURCE", {"left_out": reasons}, retry=False)
