"""The encoding of a file that a spreadsheet saved."""

import codecs
import os
import re
from functools import partial

from skillpin import SkillError

WESTERN = "cp1252"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# What other code pages turn into when read as Western: rare signs, long runs of accents, a currency sign in a word.
_NOT_WESTERN = re.compile(r"[^\x01-\x7f\xa0À-ÏÑ-ÖØ-Üß-ïñ-öø-ü€£¥°ºª§®\u2013\u2014\u2018-\u201e…]|[À-ü]{3}|[£¥][^\W\d]")


def find_encoding(path: str, given: str | None) -> str:
    """One in which the whole file can be read."""
    if not os.path.isfile(path):
        raise SkillError(f"there is no file {path}. Give the path of a CSV file.", "NOT_FOUND", retry=False)
    try:
        with open(path, "rb") as file:
            start = file.read(4)
    except OSError as error:
        raise SkillError(f"cannot read {path}: {error.strerror}. Check its permissions.", "FILE_ERROR") from None
    if start in _WORKBOOKS:
        raise SkillError(f"{path} is a workbook or an archive. Save the sheet as CSV.", "BAD_CSV", retry=False)
    unicode = "utf-16" if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"
    if _reads_as(path, given or unicode, re.compile("\0")):
        return given or unicode
    if not given and _reads_as(path, WESTERN, _NOT_WESTERN):
        return WESTERN
    message = (
        f"{path} is not text in {given or 'UTF-8, UTF-16 or the Western code page'}. Save it as CSV UTF-8, or give its "
        "`encoding`, such as cp1250, cp1251, gbk, shift_jis, mac_roman or utf-16-le."
    )
    raise SkillError(message, "BAD_ENCODING", retry=False)


def _reads_as(path: str, encoding: str, wrong: re.Pattern[str]) -> bool:
    try:
        with open(path, encoding=encoding) as file:
            return not any(map(wrong.search, iter(partial(file.read, 1 << 16), "")))
    except (UnicodeError, LookupError):
        return False
