"""The sums of money that a cell may mean."""

import re
from decimal import Decimal

MARKS = ("point", "comma")
_CODES = (
    "AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KES KRW MXN MYR NGN NOK NZD "
    "PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
_CURRENCY = re.compile(
    r"(?=[^\d., -])"  # Spares the digits a trial of every code.
    rf"(?:(?<![a-z])(?:(?:US|CA?|AU?|NZ|HK|S|R)?\$|{_CODES.replace(' ', '|')}|(?:kr|fr|rs)\.?|zł|kč)(?![a-z])"
    r"|人民[币幣]|[美欧歐日港]元|港[币幣]|[£¥\uffe5\u20a0-\u20c0元円])",
    re.IGNORECASE,
)
_SAME = {
    "$": "USD",
    "US$": "USD",
    "€": "EUR",
    "£": "GBP",
    "₹": "INR",
    "\uffe5": "¥",
    "元": "CNY",
    "RMB": "CNY",
    "人民币": "CNY",
    "人民幣": "CNY",
    "円": "JPY",
    "日元": "JPY",
    "美元": "USD",
    "欧元": "EUR",
    "歐元": "EUR",
    "港元": "HKD",
    "港币": "HKD",
    "港幣": "HKD",
}
# The power of ten that each stands for.
_UNITS = {"千万": 7, "千萬": 7, "百万": 6, "百萬": 6, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
_UNIT = re.compile(f"(?:{'|'.join(_UNITS)})(?=[美欧歐日港]?[元円]|人民[币幣]|\\W|$)")
_SIGNS = str.maketrans("\xa0\u202f\u2009\u2212\u2013\u2019", "   --'")
_SIGNED = re.compile(r"\(([^()]+)\)|-(.+)|(.+)-|\+?(.+)")


def _number(mark: str, other: str) -> re.Pattern[str]:
    """Thousands are grouped in threes or, as in India, in twos above the first three."""
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '])(?:(?:\d{{3}}(?P=gap)){{0,4}}|(?:\d\d(?P=gap)){{1,6}})\d{{3}}"
    return re.compile(rf"(?=[{mark}]?\d)(?P<whole>\d{{0,18}}|{grouped})(?:[{mark}](?P<part>\d{{0,30}}))?", re.ASCII)


_NUMBERS = {"point": _number(".", ","), "comma": _number(",", ".")}


def read_amount(cell: str) -> dict[str, Decimal]:
    """Its value with each decimal mark that it fits."""
    signed = _SIGNED.fullmatch(_CURRENCY.sub(_only_at_an_end, cell, count=1).translate(_SIGNS).strip())
    if not signed:
        return {}
    sign, digits = "" if signed[4] else "-", signed[signed.lastindex or 0].strip()
    unit = unit_in(digits)
    marks = ("point",) if unit else MARKS  # Chinese has no decimal comma.
    readings = {}
    for mark in marks:
        if found := _NUMBERS[mark].fullmatch(digits.removesuffix(unit).rstrip()):
            whole = "".join(filter(str.isdigit, found["whole"]))
            readings[mark] = Decimal(f"{sign}0{whole}.{found['part'] or 0}e{_UNITS.get(unit, 0)}")
    return readings


def unit_in(text: str) -> str:
    """The Chinese unit that an amount or its header has, such as 万 for ten thousand, or nothing."""
    return found[0] if (found := _UNIT.search(text)) else ""


def _only_at_an_end(sign: re.Match[str]) -> str:
    """Taking the sign out of 12€50 would leave 1250."""
    sides = sign.string[: sign.start()], sign.string[sign.end() :]
    return sign[0] if all(any(map(str.isdigit, side)) for side in sides) else ""


def currency_in(text: str) -> str:
    """The currency that the text mentions, as it is written there, or nothing."""
    return found[0] if (found := _CURRENCY.search(text)) else ""


def currency_key(currency: str) -> str:
    """The same for a currency's sign and its code."""
    return _SAME.get(currency.upper(), currency.upper())
