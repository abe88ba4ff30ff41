"""A file as spreadsheets save it gives what a clean one gives, or a message that names the cause."""

import pytest

HEAD = "date,region,amount\n"
CLEAN = HEAD + "2026-03-04,Zürich,1234.50\n2026-03-25,South,-20.00\n"


def table(*rows):
    return "date;region;amount\n" + "".join(f"{row}\n" for row in rows)


def amounts(*cells):
    return table(*(f"2026-03-04;North;{cell}" for cell in cells))


def dates(*cells):
    return table(*(f"{cell};North;1" for cell in cells))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=^\n" + CLEAN.replace(",", "^"),
        'Weekly sales, by date, by region\n"Draft" copy\n,,\n' + CLEAN,
        ',AMOUNT,Note,Region, Date \n0,"1,234.50","a\nb",Zürich,2026-03-04\n1,(20),,South,2026-03-25\n',
        CLEAN.replace("\n", ",\n,,,\n\n"),
        CLEAN.replace("50\n", "50\n" + HEAD),
        CLEAN.replace("50\n", "50\n,Zürich Total,1234.50\n") + "Grand Total,,1214.50\n",
        CLEAN + ",TOTAL:,1214.5",
        CLEAN.replace("1234.50", "1234.4999999999998"),
        CLEAN.replace("1234.50", '"=""1234.50"""'),
    ],
)
def test_a_saved_file_gives_the_clean_report(report, content):
    outputs = report(content)
    assert outputs == report(CLEAN)
    assert (outputs["total"], outputs["by_region"], outputs["rows"]) == (1214.5, {"South": -20, "Zürich": 1234.5}, 2)


def test_western_text_is_read_and_the_report_says_so(report):
    outputs = report(CLEAN.replace("1234.50", "€1234.50").encode("cp1252"))
    assert outputs["by_region"] == {"South": -20, "Zürich": 1234.5}
    assert "read as Western text (cp1252)" in outputs["markdown"]


@pytest.mark.parametrize(
    ("region", "encoding"),
    [
        ("Москва", "cp1251"),
        ("华东", "gbk"),
        ("東京", "shift_jis"),
        ("Łódź", "cp1250"),
        ("Zürich", "mac_roman"),
        ("North", "utf-16-le"),
    ],
)
def test_another_code_page_must_be_named(report, region, encoding):
    content = f"{HEAD}2026-03-04,{region},1\n".encode(encoding)
    assert report(content)["code"] == "BAD_ENCODING"
    assert report(content, encoding=encoding)["by_region"] == {region: 1}


@pytest.mark.parametrize(
    "cell",
    [
        "1,234.50",
        "1.234,50",
        "1 234,5",
        "1\u202f234,50\xa0€",
        "CHF 1\u2019234.50",
        "$1,234.50",
        "+1234.5 usd",
        "Rs.1,234.50",
        "'1234.5",
        "\uff11234\uff0e5",
    ],
)
def test_an_amount_is_read(report, cell):
    assert report(amounts(cell))["total"] == 1234.5


@pytest.mark.parametrize("cell", ["(12.50)", "($12.50)", "$ (12.50)", "-$12.50", "$-12.50", "12,50-", "\u221212.50"])
def test_a_negative_amount_is_read(report, cell):
    assert report(amounts(cell))["total"] == -12.5


@pytest.mark.parametrize(
    "cell",
    "NaN|inf|1.2E+11|12%|5k|12 50|1,23,4|1.2.3|12€50|(-5)|--5|5¹|1_000|#REF!|100 CR|-|$|1万2|万|1,2万".split("|"),
)
def test_what_is_no_amount_is_rejected(report, cell):
    outputs = report(amounts("1.50", cell))
    assert (outputs["total"], [row["line"] for row in outputs["rejected"]]) == (1.5, [3])


@pytest.mark.parametrize(
    "cell",
    "2026/3/25|20260325|25.03.2026|25.03.26|3/25/26|25-Mar-26|Wed, March 25th, 2026|2026年3月25日|2026-03-25T23:30:00-08:00|3/25/2026 1:05 PM".split(
        "|"
    ),
)
def test_a_date_is_read(report, cell):
    assert "2026-03-25 to 2026-03-25" in report(dates(cell))["markdown"]


def test_a_later_row_settles_an_earlier_one(report):
    assert "2026-04-03 to 2026-04-25" in report(dates("03/04/2026", "25/04/2026"))["markdown"]
    assert "2026-03-04 to 2026-04-25" in report(dates("03/04/2026", "04/25/2026"))["markdown"]
    assert report(amounts("1,234", "0.50"))["total"] == 1234.5
    assert report(amounts("1.234", "0,50"))["total"] == 1234.5
    assert report(amounts("1,234", "12,34,567"))["total"] == 1235801


@pytest.mark.parametrize(
    ("content", "message", "inputs", "shown"),
    [
        (
            dates("03/04/2026", "2026-04-25"),
            "line 2: '03/04/2026' could be 2026-04-03 (dmy) or 2026-03-04 (mdy), and no other row shows which. Give -i date_order=dmy or -i date_order=mdy.",
            {"date_order": "mdy"},
            "2026-03-04 to 2026-04-25",
        ),
        (
            dates("03/04/2026", "25/04/2026", "04/26/2026"),
            "line 2: '03/04/2026' could be 2026-04-03 (dmy) or 2026-03-04 (mdy), and the rows disagree: '04/26/2026' on line 4 is not dmy, and '25/04/2026' on line 3 is not mdy. Give -i date_order=dmy or -i date_order=mdy.",
            {"date_order": "dmy"},
            "2026-04-03 to 2026-04-25. It leaves out **1 rejected row**",
        ),
        (
            amounts("1,234", "7"),
            "line 2: '1,234' could be 1234.0 (point) or 1.234 (comma), and no other row shows which. Give -i decimal=point or -i decimal=comma.",
            {"decimal": "point"},
            "**1,241.00**",
        ),
        (
            amounts("$5", "€7", "8 EUR", "9"),
            "line 3: the amount is in '€', but that on line 2 is in '$'. Two currencies cannot be added up: give the one to report, like -i 'currency=$'.",
            {"currency": "EUR"},
            "**15.00 EUR** from 2 sales",
        ),
        (
            "date,region,amount,Currency\n2026-03-04,North,$5,CAD\n2026-03-04,North,$7,USD\n",
            "line 3: the amount is in 'USD', but that on line 2 is in 'CAD'. Two currencies cannot be added up: give the one to report, like -i 'currency=CAD'.",
            {"currency": "cad"},
            "**5.00 cad**",
        ),
        (
            "Order Date,Sales Region,Net sales,Gross amount\n2026-03-04,North,5,1\n",
            """line 1: the amount could be 'Net sales' or 'Gross amount'. Rename the others, or give `columns`, like -i 'columns={"amount": "Net sales"}'.""",
            {"columns": {"amount": "net sales"}},
            'The amount is from the column "Net sales".',
        ),
    ],
)
def test_what_is_ambiguous_fails_until_an_input_settles_it(report, content, message, inputs, shown):
    error = report(content)
    assert (error["code"], error["message"], [error["data"]["input"]]) == (
        "AMBIGUOUS",
        f"sales.csv, {message}",
        [*inputs],
    )
    assert shown in report(content, **inputs)["markdown"]


def test_all_doubts_about_values_come_in_one_message(report):
    error = report(table("03/04/2026;North;$1,234", "04/04/2026;North;€7"))
    assert error["data"]["inputs"] == ["currency", "date_order", "decimal"]
    assert [f"{name}=" in error["message"] for name in error["data"]["inputs"]] == [True] * 3


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        (["¥1,200.50", "300元"], 1500.5),
        (["\uffe5100", "RMB 20", "3 人民币"], 123),
        (["¥100", "20円"], 120),
        (["$1", "2美元"], 3),
        (["1.2万"], 12_000),
        (["1.234万元", "¥-0.5万"], 7_340),
        (["3亿", "2千万", "1,000萬", "5千"], 330_005_000),
    ],
)
def test_chinese_amounts_are_read(report, cells, total):
    outputs = report(amounts(*cells))
    assert outputs["total"] == total
    assert outputs["rejected"] == []


def test_the_yen_sign_does_not_make_yuan_of_yen(report):
    assert report(amounts("¥1", "2元", "3円"))["code"] == "AMBIGUOUS"
    assert report(amounts("¥1", "2円", "4 CNY"), currency="CNY")["total"] == 4
    assert report(amounts("¥1", "$2"), currency="CNY")["total"] == 1


def test_the_unit_of_a_header_is_that_of_the_total(report):
    outputs = report("日期,地区,销售额(万元)\n2026-03-04,华东,1.5\n2026-03-04,华东,2万\n")
    assert "**1.50 万元**" in outputs["markdown"]
    assert [row["line"] for row in outputs["rejected"]] == [3]


def test_a_bad_byte_in_a_column_that_is_not_needed_does_no_harm(report):
    assert report(b"date,region,amount,street\n2026-03-04,Z\xfcrich,1,Mart\xa1n \x81\n")["by_region"] == {"Zürich": 1}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_accent_far_down_a_file_is_read(report, encoding):
    content = HEAD + f"2026-03-04,{'N' * 1000},1\n" * 300 + "2026-03-04,Größe,2"
    assert report(content.encode(encoding))["by_region"]["Größe"] == 2


def test_a_chinese_header_in_a_code_page_names_the_encoding_as_the_cause(report):
    assert report("日期,地区,金额\n2026-03-04,East,1\n".encode("gbk"))["code"] == "BAD_ENCODING"


def test_a_rejected_row_has_its_line_reason_and_text(report):
    rows = {
        '2026-03-04,"North\nEast",': "it has no amount",
        "2026-02-30,North,1": "the date '2026-02-30' is not a day like 2026-12-25",
        "2026-03-04,,1": "it has no region",
        ",,7": "it has no date",
        "2026-03-04,Total,1": "it looks like a total, not a sale",
        "2026-03-04,North,1,234.50": "it has more cells than the header; a cell with ',' needs quotes",
    }
    outputs = report(CLEAN + "\n" + "\n".join(rows))
    assert [tuple(row.values()) for row in outputs["rejected"]] == list(
        zip([5, 7, 8, 9, 10, 11], rows.values(), rows, strict=True)
    )
    assert (outputs["total"], outputs["accepted"], outputs["rows"]) == (1214.5, 2, 8)


@pytest.mark.parametrize("head", ["date,region,amount,note", "date,region,amount,,"])
def test_an_unquoted_thousand_is_not_cut_short(report, head):
    outputs = report(f"{head}\n2026-03-04,North,5,\n2026-03-04,North,1,234.50,\n")
    assert (outputs["total"], len(outputs["rejected"])) == (5, 1)


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        ("", "NO_HEADER", "It is empty"),
        ("2026-03-04,North,5\n", "NO_HEADER", "It starts with '2026-03-04,North,5'"),
        (CLEAN.replace("South", "So\0uth"), "BAD_ENCODING", "line 3 has a NUL byte"),
        (b"PK\x03\x04", "BAD_CSV", "Save the sheet as CSV"),
        (CLEAN.replace("Zürich", '"Zürich'), "BAD_CSV", "line 2: a quoted cell does not end"),
        (dates("46100"), "NO_SALES", "line 2: the date '46100'"),
        (amounts("10000000000000"), "TOO_LARGE", "loses cents"),
    ],
)
def test_a_file_that_cannot_be_reported_on_fails(report, content, code, words):
    error = report(content)
    assert (error["code"], words in error["message"]) == (code, True)
