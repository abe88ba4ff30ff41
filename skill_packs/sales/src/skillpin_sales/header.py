"""Finds a table's header, and in it the separator and the columns."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from skillpin import SkillError

TOP_LINES = 50
# A header that is the column's very name outranks one that has such a word.
_WORDS = {
    "date": re.compile(r"\b(?:date|day|datum|fecha|timestamp)\b|日期"),
    "region": re.compile(r"\b(?:region|région|región|territory|area|gebiet)\b|地区|区域"),
    "amount": re.compile(r"\b(?:amount|sales|revenue|total|betrag|umsatz|montant|importe)\b|金额|销售额"),
}
_CURRENCY = ("currency", "currency code", "ccy", "währung", "devise", "moneda", "币种", "货币")


@dataclass(frozen=True)
class Header:
    """`line` is its last. `places` gives the index of the date, region and amount, and of any currency."""

    line: int
    separator: str
    cells: list[str]
    places: dict[str, int]


def find_header(path: str, top: list[str], columns: dict[str, str]) -> Header:
    """What is above it, a title or `sep=`, is passed over."""
    # A title may have all three words too, so the row with the most exact names wins.
    best = max(_matches(top, columns), key=lambda match: len(_WORDS.keys() & map(_name, match[2])), default=None)
    if best:
        line, separator, cells, found = best
        places = {column: _only(f"{path}, line {line}", column, cells, found[column]) for column in found}
        if currency := [place for place, cell in enumerate(cells) if _name(cell) in _CURRENCY]:
            places["currency"] = currency[0]
        return Header(line, separator, [cell.strip() for cell in cells], places)
    first = next((line.strip() for line in top if line.strip()), "")
    message = (
        f"{path} has no header with the columns {', '.join(columns.get(column, column) for column in _WORDS)} in its "
        f"first {TOP_LINES} lines. {f'It starts with {first[:80]!r}' if first else 'It is empty'}. Add that header, or "
        """name yours, like -i 'columns={"region": "Shop"}'."""
    )
    raise SkillError(message, "NO_HEADER", retry=False)


def _matches(top: list[str], columns: dict[str, str]) -> Iterator[tuple[int, str, list[str], dict[str, list[int]]]]:
    """Each row that has all three columns: its line, separator and cells, and where each column may be."""
    declared = re.match(r'"?sep=([^\w\s"]|\t)', top[0], re.IGNORECASE) if top else None
    for separator in declared[1] if declared else ",;\t|":
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                found = {column: _candidates(column, cells, columns.get(column)) for column in _WORDS}
                # "Sales region" is no amount.
                found["amount"] = [place for place in found["amount"] if place not in found["date"] + found["region"]]
                if all(found.values()) and found["date"] != found["region"]:
                    yield reader.line_num, separator, cells, found


def _name(cell: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell))).casefold()


def _candidates(column: str, cells: list[str], given: str | None) -> list[int]:
    if given:
        return [n for n, cell in enumerate(cells) if cell.casefold().split() == given.casefold().split()]
    names = list(enumerate(map(_name, cells)))
    return [n for n, name in names if name == column] or [n for n, name in names if _WORDS[column].search(name)]


def _only(where: str, column: str, cells: list[str], places: list[int]) -> int:
    if len(places) == 1:
        return places[0]
    names = [cells[place].strip() for place in places]
    message = (
        f"{where}: the {column} could be {' or '.join(map(repr, names))}. Rename the others, or give `columns`, "
        f"""like -i 'columns={{"{column}": "{names[0]}"}}'."""
    )
    raise SkillError(message, "AMBIGUOUS", {"input": "columns"}, retry=False)
