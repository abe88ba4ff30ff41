"""Logs as people have them."""

import gzip
import os
import re
import sys

import pytest

from kit import CHECKOUT

SAMPLE = (CHECKOUT / "skill_packs/logs/samples/app.log").read_text(encoding="utf-8")
DATA = SAMPLE.encode()
ERROR = "2026-12-25 10:00:00 [ERROR] db: down\n"
SAVED = {
    "byte-order mark": "\ufeff" + SAMPLE,
    "joined files": SAMPLE.replace("\n2026", "\n\ufeff2026"),
    "CRLF": SAMPLE.replace("\n", "\r\n"),
    "CR": SAMPLE.replace("\n", "\r"),
    "no final newline": SAMPLE.rstrip(),
    "blank lines": SAMPLE + "\n \t\n\x1b[0m\n",
    "no-break spaces": SAMPLE.replace("] ", "]\xa0").replace("-25 ", "-25\xa0"),
    "trailing spaces": SAMPLE.replace("\n", "  \n"),
    "lower-case levels": re.sub(r"\[\w+\]", lambda level: level[0].lower(), SAMPLE),
    "colours": re.sub(r"\[(\w+)\] ([\w.]+)", "[\x1b[1;31m\\1\x1b[0m] \x1b[36m\\2\x1b[m", SAMPLE),
    "invalid byte": DATA.replace(b"No free", b"No fr\xe9e"),
    "truncated while open": b"\0" * 5000 + DATA,
    "separators inside a line": SAMPLE.replace("No free", "No\u2028\x0c\x85free"),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_way_a_log_was_saved_changes_nothing(report, way):
    assert report(SAVED[way]) == report(SAMPLE)


def test_a_folder_is_all_its_logs_each_once(skill, project):
    for name in ("app.log", "app.log.1", "app.log.2026-12-24", "älter/my app.log", "error_log", ".hidden.log"):
        project.write(f"my lögs/{name}", ERROR)
    project.write("my lögs/app.log.2.gz", gzip.compress(ERROR.encode()) * 2)
    project.write("my lögs/api.jsonl", '{"level": "error", "logger": "api"}')
    project.write("my lögs/empty.log", "")
    project.write("my lögs/app.pid", "42")
    os.symlink("app.log", "my lögs/current.log")
    outputs = skill("report", path="my lögs")
    assert (outputs["lines"], outputs["by_module"]) == (8, {"db": 7, "api": 1})
    assert outputs["markdown"].endswith("- Not read, as they are not log files by name: my lögs/app.pid.\n")


def test_a_file_that_cannot_be_read_does_not_fail_the_others(skill, project):
    project.write("logs/a.log.gz", gzip.compress(DATA)[:-40])
    project.write("logs/b.log", ERROR)
    outputs = skill("report", version="1.1.0", path="logs")
    assert outputs["by_module"] == {"db": 1}
    assert [cause.partition(":")[0] for cause in outputs["unread"]] == ["logs/a.log.gz is cut short"]
    assert "- Left out: logs/a.log.gz is cut short" in outputs["markdown"]
    assert skill("report", version="1.1.0", path="logs/a.log.gz", fails=True)["code"] == "BAD_GZIP"
    assert skill("report", path="logs", fails=True)["code"] == "BAD_GZIP"


def test_levels_in_another_encoding_name_that_cause(report):
    error = report("2026-12-25 10:00:00 [错误] db: down".encode("gbk"), fails=True)
    assert "These lines are not UTF-8" in error["message"]


def test_modules_in_another_encoding_are_noted(report):
    outputs = report("2026-12-25 10:00:00 [ERROR] 数据库: down".encode("gbk"))
    assert "their names are not UTF-8 in app.log" in outputs["markdown"]


def test_an_empty_log_says_so(report):
    markdown = "# Log report\n\nThe log is empty.\n"
    assert report("") == {"markdown": markdown, "lines": 0, "parsed": 0, "errors": 0, "by_module": {}}


@pytest.mark.parametrize(
    ("name", "content", "code", "cause"),
    [
        ("app.log.gz", gzip.compress(DATA)[:-40], "BAD_GZIP", "app.log.gz is cut short"),
        ("app.log.gz", DATA, "BAD_GZIP", "app.log.gz is not valid gzip data"),
        ("app.log.gz", gzip.compress(DATA)[:10] + b"\xff" * 50, "BAD_GZIP", "app.log.gz is not valid gzip data"),
        ("app.log", gzip.compress(DATA), "NOT_TEXT", "The name of a gzip file must end in .gz"),
        ("app.log", SAMPLE.encode("utf-16"), "NOT_TEXT", "app.log is not UTF-8 text: it looks like UTF-16"),
        ("app.json", '[{"level": "error"}]', "UNPARSED", "A JSON log needs one whole, valid object on each line"),
    ],
    ids=["cut short", "not gzip", "corrupt", "gzip by another name", "UTF-16", "JSON array"],
)
def test_a_file_that_cannot_be_read_names_the_cause(report, name, content, code, cause):
    error = report(content, name, fails=True)
    assert error["code"] == code
    assert cause in error["message"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("nowhere.log", 'there is no file or folder "nowhere.log"'),
        ("", 'there is no file or folder ""'),
        ("docs", "docs holds no file named like a log"),
        ("pipe", "pipe is a pipe or a device"),
    ],
)
def test_a_path_without_a_log_names_the_cause(skill, project, path, cause):
    project.write("docs/README.md", "Logs go here.")
    os.mkfifo("pipe")
    assert skill("report", path=path, fails=True)["message"].startswith(cause)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse to make such a name")
def test_a_name_that_is_not_utf8_names_the_file(skill, project):
    project.write(os.fsdecode(b"logs/caf\xe9.log"), ERROR)
    assert (
        skill("report", path="logs", fails=True)["message"] == r"the name of logs/caf\xe9.log is not UTF-8. Rename it."
    )


def test_below_95_percent_it_fails_with_a_line_from_the_worst_file(skill, project):
    project.write("logs/a.log", ERROR * 55 + "odd\n")
    project.write("logs/b.log", ERROR + "\nwhat is this\nand this\n")
    error = skill("report", path="logs", fails=True)
    assert error["code"] == "UNPARSED"
    assert error["message"].splitlines() == [
        "only 56 of 59 lines were parsed (94.9%), and a report needs 95%. Not understood:",
        "  logs/b.log, line 3: what is this",
        "  logs/b.log, line 4: and this",
        "  logs/a.log, line 56: odd",
        r"  Give a `pattern` that matches from the start of these lines, like -i "
        r"'pattern=(?P<time>\S+ \S+) (?P<level>\w+) (?P<module>\S+)', or a `path` that leaves out what is no log.",
    ]


def test_verify_allows_a_log_to_grow_but_not_to_be_replaced(skill, project):
    project.write("app.log", ERROR * 3)
    files = skill("find", path="app.log")["files"]
    counts = skill("count", file=files[0])["counts"]
    project.write("app.log", ERROR * 5)
    assert skill("verify", files=files, counts=counts) == {"lines": 3}
    project.write("app.log", ERROR)
    error = skill("verify", files=files, counts=counts, fails=True)
    assert error["message"].startswith("the report covers 3 lines, but a separate count finds 1.")
