"""The words that code puts in a brief, in English and in Chinese."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .shapes import Kind

HAN = re.compile("[\u3400-\u9fff]")


@dataclass(frozen=True)
class Words:
    """The headings and fixed phrases of a brief. `findings` puts a number of findings in words."""

    title: str
    incomplete: str
    summary: str
    kinds: dict[Kind, str]
    sources: str
    gaps: str
    findings: Callable[[int], str]


ENGLISH = Words(
    title="Research brief",
    incomplete="**This brief is incomplete.** See its gaps, at the end.",
    summary="Summary",
    kinds={"figures": "Figures", "risks": "Risks", "opinions": "Opinions"},
    sources="Sources",
    gaps="Gaps",
    findings=lambda count: "1 finding" if count == 1 else f"{count} findings",
)
CHINESE = Words(
    title="研究简报",
    incomplete="**本简报不完整**。详见文末的缺漏。",
    summary="摘要",
    kinds={"figures": "数据", "risks": "风险", "opinions": "观点"},
    sources="来源",
    gaps="缺漏",
    findings=lambda count: f"{count} 条",
)


def is_chinese(text: str) -> bool:
    """Tell whether a text has more Chinese characters than English words."""
    return len(HAN.findall(text)) > len(re.findall("[A-Za-z]{2,}", text))
