"""Which columns hold the date, the region and the amount, by their headers and by their values."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .amounts import read_amount
from .dates import read_date

# A bare number such as 20260304 or 1234.5 may pass for a date. An amount has neither two such marks nor a month.
_SPELT_DATE = re.compile(r"\d[-/. ]\d+[-/. ]\d|[^\W\d]")


@dataclass(frozen=True)
class Role:
    """What a column is for, and how to know it. The patterns are searched for in a header's `plain_name`."""

    usual: re.Pattern[str]
    """The usual words for it."""
    related: re.Pattern[str]
    """Words that name it if no header has a usual one."""
    other: re.Pattern[str]
    """Words that show a header to mean something else, as in `Ship date`."""
    fits: Callable[[str], bool]


def _is_date(cell: str) -> bool:
    return bool(read_date(cell))


def _is_amount(cell: str) -> bool:
    return bool(read_amount(cell))


def _is_words(cell: str) -> bool:
    return not _is_amount(cell) and not _is_date(cell)


ROLES = {
    "date": Role(
        usual=re.compile(r"\b(?:date|day|datum|fecha|timestamp)\b|日期"),
        related=re.compile(r"date|datum|time|时间|時間"),
        other=re.compile(
            r"ship|deliver|\bdue|requir|birth|updat|expir|return|liefer|发货|發貨|出货|收货|送达|出生|更新"
        ),
        fits=_is_date,
    ),
    "region": Role(
        usual=re.compile(r"\b(?:region|région|región|territory|area|gebiet)\b|地区|区域"),
        related=re.compile(
            r"region|territory|country|state\b|province|city|market\b|zone|branch|地區|區域|大区|省|城市|国家|國家"
        ),
        other=re.compile(
            r"\b(?:id|no)\b|code|product|item|sku|customer|name|manager|rep\b|person|categor|segment|status|type|channel"
            r"|note|comment|descr|currency|brand|gender|\bsex\b|user|mail|payment"
            r"|产品|產品|商品|客户|客戶|姓名|名称|经理|编号|类别|状态|渠道|备注|币种|品牌|性别|用户|支付"
        ),
        fits=_is_words,
    ),
    "amount": Role(
        usual=re.compile(r"\b(?:amount|sales|revenue|total|betrag|umsatz|montant|importe)\b|金额|销售额"),
        related=re.compile(r"amount|\bamt\b|sales|revenue|turnover|金額|銷售額|收入|总额|總額|营业额|成交额|总价|实付"),
        other=re.compile(
            r"\b(?:id|no|tax|vat|fee|age|per|count|year|month|target)\b|code|number|cost|profit|discount|margin|shipping"
            r"|unit|quantity|qty|price|成本|利润|利潤|折扣|优惠|退款|运费|税额|数量|數量|销量|单价|單價|编号|序号|单号|目标"
        ),
        fits=_is_amount,
    ),
}


@dataclass(frozen=True)
class Candidates:
    """The places that a role's column may have, and whether their headers say so."""

    places: list[int]
    is_named: bool


def plain_name(header: str) -> str:
    """Give a header as words in lower case: `orderDate` and `ORDER_DATE` are both `order date`."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", header)
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()


def find_columns(headers: list[str], rows: list[list[str]], given: Mapping[str, str]) -> dict[str, Candidates]:
    """Find each role's candidates, from a header and some of the rows below it."""
    columns = _Columns(headers, rows)
    found = {role: columns.called(header) for role, header in given.items()}
    # In this order, since `Sales region` is no amount. Values alone choose only among what no header has claimed.
    for search in (columns.by_header, columns.by_values):
        for role in ROLES:
            if role not in found:
                taken = {each.places[0] for each in found.values() if len(each.places) == 1}
                candidates = search(role, [place for place in range(len(headers)) if place not in taken])
                if candidates.places:
                    found[role] = candidates
    return {role: found.get(role, Candidates([], is_named=False)) for role in ROLES}


class _Columns:
    def __init__(self, headers: list[str], rows: list[list[str]]) -> None:
        self._headers = headers
        self._names = [plain_name(header) for header in headers]
        self._rows = rows

    def called(self, header: str) -> Candidates:
        wanted = header.casefold().split()
        places = [place for place, each in enumerate(self._headers) if each.casefold().split() == wanted]
        return Candidates(places, is_named=bool(places))

    def by_header(self, name: str, free: list[int]) -> Candidates:
        """A header that is the role's very name outranks one with a usual word, and that one with a related word."""
        role = ROLES[name]
        exact = [place for place in free if self._names[place] == name]
        usual = [place for place in free if role.usual.search(self._names[place])]
        if exact or (name == "region" and len(usual) == 1):  # A region may well be a number.
            return Candidates(exact or usual, is_named=True)
        fitting = [place for place in usual if self._may_hold(role, place)]
        # Digits that cannot be read, such as a day's serial number, are a fault of the rows and not of the header.
        misspelt = [place for place in usual if name != "region" and self._has_digits(place)]
        if places := self._likeliest(role, fitting) or self._likeliest(role, misspelt) or fitting:
            return Candidates(places, is_named=True)
        related = [place for place in free if role.related.search(self._names[place]) and self._holds(role, place)]
        return Candidates(self._likeliest(role, related), is_named=True)

    def by_values(self, name: str, free: list[int]) -> Candidates:
        role = ROLES[name]
        places = [place for place in free if self._names[place] and self._holds(role, place)]
        if name == "date":
            places = [place for place in places if any(map(_SPELT_DATE.search, self._values(place)))]
        return Candidates(self._likeliest(role, places), is_named=False)

    def _likeliest(self, role: Role, places: list[int]) -> list[int]:
        """Leave out the headers that mean something else, and `Gross sales` beside `Sales`."""
        gross = {f"gross {self._names[place]}" for place in places}
        return [
            place for place in places if not role.other.search(self._names[place]) and self._names[place] not in gross
        ]

    def _may_hold(self, role: Role, place: int) -> bool:
        values = self._values(place)
        return not values or any(map(role.fits, values))

    def _has_digits(self, place: int) -> bool:
        return any(map(str.isdigit, "".join(self._values(place))))

    def _holds(self, role: Role, place: int) -> bool:
        values = self._values(place)
        return 2 * sum(map(role.fits, values)) > len(values)

    def _values(self, place: int) -> list[str]:
        return [row[place] for row in self._rows if place < len(row) and row[place]]
