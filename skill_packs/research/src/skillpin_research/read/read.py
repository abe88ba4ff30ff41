"""Reads one report, and divides it into parts."""

import logging
import unicodedata
from pathlib import Path
from typing import TypedDict

from skillpin import Context, File, SkillError

from ..shapes import Part

_TEXT = (".txt", ".text", ".md", ".markdown")
_MAX_GARBLED_SHARE = 0.2


class Report(TypedDict):
    parts: list[Part]
    gaps: list[str]


async def read(ctx: Context, folder: str, name: str, size: int) -> Report:
    """Read a report in a folder."""
    return await _divide(ctx, name, _pages(Path(folder, name)), size)


async def read_file(ctx: Context, report: File, size: int) -> Report:
    """Read a report that is given as a file."""
    return await _divide(ctx, report.name, _pages(report.path), size)


async def _divide(ctx: Context, name: str, pages: list[str], size: int) -> Report:
    text = "\n\n".join(pages).strip()
    chunks = (await ctx.call("std/chunk@1.0.0", {"text": text, "size": size}))["chunks"]
    places = [f"{name}, part {number + 1} of {len(chunks)}" for number in range(len(chunks))] if chunks[1:] else [name]
    blank = ", ".join(str(number) for number, page in enumerate(pages, 1) if not page.strip())
    return {
        "parts": [{"source": name, "place": place, "text": each} for place, each in zip(places, chunks, strict=True)],
        "gaps": [f"{name}: no text on page {blank}. If that is a scan, run OCR on it."] if blank else [],
    }


def _pages(path: Path) -> list[str]:
    suffix = path.suffix.lower()
    if suffix not in (".pdf", *_TEXT):
        raise SkillError("it is not .txt, .md or .pdf. Save it as one of those.", "UNKNOWN_FORMAT", retry=False)
    try:
        if not path.is_file():
            raise SkillError("it is a broken link, or no ordinary file. Replace it.", "FILE_ERROR", retry=False)
        return _pdf(path) if suffix == ".pdf" else [_text(path)]
    except OSError as error:
        raise SkillError(f"{error.strerror}. Check its permissions.", "FILE_ERROR", retry=False) from None


def _text(path: Path) -> str:
    not_text = SkillError("it is not UTF-8 text. Save it with the encoding UTF-8.", "NOT_TEXT", retry=False)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    if not text.strip():
        raise SkillError("it is empty. Save it again, or remove it.", "NO_TEXT", retry=False)
    return text


def _pdf(path: Path) -> list[str]:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # Its warnings name no file.
    with path.open("rb") as file:
        try:
            pages = [page.extract_text() for page in pypdf.PdfReader(file).pages]
        except pypdf.errors.FileNotDecryptedError:
            raise SkillError("it needs a password. Save a copy without one.", "ENCRYPTED", retry=False) from None
        except Exception as error:  # Damage also shows as a KeyError, a TypeError and the like.
            raise SkillError(f"it is not a valid PDF ({error}). Get a new copy.", "BAD_PDF", retry=False) from None
    if not any(map(str.strip, pages)):
        raise SkillError("it has no text, so it may be a scan. Run OCR on it.", "NO_TEXT", retry=False)
    pages = ["" if _is_garbled(page) else page for page in pages]
    if not any(map(str.strip, pages)):
        raise SkillError("its fonts do not say which characters they draw. Run OCR on it.", "NO_TEXT", retry=False)
    # A broken font can map a glyph to half of a surrogate pair, which JSON cannot carry.
    return [page.encode(errors="replace").decode() for page in pages]


def _is_garbled(page: str) -> bool:
    """Tell whether a page has the control and private characters that a font without a map to Unicode gives."""
    characters = "".join(page.split())
    garbled = sum(each == "\ufffd" or unicodedata.category(each).startswith("C") for each in characters)
    return garbled > len(characters) * _MAX_GARBLED_SHARE
