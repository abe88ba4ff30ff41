"""Takes the text out of a file."""

import threading
import unicodedata
from pathlib import Path

_PDFIUM_LOCK = threading.Lock()  # PDFium serves one thread at a time.
_MAX_GARBLED_SHARE = 0.2


class Unreadable(Exception):
    """A file gives no text. The message has the cause and the remedy."""


def read_text(path: Path) -> str:
    """Return the text of a file in UTF-8."""
    not_text = Unreadable("it is not UTF-8 text. Save it as UTF-8.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return text


def read_pdf(path: Path) -> list[str]:
    """Return the text of each page of a PDF. It is empty for a page that has none, or none that can be read."""
    import pypdfium2

    try:
        with _PDFIUM_LOCK, path.open("rb") as file, pypdfium2.PdfDocument(file) as pdf:
            pages = [page.get_textpage().get_text_bounded() for page in pdf]
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise Unreadable("it needs a password. Save a copy without one.") from None
        raise Unreadable("it is damaged, or is no PDF. Get a new copy.") from None
    # PDFium writes U+0002 for a hyphen that divides a word at the end of a line.
    pages = [page.replace("\r\n", "\n").replace("\x02", "").strip() for page in pages]
    if not any(pages):
        raise Unreadable("it has no text, so it may be a scan. Run OCR on it.")
    pages = ["" if _is_garbled(page) else page for page in pages]
    if not any(pages):
        raise Unreadable("its fonts do not say which characters they draw. Export it again, or run OCR on it.")
    return pages


def _is_garbled(page: str) -> bool:
    """Tell whether a page has the control and private characters that a font without a map to Unicode gives."""
    characters = "".join(page.split())
    garbled = sum(each == "\ufffd" or unicodedata.category(each).startswith("C") for each in characters)
    return garbled > len(characters) * _MAX_GARBLED_SHARE
