"""The two languages of complaints, policies and letters: English and Chinese."""

import re

HAN = "\u3400-\u9fff"  # The Chinese characters, as a range for patterns.
CHINESE_PROBLEMS = {
    "damaged": "损坏",
    "defective": "故障",
    "wrong": "错发",
    "late": "延误",
    "lost": "丢失",
    "other": "其他",
}
CHINESE_REMEDIES = {"replacement": "换货", "refund": "退款", "voucher": "代金券"}


def is_chinese(text: str) -> bool:
    """Tell whether a text has more Chinese characters than English words."""
    return len(re.findall(f"[{HAN}]", text)) > len(re.findall("[A-Za-z]{2,}", text))
