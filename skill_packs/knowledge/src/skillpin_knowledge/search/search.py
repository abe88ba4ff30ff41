"""Searches the documents that are valid, and says why when there is none."""

from datetime import date
from typing import TypedDict

from skillpin import Context, SkillError

from ..documents import Document, read_folder

_MOST_SHOWN = 10


class Passage(TypedDict):
    source: str
    text: str
    score: float
    valid_until: date | None


def search(
    ctx: Context, folder: str, query: str, limit: int = 5, as_of: date | None = None, embeddings: str | None = None
) -> list[Passage]:
    day = as_of or date.today()
    valid: list[Document] = []
    invalid: list[Document] = []
    for document in read_folder(folder):
        if document.doubt:
            ctx.log.warning("left out %s: %s", document.source, document.doubt)
        (valid if document.is_valid(day) else invalid).append(document)
    if not valid:
        raise _no_valid_source(f"no document in {folder} is valid on {day}", invalid)

    # LlamaIndex takes seconds to import, which checking a flow should not cost.
    from ..retrieval import by_keywords, by_meaning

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
