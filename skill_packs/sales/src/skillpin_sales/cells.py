"""A cell's text, without what only serves a spreadsheet."""

import re

# How a cell is kept as text in a spreadsheet.
_AS_TEXT = re.compile(r"""^="(.*)"$|^'(?=[\d(+=-])""")
# Full-width digits and signs. NFKC would also turn the footnote of 5¹ into a digit.
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


def unguarded(cell: str) -> str:
    return _AS_TEXT.sub(r"\1", cell) if cell.startswith(("=", "'")) else cell


def plain(cell: str) -> str:
    """Give a date or an amount in ordinary digits and signs."""
    return unguarded(cell).translate(_NARROW)
