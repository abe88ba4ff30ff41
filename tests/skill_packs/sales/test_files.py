"""Workbooks, the chart, and a report in Chinese."""

import io
import re
from datetime import date, datetime, timedelta
from xml.etree import ElementTree

import openpyxl
import pytest

HEAD = ["date", "region", "amount"]
DAY = date(2026, 3, 4)
SALES = [HEAD, [DAY, "North", 1.234], [datetime(2026, 3, 25, 23, 59), "South", -20]]


def workbook(edit=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    edit(book)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def csv(*rows):
    return "\n".join(["date,region,amount", *rows]).encode()


def texts(chart):
    return [node.text for node in ElementTree.fromstring(chart.read_bytes()).iterfind(".//{*}text") if node.text]


def test_a_workbook_gives_the_report_of_the_same_csv_file(report_on_file):
    outputs = report_on_file(workbook(Sales=[["Sales by date"], [], *SALES, [], ["Total", None, -18.766]]))
    assert outputs["by_region"] == {"North": 1.23, "South": -20}
    assert outputs == report_on_file(csv("2026-03-04,North,1.2340", "2026-03-25,South,-20"), "sales.csv")


def test_a_stored_number_says_nothing_of_the_decimal_mark_in_text(report_on_file):
    data = workbook(Sales=[HEAD, [DAY, "North", 0.125], [DAY, "North", "1.234"]])
    assert report_on_file(data)["data"]["input"] == "decimal"
    assert report_on_file(data, decimal="comma")["total"] == 1234.13


def test_the_currency_of_a_number_is_that_of_its_format(report_on_file):
    def set_formats(book):
        book["Sales"]["C2"].number_format = "#,##0.00\\ [$€-407]"
        book["Sales"]["C3"].number_format = '"$"#,##0.00_€'

    data = workbook(set_formats, Sales=SALES)
    assert "is in '$', but that on line 2 is in '€'" in report_on_file(data)["message"]
    assert report_on_file(data, currency="USD")["total"] == -20


def test_a_cell_without_a_value_is_rejected_with_its_row(report_on_file):
    outputs = report_on_file(workbook(Sales=[*SALES, [], [DAY, "North", "=1+1"], [DAY, "North", "#REF!"]]))
    assert [(row["line"], row["reason"]) for row in outputs["rejected"]] == [
        (5, "it has no amount: the cell is empty, merged, or a formula that was never calculated"),
        (6, "the amount '#REF!' is not a number written like the others"),
    ]


def test_the_sheet_with_sales_is_found_and_the_others_are_named(report_on_file):
    outputs = report_on_file(workbook(Cover=[["Our year"]], Sales=SALES))
    assert 'The sales are from the sheet "Sales". Not read: Cover.' in outputs["markdown"]


def test_two_sheets_with_sales_need_a_choice(report_on_file):
    data = workbook(March=SALES, April=[HEAD, [DAY, "West", 7]])
    assert "could be on the sheet 'March' or 'April'" in report_on_file(data)["message"]
    assert report_on_file(data, sheet="april")["by_region"] == {"West": 7}
    assert (
        report_on_file(data, sheet="May")["message"] == "sales.xlsx has no sheet 'May'. Give one of 'March', 'April'."
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (workbook(Sales=SALES)[:-200], "sales.xlsx is damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "sales.xlsx is an .xls workbook, or one with a password"),
    ],
    ids=["cut short", "xls"],
)
def test_a_workbook_that_cannot_be_read_names_the_cause(report_on_file, data, cause):
    error = report_on_file(data)
    assert error["code"] == "BAD_WORKBOOK"
    assert error["message"].startswith(cause)


def test_the_chart_has_each_weeks_sales_by_region(report_on_file):
    chart = report_on_file(csv("2026-03-04,North,1200.5", "2026-03-05,South,7", "2026-03-18,North,-3"))["chart"]
    assert chart.media_type == "image/svg+xml"
    assert {"North", "South", "2026-03-02", "2026-03-09", "2026-03-16"} <= set(texts(chart))
    assert re.findall('class="value">(.*?)<', chart.read_bytes().decode()) == ["1,200.50", "0", "-3", "7", "0", "0"]


def test_the_chart_has_no_script_and_nothing_that_changes_by_the_day(report_on_file):
    chart = report_on_file(csv("2020-03-04,<script>\x1b&</script>,1"))["chart"]
    assert "<script>&</script>" in texts(chart)
    assert not re.search(rb"<script|<!--", chart.read_bytes())
    assert str(date.today()).encode() not in chart.read_bytes()


def test_a_long_history_of_many_regions_is_drawn_in_short(report_on_file):
    rows = [f"{DAY + timedelta(weeks=week)},R{week},{week}" for week in range(60)]
    shown = texts(report_on_file(csv(*rows))["chart"])
    assert "Sales by week and region, in the last 52 weeks" in shown
    assert [text for text in shown if re.match(r"R\d|Other", text)] == [
        *(f"R{n}" for n in range(59, 52, -1)),
        "Other regions",
    ]


def test_a_file_without_sales_has_a_chart_that_says_so(report_on_file):
    assert "There are no sales." in texts(report_on_file(csv())["chart"])


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "utf-8-sig"])
def test_a_report_in_chinese(report_on_file, chinese_project, encoding):
    content = "日期,地区,金额\n2026年3月4日,华东,1.2万元\n2026年3月25日,华南,待定\n2026年3月25日,华南,\uffe55\n"
    outputs = report_on_file(content.encode(encoding), "销售.csv", within=chinese_project)
    assert outputs["by_region"] == {"华东": 12_000, "华南": 5}
    assert outputs["rejected"][0]["reason"] == "金额 '待定' 不是与其他行写法一致的数字"
    assert ("文件按 gbk 读取" in outputs["markdown"]) == (encoding == "gbk")
    assert not re.search("[A-Za-z]", re.sub("gbk|`encoding`", "", outputs["markdown"]))
    assert {"各周各地区销售额", "华东", "华南"} <= set(texts(outputs["chart"]))
