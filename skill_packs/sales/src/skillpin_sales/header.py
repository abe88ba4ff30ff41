"""Finds a table's header, and with it the separator or the sheet."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from skillpin import SkillError

from .cells import plain
from .columns import ROLES, Candidates, find_columns, plain_name
from .doubts import Doubt, refusal
from .sheets import HEADER_LINES, Record, Sheet

_CURRENCY = ("currency", "currency code", "ccy", "währung", "devise", "moneda", "币种", "货币", "幣別", "貨幣")
_MOST_LISTED = 8


@dataclass(frozen=True)
class Header:
    """`line` is its last. `places` gives the index of the date, region and amount, and of any currency."""

    sheet: Sheet
    line: int
    cells: list[str]
    places: dict[str, int]


@dataclass(frozen=True)
class _Attempt:
    """A record, taken for the header."""

    sheet: Sheet
    record: Record
    columns: dict[str, Candidates]

    @property
    def missing(self) -> list[str]:
        return [role for role, candidates in self.columns.items() if not candidates.places]

    @property
    def named(self) -> int:
        return sum(candidates.is_named for candidates in self.columns.values())

    def rank(self) -> tuple[int, int, int]:
        """A title may have all three words too, so of two such records the one with more exact names wins."""
        exact = len(ROLES.keys() & map(plain_name, self.record.cells))
        return -len(self.missing), self.named, exact


def find_header(name: str, sheets: Sequence[Sheet], given: Mapping[str, str]) -> Header:
    """Find the record that is most like a header. What is above it, a title or `sep=`, is passed over."""
    attempts = [attempt for sheet in sheets for attempt in _attempts(sheet, given)]
    best = max(attempts, key=_Attempt.rank, default=None)
    if not best or len(best.missing) == len(ROLES):
        raise _no_header(name, sheets, given)
    if best.sheet.title and not best.missing:
        _refuse_rival_sheets(name, best, attempts)
    where = f"{name}, sheet {best.sheet.title!r}" if best.sheet.title else name
    if any(len(candidates.places) != 1 for candidates in best.columns.values()):
        raise _unclear_columns(where, best, given)
    cells = best.record.cells
    places = {role: candidates.places[0] for role, candidates in best.columns.items()}
    if currency := [place for place, cell in enumerate(cells) if plain_name(cell) in _CURRENCY]:
        places["currency"] = currency[0]
    return Header(best.sheet, best.record.line, cells, places)


def _attempts(sheet: Sheet, given: Mapping[str, str]) -> Iterator[_Attempt]:
    records = [record for record in sheet.top() if any(record.cells)]
    rows = [[plain(cell) for cell in record.cells] for record in records]
    has_seen_sale = False
    for index, record in enumerate(records):
        if record.line > HEADER_LINES or len(record.cells) < len(ROLES):
            continue
        # From the first sale on, a record is a header only by its words. Otherwise that sale would be lost.
        has_seen_sale = has_seen_sale or any(map(ROLES["date"].fits, rows[index]))
        may_be_sale = has_seen_sale or any(map(ROLES["amount"].fits, rows[index]))
        if not may_be_sale or _has_names(record.cells, given):
            yield _Attempt(sheet, record, find_columns(record.cells, rows[index + 1 :], given))


def _has_names(cells: list[str], given: Mapping[str, str]) -> bool:
    named = [candidates.is_named for candidates in find_columns(cells, [], given).values()]
    return sum(named) >= 2


def _refuse_rival_sheets(name: str, best: _Attempt, attempts: list[_Attempt]) -> None:
    rivals = [attempt for attempt in attempts if not attempt.missing and attempt.named == best.named]
    titles = list(dict.fromkeys(attempt.sheet.title for attempt in rivals))
    if len(titles) > 1:
        text = f"the sales could be on the sheet {_either(titles)}. Give one, like -i 'sheet={titles[0]}'."
        raise refusal(name, [Doubt("sheet", text)])


def _unclear_columns(where: str, attempt: _Attempt, given: Mapping[str, str]) -> SkillError:
    """Name every column that is missing or in doubt, with one `columns` that would settle them all."""
    causes = []
    example = dict(given)
    for role, candidates in attempt.columns.items():
        headers = [attempt.record.cells[place] for place in candidates.places]
        if len(headers) > 1:
            causes.append(f"the {role} could be {_either(headers)}")
            example[role] = headers[0]
        elif not headers:
            causes.append(f"no column is called {given[role]!r}" if role in given else f"no column holds the {role}")
            example[role] = "HEADER"
    hint = f"give `columns`, like -i 'columns={json.dumps(example, ensure_ascii=False)}'."
    start = f"line {attempt.record.line}: {'; '.join(causes)}."
    if attempt.missing:
        message = f"{where}, {start} The header is {attempt.record.text[:200]!r}. Add what it lacks, or {hint}"
        return SkillError(message, "NO_HEADER", retry=False)
    return refusal(where, [Doubt("columns", f"{start} Rename the others, or {hint}")])


def _no_header(name: str, sheets: Sequence[Sheet], given: Mapping[str, str]) -> SkillError:
    first = next((record.text for sheet in sheets for record in sheet.top() if record.text), "")
    start = f"It starts with {first[:80]!r}" if first else "It is empty"
    wanted = ", ".join(given.get(role, role) for role in ROLES)
    message = (
        f"{name} has no header with the columns {wanted} in its first {HEADER_LINES} lines. {start}. "
        """Add that header, or name yours, like -i 'columns={"region": "Shop"}'."""
    )
    return SkillError(message, "NO_HEADER", retry=False)


def _either(names: list[str]) -> str:
    listed = " or ".join(map(repr, names[:_MOST_LISTED]))
    return listed if len(names) <= _MOST_LISTED else f"{listed} or another"
