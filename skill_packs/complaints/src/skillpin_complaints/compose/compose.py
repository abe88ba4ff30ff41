"""Puts around an audited text the parts of a letter that no model writes."""

import hashlib
from typing import TypedDict
from urllib.parse import quote

from ..citations import cited_in
from ..shapes import Case, Order, Remedy


class Composed(TypedDict):
    letter: str
    name: str


def compose(body: str, remedy: Remedy, case: Case) -> Composed:
    order, cited = case["order"], cited_in(body)
    parts = [
        f"To: {order['email']}\nSubject: Your order {order['id']}",
        f"Dear {order['customer']},",
        body.strip(),
        f"Our decision: {_decision(remedy, order)}.",
        "Customer Service",
        "\n".join(f"[{item['id']}] {item['source']}" for item in case["evidence"] if item["id"] in cited),
    ]
    letter = "\n\n".join(parts) + "\n"
    digest = hashlib.sha256(letter.encode()).hexdigest()[:12]
    return {"letter": letter, "name": f"{quote(order['id'], safe='')}-{digest}.txt"}


def _decision(remedy: Remedy, order: Order) -> str:
    if remedy["kind"] == "none":
        return "we offer no refund, replacement or voucher"
    name = {line["sku"]: line["name"] for line in order["lines"]}[remedy["sku"] or ""]
    money = f" of {remedy['amount']:.2f} {order['currency']}" if remedy["amount"] else ""
    return f"a {remedy['kind']}{money} for {remedy['quantity']} x {name} ({remedy['sku']})"
