"""Cuts a text into pieces."""

_BREAKS = ("\n\n", "\n", ". ", "。", " ")


def chunk(text: str, size: int) -> list[str]:
    """Return pieces of at most `size` characters, cut at paragraphs, lines, sentences or words where possible."""
    chunks, start = [], 0
    while start < len(text):
        end = start + size
        if end < len(text):
            # The best break in the second half, so that no chunk is needlessly small.
            breaks = ((text.rfind(mark, start + size // 2, end), len(mark)) for mark in _BREAKS)
            end = next((found + length for found, length in breaks if found >= 0), end)
        chunks.append(text[start:end])
        start = end
    return chunks
