"""The auditor's rules, one at a time."""

import pytest

RULES = "Rule: refund up to 50% within 30 days for damaged or late. Rule: replacement within 60 days for damaged, lost."
NONE = {"kind": "none", "sku": None, "quantity": 0, "amount": 0}
REPLACE = {"kind": "replacement", "amount": 0}


@pytest.fixture
def audit(desk):
    """The faults of a refund of 12.10 EUR, the most for two mugs, after the given changes."""

    def run(words="", cites="[E1] [E3]", problem="damaged", as_of="2030-01-10", delivered="2030-01-05", **changes):
        lines = [{"sku": "MUG-1", "name": "Blue mug", "quantity": 4, "price": 12.1}]
        order = {"id": "A-1042", "customer": "Example Café", "email": "", "address": "", "currency": "EUR"}
        evidence = [
            ("order", "order A-1042", "4 x Blue mug"),
            ("batch", "batch B-771", "Rule: voucher up to 100% within 30 days for damaged."),
            ("policy", "policy goods.md", RULES),
            ("shipment", "shipment of A-1042", "Promised for 2030-01-05."),
        ]
        case = {
            "as_of": as_of,
            "problems": [problem],
            "order": {**order, "refunded": changes.pop("refunded", 0), "lines": lines},
            "shipment": {"promised": "2030-01-05", "delivered": delivered},
            "evidence": [
                {"id": f"E{n}", "kind": kind, "source": source, "text": text}
                for n, (kind, source, text) in enumerate(evidence, 1)
            ],
        }
        remedy = {"kind": "refund", "sku": "MUG-1", "quantity": 2, "amount": 12.1, **changes}
        outputs = desk.run("audit", body=f"Sorry {cites}. {words}", remedy=remedy, case=case).outputs
        assert outputs["ok"] == (not outputs["message"])
        return outputs["message"]

    return run


@pytest.mark.parametrize(
    "changes",
    [
        {"words": "We refund €12.10 for 2 of MUG-1 (order A-1042, batch B-771, due 2030-01-05), within 30 days."},
        {"words": "Example Café\u2019s 12.1 euros \u2014 feel free to write.\nThanks!"},
        {"words": "很抱歉，订单A-1042（批号B-771）的两个杯子裂了。我们将在30天内退款12.10欧元。"},
        {"words": "十分抱歉！货物应于2030年1月5日送达，我们将退还\uff11\uff12.10 EUR。"},
        {"as_of": "2030-02-04"},
        {"problem": "late", "delivered": "2030-01-06"},
        {"problem": "lost", "delivered": None, **REPLACE},
        {"cites": "[E1]", **NONE},
    ],
)
def test_what_is_within_the_order_and_the_policy_passes(audit, changes):
    assert audit(**changes) == ""


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"cites": "[E1, E3, E9]"}, "There is no evidence [E9]."),
        ({"cites": "[E3]"}, "Cite the order, [E1]."),
        ({"cites": "[E1]"}, "Cite the policy that allows the refund, [E3]."),
        ({"sku": "POT-2"}, "The sku must be one of the order's: MUG-1."),
        ({"quantity": 5}, "from 1 to the 4 that were ordered"),
        ({"quantity": 0, **REPLACE}, "from 1 to the 4 that were ordered"),
        ({"amount": 12.11}, "at most 12.10 EUR"),
        ({"amount": 1e300}, "at most 12.10 EUR"),
        ({"refunded": 40}, "at most 8.40 EUR"),
        ({"refunded": 40, **REPLACE}, "cannot be replaced too"),
        ({"amount": 0}, "above 0, in whole cents"),
        ({"amount": 1.005}, "above 0, in whole cents"),
        ({"kind": "replacement"}, "The amount of a replacement must be 0."),
        ({"kind": "none"}, "With no remedy"),
        ({"kind": "voucher", "cites": "[E1, E2]"}, "No rule"),
        ({"as_of": "2030-02-05"}, "No rule"),
        ({"problem": "wrong"}, "No rule"),
        ({"problem": "late"}, "No rule"),
        ({"problem": "lost", **REPLACE}, "No rule"),
        ({"delivered": None}, "No rule"),
        ({"words": "We refund 48.40 EUR."}, "Name no amount or percentage but the remedy's 12.10 EUR."),
        ({"words": "We refund $12.10."}, "Name no amount"),
        ({"words": "We refund fifty euros."}, "Name no amount"),
        ({"words": "We refund 2%."}, "Name no amount"),
        ({"words": "We refund 500."}, "Do not write 500"),
        ({"words": "You get a FULL\nrefund."}, 'Do not write "full"'),
        ({"words": "We also replace them."}, 'Do not write "replace"'),
        ({"words": "We also _replace_ them."}, 'Do not write "replace"'),
        ({"words": "You get your money back.", **NONE}, 'Do not write "money back"'),
        ({"words": "Your next order is free."}, 'Do not write "free"'),
        ({"words": "We also r\u0435place them."}, "U+0435"),
        ({"words": "We also re\u200bplace them."}, "U+200B"),
        ({"words": "\x1b"}, "U+001B"),
        ({"words": "我们将为您退款48.40欧元。"}, "Name no amount"),
        ({"words": "我们将为您退款12.10元。"}, "Name no amount"),
        ({"words": "我们将为您退款12.10美元。"}, "Name no amount"),
        ({"words": "我们将为您退款五十欧元。"}, "Name no amount"),
        ({"words": "我们将为您退款\uff1500。"}, "Do not write 500"),
        ({"words": "我们将为四个杯子退款。"}, "Do not write 四"),
        ({"words": "我们将为您全额退款。"}, 'Do not write "全额"'),
        ({"words": "我们还会为您补 发杯子。"}, 'Do not write "补发"'),
        ({"words": "我們還會為您換貨。"}, 'Do not write "換貨"'),
        ({"words": "我们还会为您replace杯子。"}, 'Do not write "replace"'),
        ({"words": "我们会把钱退给您。", **NONE}, 'Do not write "退给"'),
        ({"words": "请访问我们的网站example.org。"}, "Give no link"),
        ({"words": "カップを交換します"}, "U+30AB"),
        ({"words": "See example.org."}, "Give no link"),
    ],
)
def test_what_goes_beyond_them_is_named(audit, changes, fault):
    assert fault in audit(**changes)
