"""The figures, the check on them, and the Markdown."""

import html
import shutil
import tracemalloc
from datetime import datetime, timedelta

import pytest
from markdown_it import MarkdownIt

import test_docs
from kit import CHECKOUT

PACK = CHECKOUT / "skill_packs/sales"
HEAD = "date,region,amount\n"
SAMPLE = (PACK / "samples/sales.csv").read_text()


def test_it_installs_and_runs_from_its_readme_in_english_and_chinese(project, env, request):
    shutil.copytree(PACK, project.root / "skill_packs/sales")
    test_docs.test_examples(PACK / "README.md", project, env, request)
    shutil.rmtree(project.root / "skill_packs")  # As a working pack, it outranks the installed one.
    project.write("sales.csv", SAMPLE)
    assert project("run", "sales/report@1.0.0", "-i", "path=sales.csv", "--json").json["outputs"]["total"] == 11416.95


def test_its_source_has_no_fault_and_its_examples_pass(project):
    assert project.check(PACK) == []
    shutil.copytree(PACK, project.root / "skill_packs/sales")
    assert project("test").code == 0


def test_cents_are_not_lost_beside_a_large_amount(report):
    outputs = report(HEAD + "2026-03-04,North,9000000000000.00\n" + "2026-03-04,north ,0.01\n" * 999)
    assert (outputs["total"], outputs["by_region"]) == (9000000000009.99, {"North": 9000000000009.99})


def test_spellings_of_a_region_are_one(report):
    rows = "".join(f"2026-03-04,{name},1\n" for name in ["New York", "NEW  YORK", "new york.", "\uff2eew\xa0York"])
    assert report(HEAD + rows)["by_region"] == {"New York": 4}


def test_fractions_of_a_cent_are_added_before_rounding(report):
    outputs = report(HEAD + "2026-03-04,North,0.0025\n" * 402)
    assert outputs["total"] == 1.01
    assert "Fractions of a cent, in 402 rows" in outputs["markdown"]


def test_a_header_alone_is_an_empty_report(report):
    outputs = report(HEAD)
    assert (outputs["total"], outputs["by_region"], outputs["markdown"]) == (
        0,
        {},
        "# Weekly sales\n\nThere are no sales.\n",
    )


def test_a_total_that_differs_is_noted(report):
    assert "own total, on line 15, differs: it is 11,000.00." in report(SAMPLE + "Total,,11000\n")["markdown"]


def test_weeks_start_on_monday_and_show_gaps_and_losses(report):
    markdown = report(HEAD + "2026-12-28,A,60\n2027-01-03,B,40\n2027-01-04,A,-50\n2027-01-25,A,0\n")["markdown"]
    assert (
        "| 2026-12-28              | 100.00 | ████████████████████ |\n"
        "| 2027-01-04              | -50.00 | ░░░░░░░░░░           |\n"
        "| (2 weeks without sales) |        |                      |\n"
        "| 2027-01-25              |   0.00 |                      |\n"
    ) in markdown


@pytest.mark.parametrize(
    "region", ["A|B", "<script>x</script>", "[a](b)", "**a** _b_ `c` ~~d~~", "&amp;", "a\\|b\\", "{0}"]
)
def test_a_region_stays_text(report, region):
    markdown = report(f"{HEAD}2026-03-04,{region},1\nnever,{region},1\n")["markdown"]
    page = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    assert f"<td>{html.escape(region)}</td>" in page
    assert f"<td>never,{html.escape(region)},1</td>" in page


def test_a_region_sends_the_terminal_no_command(report):
    assert "\x1b" not in report(f"{HEAD}2026-03-04,\x1b[2J,1\n")["markdown"]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"rows": 3}, "the report covers 3 rows, but sales.csv has 2"),
        ({"total": 3.01}, "the report's total is 3.01, but sales.csv adds up to 3.00"),
        ({"by_region": {"A": 2, "B": 1}}, "the report's regions differ from those in sales.csv"),
    ],
)
def test_the_second_pass_finds_a_wrong_figure(report, wrong, cause):
    figures = {"rows": 2, "rejected": [], "total": 3, "by_region": {"A": 1, "B": 2}, **wrong}
    verdict = report(HEAD + "2026-03-04,A,1\n2026-03-04,B,2\n", "verify", **figures)
    assert (verdict["ok"], verdict["message"].partition(". If")[0]) == (False, cause)


def test_its_committed_contracts_are_those_of_its_functions(project):
    shutil.copytree(PACK, project.root / "skill_packs/sales")
    assert project.faults() == []
    shapes = "skill_packs/sales/src/skillpin_sales/shapes.py"
    project.write(shapes, project.read(shapes).replace("reason: str", "why: str"))
    assert [code for code, _ in project.faults()] == ["stale-contract"] * 2


def test_a_report_that_misreads_amounts_fails_its_contract(project):
    shutil.copytree(PACK, project.root / "skill_packs/sales")
    code = "skill_packs/sales/src/skillpin_sales/amounts.py"
    project.write(code, project.read(code).replace('else "-"', 'else ""'))
    error = project.run("sales/report@1.0.0", path=str(PACK / "samples/sales.csv")).error
    assert (error["code"], "adds up to 11,416.95" in error["message"]) == ("check-failed", True)


def test_memory_does_not_grow_with_the_good_rows(report):
    def peak(rows):
        start = datetime(2026, 1, 1)
        content = (HEAD + "".join(f"{start + timedelta(minutes=n)},R{n % 7},{n}.25\n" for n in range(rows))).encode()
        tracemalloc.start()
        try:
            assert report(content)["accepted"] == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(7_000) - peak(3_000) < 100_000
