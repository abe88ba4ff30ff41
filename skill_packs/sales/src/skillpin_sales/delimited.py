"""The records of a CSV file."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from skillpin import SkillError

from .sheets import TOP_LINES, Record, Sheet
from .text import Text

_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060\x1a]")
_DECLARED_SEPARATOR = re.compile(r'"?sep=([^\w\s"]|\t)', re.IGNORECASE)
_SEPARATORS = ",;\t|\uff0c"


def cuts(text: Text, name: str) -> list[Sheet]:
    """Give the file once for each separator that it may have."""
    declared = _DECLARED_SEPARATOR.match(next(_lines(text), ""))
    return [_Cut(text, name, separator) for separator in (declared[1] if declared else _SEPARATORS)]


def _lines(text: Text) -> Iterator[str]:
    return (_INVISIBLE.sub("", line) for line in text.lines())


class _Cut:
    def __init__(self, text: Text, name: str, separator: str) -> None:
        self.title = ""
        self.separator = separator
        self._text = text
        self._name = name

    def top(self) -> list[Record]:
        lines = list(islice(_lines(self._text), TOP_LINES))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        records = []
        with suppress(csv.Error):
            for cells in reader:
                last = reader.line_num
                records.append(Record(last, lines[last - 1].strip(), [cell.strip() for cell in cells]))
        return records

    def below(self, line: int) -> Iterator[Record]:
        taken: list[str] = []

        def taking(skipped: int) -> Iterator[str]:
            for text in islice(_lines(self._text), skipped, None):
                taken.append(text)
                yield text.rstrip(" \n") + "\n"

        start = line + 1
        try:
            # Unless it is strict, a quote that is never closed swallows the rows below it.
            for cells in csv.reader(taking(line), delimiter=self.separator, skipinitialspace=True, strict=True):
                yield Record(start, "".join(taken).rstrip("\n"), [cell.strip() for cell in cells])
                start += len(taken)
                taken.clear()
        except csv.Error as error:
            cause = f"a quoted cell does not end where it should ({error})"
            raise SkillError(f"{self._name}, line {start}: {cause}. Mend its quotes.", "BAD_CSV", retry=False) from None
