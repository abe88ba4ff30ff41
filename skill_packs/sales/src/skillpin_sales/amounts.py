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
    r"|[£¥\uffe5\u20a0-\u20c0元円])",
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
    "円": "JPY",
}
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
    numbers = {mark: number.fullmatch(digits) for mark, number in _NUMBERS.items()}
    return {
        mark: Decimal(f"{sign}0{''.join(filter(str.isdigit, found['whole']))}.{found['part'] or 0}")
        for mark, found in numbers.items()
        if found
    }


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
