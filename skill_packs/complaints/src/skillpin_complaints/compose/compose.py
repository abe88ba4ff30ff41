"""Puts around an audited text the parts of a letter that no model writes."""

import hashlib
from typing import TypedDict
from urllib.parse import quote

from ..citations import cited_in
from ..languages import CHINESE_REMEDIES, is_chinese
from ..shapes import Case, Order, Remedy

_CHINESE_SOURCES = {
    "order": "订单",
    "shipment of": "物流记录",
    "batch": "批次",
    "policy": "政策",
    "production": "生产记录",
}


class Composed(TypedDict):
    letter: str
    name: str


def compose(body: str, remedy: Remedy, case: Case) -> Composed:
    """Make the letter in the language of its body."""
    if not is_chinese(body):
        return compose_in_english(body, remedy, case)
    order = case["order"]
    parts = [
        f"To: {order['email']}\nSubject: 您的订单 {order['id']}",
        f"尊敬的{order['customer']}：",
        body.strip(),
        f"处理结果：{_chinese_decision(remedy, order)}。",
        "客户服务部",
        "\n".join(f"[{id}] {_chinese_source(source)}" for id, source in _cited_sources(body, case).items()),
    ]
    return _join(parts, order)


def compose_in_english(body: str, remedy: Remedy, case: Case) -> Composed:
    """Make the letter in English."""
    order = case["order"]
    parts = [
        f"To: {order['email']}\nSubject: Your order {order['id']}",
        f"Dear {order['customer']},",
        body.strip(),
        f"Our decision: {_english_decision(remedy, order)}.",
        "Customer Service",
        "\n".join(f"[{id}] {source}" for id, source in _cited_sources(body, case).items()),
    ]
    return _join(parts, order)


def _join(parts: list[str], order: Order) -> Composed:
    letter = "\n\n".join(parts) + "\n"
    digest = hashlib.sha256(letter.encode()).hexdigest()[:12]
    return {"letter": letter, "name": f"{quote(order['id'], safe='')}-{digest}.txt"}


def _cited_sources(body: str, case: Case) -> dict[str, str]:
    cited = cited_in(body)
    return {item["id"]: item["source"] for item in case["evidence"] if item["id"] in cited}


def _chinese_source(source: str) -> str:
    for english, chinese in _CHINESE_SOURCES.items():
        if source.startswith(english):
            return chinese + source.removeprefix(english)
    return source


def _english_decision(remedy: Remedy, order: Order) -> str:
    if remedy["kind"] == "none":
        return "we offer no refund, replacement or voucher"
    money = f" of {remedy['amount']:.2f} {order['currency']}" if remedy["amount"] else ""
    return f"a {remedy['kind']}{money} for {_items(remedy, order)}"


def _chinese_decision(remedy: Remedy, order: Order) -> str:
    if remedy["kind"] == "none":
        return "不予退款、换货或发放代金券"
    money = f" {remedy['amount']:.2f} {order['currency']}" if remedy["amount"] else ""
    return f"{CHINESE_REMEDIES[remedy['kind']]}{money}，商品为 {_items(remedy, order)}"


def _items(remedy: Remedy, order: Order) -> str:
    names = {line["sku"]: line["name"] for line in order["lines"]}
    return f"{remedy['quantity']} x {names[remedy['sku'] or '']} ({remedy['sku']})"
