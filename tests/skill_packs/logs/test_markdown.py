"""What the report shows."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from markdown_it import MarkdownIt


def errors_at(*stamps):
    return "".join(f"{stamp} [ERROR] db: down\n" for stamp in stamps)


def periods(outputs):
    rows = re.findall(r"\| (.+) \| ([\d,]+) \| █", outputs["markdown"])
    return {period: int(errors.replace(",", "")) for period, errors in rows}


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-12-25 22:05:09,123",
        "2026-12-25T22:05:09.123456789Z",
        "2026-12-26T03:35:09+05:30",
        "2026-12-25 18:35:09 -0330",
        "2026-12-25 22:05:09 UTC",
        "2026-12-25 22:05",
        "2026/12/25 22:05:09",
        "20261225T220509Z",
        "25.12.2026 22:05:09",
        "25/12/2026 22:05:09",
        "12/25/2026 10:05:09 PM",
        "[25/Dec/2026:23:05:09 +0100]",
        "25-Dec-26 22:05:09.123",
        "25 December 2026 22:05:09",
        "Dec 25, 2026 10:05:09 PM",
        "Fri Dec 25 22:05:09 2026",
        "Fri, 25 Dec 2026 22:05:09 GMT",
        "1798236309.5",
    ],
)
def test_every_spelling_of_a_time_is_the_same_minute(report, stamp):
    assert periods(report(errors_at(stamp))) == {"2026-12-25 22:05": 1}


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        (["01/02/2026 10:00:00", "13/02/2026 10:00:00"], {"2026-02-01 10:00": 1, "2026-02-13 10:00": 1}),
        (["01/02/2026 10:00:00", "01/13/2026 10:00:00"], {"2026-01-02 10:00": 1, "2026-01-13 10:00": 1}),
        (["Dec  5 10:00:00"], {"????-12-05 10:00": 1}),
        (["10:00:00.123"], {"10:00": 1}),
        (["2026-12-25"], {"2026-12-25": 1}),
    ],
)
def test_a_time_says_no_more_than_the_log_does(report, stamps, expected):
    assert periods(report(errors_at(*stamps))) == expected


def test_the_order_of_day_and_month_is_not_guessed(report):
    outputs = report(errors_at("01/02/2026 10:00:00"))
    assert periods(outputs) == {"01/02/2026 10:00": 1}
    assert "it does not show which number is the month" in outputs["markdown"]


def test_errors_without_a_time_are_still_counted(report):
    outputs = report(errors_at("2026-13-45 10:00:00") + "ERROR:db:down\n")
    assert outputs["markdown"].endswith("## Errors over time\n\n2 errors had no time that could be read.\n")


def test_a_longer_log_has_longer_periods(skill, project):
    start = datetime(2026, 12, 25, 10)
    project.write("logs/a.log", errors_at(*(start + timedelta(minutes=number) for number in range(90))))
    project.write("logs/b.log", errors_at(start))
    assert periods(skill("report", path="logs")) == {"2026-12-25 10:00": 61, "2026-12-25 11:00": 30}


@pytest.mark.parametrize("offset", ["+00:00", "-08:00", "+05:30"])
def test_each_error_of_a_long_log_falls_on_its_own_day(report, offset):
    start, zone = datetime(2026, 1, 1, tzinfo=UTC), datetime.strptime(offset, "%z").tzinfo
    stamps = ((start + timedelta(minutes=number)).astimezone(zone) for number in range(20 * 1440))
    assert periods(report(errors_at(*stamps))) == {f"2026-01-{day:02}": 1440 for day in range(1, 21)}


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> &amp;",
        "a | b \\| c \\",
        "![x](http://example.com/x.png) www.example.com",
        "**bold** _it_ `code` ~~gone~~ __init__ snake_case $x$ # no",
    ],
)
def test_log_text_stays_text(report, text):
    markdown = report((json.dumps({"level": "error", "logger": text}) + "\n") * 19 + text)["markdown"]
    cells = [token.children for token in MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)]
    shown = [[(child.type, child.content) for child in children] for children in cells if children]
    assert shown.count([("text", text)]) == 2


def test_control_characters_are_spelt_out(report):
    markdown = report(json.dumps({"level": "error", "logger": "a\n# b\x1b]0;\u202e"}))["markdown"]
    assert r"| a\\n\# b\\x1b\]0;\\u202e | 1 |" in markdown


def test_endless_modules_keep_the_total_and_a_short_report(report):
    outputs = report("".join(f"ERROR:job{number}:failed\n" for number in range(10_050)))
    assert (len(outputs["by_module"]), outputs["by_module"]["(other)"], outputs["errors"]) == (10_001, 50, 10_050)
    assert "And 9,971 errors in 9,971 more modules." in outputs["markdown"]
