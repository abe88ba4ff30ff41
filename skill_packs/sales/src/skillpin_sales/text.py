"""The text of a file that a spreadsheet saved."""

import re
from collections.abc import Iterator
from itertools import islice

import chardet

from skillpin import SkillError

WESTERN = "cp1252"
_UNICODE = ("utf-8", "utf-8-sig", "utf-16")
_SAMPLE_LINES = 1000
# What other code pages turn into when read as Western: rare signs, long runs of accents, a currency sign in a word.
_GARBLED = re.compile(r"[^\x01-\x7f\xa0À-ÏÑ-ÖØ-Üß-ïñ-öø-ü€£¥°ºª§®\u2013\u2014\u2018-\u201e…]|[À-ü]{3}|[£¥][^\W\d]")


class Text:
    """A file in the encoding that is given, or else in Unicode, or else in `code_page`.

    Code pages are never told apart by their bytes: a few names of regions are too little for any detector.
    """

    def __init__(self, path: str, name: str, given: str | None, code_page: str) -> None:
        self._path = path
        self._name = name
        stated = given or _unicode_encoding(path)
        self.encoding = stated or code_page
        self.is_assumed = not stated
        self._is_assumed_western = self.is_assumed and code_page == WESTERN

    def lines(self) -> Iterator[str]:
        # In Western text a bad byte spoils only its own cell, which `check` refuses if the report needs it.
        errors = "replace" if self._is_assumed_western else "strict"
        try:
            with open(self._path, encoding=self.encoding, errors=errors) as file:
                for number, line in enumerate(file, 1):
                    if "\0" in line:
                        raise self._refusal(f": line {number} has a NUL byte")
                    yield line
        except (UnicodeError, LookupError):
            raise self._refusal() from None

    def check(self, *cells: str) -> None:
        """Refuse cells that were read as Western text and do not look like it."""
        if self._is_assumed_western and any(map(_GARBLED.search, cells)):
            raise self._refusal()

    def _refusal(self, cause: str = "") -> SkillError:
        tried = f"UTF-8, UTF-16 or {self.encoding}" if self.is_assumed else self.encoding
        message = (
            f"{self._name} is not text in {tried}{cause}. Save it as CSV UTF-8, or give its `encoding`, "
            "such as gbk, big5, shift_jis, cp1250, cp1251, mac_roman or utf-16-le."
        )
        return SkillError(message, "BAD_ENCODING", retry=False)


def _unicode_encoding(path: str) -> str | None:
    with open(path, "rb") as file:
        sample = b"".join(islice((line for line in file if not line.isascii()), _SAMPLE_LINES))
    return chardet.detect(sample, include_encodings=_UNICODE, no_match_encoding=None)["encoding"]
