"""Which columns are taken for the date, the region and the amount."""

import pytest


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Ship Date,Order Date,Region,Sales", "2026-05-05,2026-03-04,North,5"),
        ("Region,Country,Sales Channel,Order Date,Total Revenue,Total Cost,Total Profit", "North,Norway,Online,2026-03-04,5,3,2"),
        ("ORDERNUMBER,SALES,ORDERDATE,COUNTRY,TERRITORY", "10107,5,2026-03-04,Norway,North"),
        ("Country,Product,Gross Sales, Sales,Date", "North,Kettle,6,5,2026-03-04"),
        ("sale_date,Day of week,sales_region,sales_rep,Sales ID,Net sales,Tax amount", "2026-03-04,Wednesday,North,A,77,5,1"),
        ("发货日期,下单日期,省份,销售渠道,优惠金额,销售金额", "2026-05-05,2026-03-04,North,线上,1,5"),
        ("訂單時間,地區,產品,數量,金額", "2026-03-04 10:00,North,水壺,2,5"),
        ("Когда,Где,Сколько", "2026-03-04,North,5"),
        ("When,Product,Shop,Quantity,Takings", "2026-03-04,Kettle,North,2,5"),
    ],
)  # fmt: skip
def test_columns_are_chosen_by_their_headers_and_their_values(report, header, row):
    outputs = report(f"{header}\n{row}\n")
    assert outputs["by_region"] == {"North": 5}
    assert "2026-03-04 to 2026-03-04" in outputs["markdown"]


def test_a_column_that_is_chosen_by_its_values_is_named(report):
    assert 'The amount is from the column "Takings".' in report("date,region,Takings\n2026-03-04,North,5\n")["markdown"]


def test_all_doubts_about_columns_come_in_one_message(report):
    content = (
        "Booking date,Invoice date,State,City,Sales Channel,Net sales,Revenue\n2026-03-04,2026-03-05,A,B,Online,1,2\n"
    )
    assert report(content)["message"] == (
        "sales.csv, line 1: the date could be 'Booking date' or 'Invoice date'; the region could be 'State' or 'City'; "
        "the amount could be 'Net sales' or 'Revenue'. Rename the others, or give `columns`, like "
        """-i 'columns={"date": "Booking date", "region": "State", "amount": "Net sales"}'."""
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("date,region,Sales Channel,Quantity\n2026-03-04,North,Online,2\n", "no column holds the amount"),
        ("date,Product,amount\n2026-03-04,Kettle,2\n", "no column holds the region"),
        ("Order,region,amount\n20260304,North,2\n", "no column holds the date"),
    ],
)
def test_a_column_that_means_something_else_is_not_taken(report, content, cause):
    error = report(content)
    assert error["code"] == "NO_HEADER"
    assert cause in error["message"]


def test_no_other_column_stands_in_for_one_whose_values_are_misspelt(report):
    error = report("Order Date,Ship Date,Region,Sales\n46100,2026-03-04,North,5\n")
    assert "line 2: the date '46100' is not a day" in error["message"]


def test_a_given_header_that_is_not_there_is_named(report):
    error = report("date,region,amount\n2026-03-04,North,2\n", columns={"amount": "Net"})
    assert "no column is called 'Net'" in error["message"]


def test_a_sale_is_never_taken_for_the_header(report):
    assert report("2026-03-04,Bay Area,5\n2026-03-05,North,6\n")["code"] == "NO_HEADER"
    assert report("soon,North,5\n2026-03-05,North,6\n")["code"] == "NO_HEADER"
