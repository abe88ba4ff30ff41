"""The types of pack.yaml, as the code sees them."""

from datetime import date
from decimal import Decimal
from typing import Literal, TypedDict


class Card(TypedDict):
    problem: str
    order: str | None
    batch: str | None
    quote: str


class Line(TypedDict):
    sku: str
    name: str
    quantity: int
    price: float


class Order(TypedDict):
    id: str
    customer: str
    email: str
    address: str
    currency: str
    refunded: float
    lines: list[Line]


class Shipment(TypedDict):
    promised: date
    delivered: date | None


class Evidence(TypedDict):
    id: str
    kind: Literal["order", "shipment", "batch", "policy"]
    source: str
    text: str


class Case(TypedDict):
    as_of: date
    problems: list[str]
    order: Order
    shipment: Shipment
    evidence: list[Evidence]


class Remedy(TypedDict):
    kind: str
    sku: str | None
    quantity: int
    amount: float


class Verdict(TypedDict):
    ok: bool
    message: str


def verdict(faults: list[str]) -> Verdict:
    return {"ok": not faults, "message": " ".join(dict.fromkeys(faults))}


def exact(amount: float) -> Decimal:
    """The amount as it was written in JSON, so that 3 times 0.1 is 0.3."""
    return Decimal(str(amount))
