"""The report's own words, in English and in Chinese."""

from typing import Literal

Language = Literal["en", "zh"]

_CHINESE = {
    "Weekly sales": "每周销售报告",
    "By week": "按周",
    "By region": "按地区",
    "Rejected rows": "未计入的行",
    "Notes": "说明",
    "There are no sales.": "没有销售记录。",
    "Total: **{total}** from {sales}, {first} to {last}.": "合计 **{total}**，共 {sales}，{first} 至 {last}。",
    " It leaves out **{rows}**.": "另有 **{rows}**未计入。",
    "sale": "笔销售",
    "row": "行",
    "rejected row": "行",
    "week": "周",
    "({weeks} without sales)": "（{weeks}无销售）",
    "Week from Monday": "周（自周一起）",
    "Week from {monday}": "{monday} 起的一周",
    "Sales": "销售额",
    "Chart": "图示",
    "Region": "地区",
    "All weeks": "所有周",
    "Chart of all weeks": "所有周图示",
    "Line": "行号",
    "Reason": "原因",
    "Row": "内容",
    "And {more:,} more, in the output `rejected`.": "还有 {more:,} 行，见输出 `rejected`。",
    "date": "日期",
    "region": "地区",
    "amount": "金额",
    'The {role} is from the column "{header}".': "{role}取自“{header}”列。",
    'The sales are from the sheet "{title}". Not read: {others}.': "数据取自工作表“{title}”。未读取：{others}。",
    "The file's own total, on line {line}, differs: it is {total}.": "文件第 {line} 行的合计为 {total}，与本报告不符。",
    "Fractions of a cent, in {rows}, were added up before rounding.": "有 {rows}含不足一分的金额，先求和再取整。",
    "Western text (cp1252)": "西欧编码（cp1252）",
    "The file was read as {encoding}. If a region's name looks wrong, give its `encoding`.": (
        "文件按 {encoding} 读取。若地区名称有误，请指定 `encoding`。"
    ),
    "it has more cells than the header; a cell with {separator!r} needs quotes": (
        "单元格比表头多；含 {separator!r} 的单元格需加引号"
    ),
    "it has no {role}": "缺少{role}",
    "it has no {role}: the cell is empty, merged, or a formula that was never calculated": (
        "缺少{role}：单元格为空、已合并，或是尚未计算的公式"
    ),
    "the date {cell!r} is not a day like 2026-12-25": "{cell!r} 不是形如 2026-12-25 的日期",
    "the amount {cell!r} is not a number written like the others": "金额 {cell!r} 不是与其他行写法一致的数字",
    "it looks like a total, not a sale": "像是合计，而非一笔销售",
    "it is in {other}, not {currency}": "币种是 {other}，而非 {currency}",
    "it names no currency, and the file has several": "未注明币种，而文件中有多种货币",
    "Sales by week and region": "各周各地区销售额",
    "Sales by week and region, in the last {weeks} weeks": "各周各地区销售额（最近 {weeks} 周）",
    "Other regions": "其他地区",
}


class Words:
    def __init__(self, language: Language = "en") -> None:
        self.language = language

    def say(self, english: str, **values: object) -> str:
        """Translate a text, and fill in its `{names}`."""
        template = _CHINESE[english] if self.language == "zh" else english
        return template.format(**values)

    def count(self, number: int, noun: str) -> str:
        is_plural = self.language == "en" and number != 1
        return f"{number:,} {self.say(noun)}{'s' if is_plural else ''}"
