"""Data of any size, cut to what a page can show."""

from typing import Any

MOST_CHARACTERS = 100_000
MOST_PARTS = 2000


def preview(value: Any) -> dict[str, Any]:
    """Its start as `value`, and whether that `is_cut`."""
    characters, parts, is_cut = MOST_CHARACTERS, MOST_PARTS, False

    def start_of(node: Any) -> Any:
        nonlocal characters, parts, is_cut
        parts -= 1
        if isinstance(node, str):
            kept = node[:characters]
            characters -= len(kept)
            is_cut = is_cut or len(kept) < len(node)
            return kept
        if not isinstance(node, dict | list):
            return node
        pairs = []
        for key, part in node.items() if isinstance(node, dict) else enumerate(node):
            if parts <= 0 or not characters:
                is_cut = True
                break
            pairs.append((start_of(key) if isinstance(key, str) else key, start_of(part)))
        return dict(pairs) if isinstance(node, dict) else [part for _, part in pairs]

    return {"value": start_of(value), "is_cut": is_cut}
