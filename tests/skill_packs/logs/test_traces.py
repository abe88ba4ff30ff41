"""A stack trace belongs to the record above it, and nothing else does."""

import subprocess
import sys

import pytest

RECORD = "2026-12-25 10:00:00,123 ERROR [main] shop.Db: failed\n"
PROGRAM = """
import logging, sys
logging.basicConfig(filename="real.log", format=sys.argv[1], level=logging.INFO)
log = logging.getLogger("shop.db")

def chained():
    try:
        try:
            {}["key"]
        except KeyError as error:
            raise ValueError("two problems\\nname\\n  is missing\\n\\nERROR: no such table") from error
    except ValueError:
        raise KeyboardInterrupt

def group():
    try:
        chained()
    except BaseException as error:
        inner = ExceptionGroup("inner", [OSError("a\\nb")])
        raise BaseExceptionGroup("several\\nat once", [error, inner]) from None

def noted():
    error = RuntimeError("bad")
    error.add_note("while reading row 3")
    raise error

def caused_by_one_never_raised():
    raise RuntimeError("late") from OSError("first\\nsecond")

def syntax():
    compile("1 +* 2", "rule.py", "exec")

def deep():
    deep()

for function in (chained, group, noted, caused_by_one_never_raised, syntax, deep):
    try:
        function()
    except BaseException:
        log.exception("it failed")
    log.info("going on")
log.exception("nothing was raised")
log.warning("here", stack_info=True)
"""
JAVA = """\
shop.Main$Refused: two problems
name is missing
\tat shop.Main.save(Main.java:12) ~[shop.jar:1.0]
\tat java.base/java.lang.Thread.run(Thread.java:840)
\tSuppressed: java.io.IOException: close
failed too
\t\tat shop.Main.close(Main.java:7)
\t\t... 1 more
Caused by: java.sql.SQLException: ERROR: no such table
  Position: 15
ERROR:orders:missing
\tat jdk.internal.reflect.NativeMethodAccessorImpl.invoke0(Native Method)
\t... 5 more
Caused by: [CIRCULAR REFERENCE: shop.Main$Refused: two problems]
\t... 12 common frames omitted
"""


@pytest.mark.parametrize("layout", ["%(levelname)s:%(name)s:%(message)s", "%(asctime)s %(levelname)s %(name)s: x"])
def test_the_tracebacks_that_python_writes_are_parsed(skill, project, layout):
    subprocess.run([sys.executable, "-c", PROGRAM, layout], check=True)
    lines = sum(bool(line.strip()) for line in project.read("real.log").split("\n"))
    outputs = skill("report", path="real.log")
    assert lines > 80
    assert (outputs["lines"], outputs["parsed"], outputs["by_module"]) == (lines, lines, {"shop.db": 7})


@pytest.mark.parametrize("trace", [JAVA, JAVA.replace("\t", "    "), "java.lang.NullPointerException\n"])
def test_a_java_trace_is_parsed_and_a_stray_line_after_it_is_not(report, trace):
    outputs, lines = report(RECORD * 20 + trace + "stray\n"), 21 + trace.count("\n")
    assert (outputs["lines"], outputs["parsed"], outputs["errors"]) == (lines, lines - 1, 20)
    assert outputs["markdown"].endswith(f"|---|--:|---|\n| app.log | {lines} | stray |\n")


@pytest.mark.parametrize(
    ("text", "unparsed"),
    [
        ("Note: no frames follow\nmore\n", 2),
        ("    only indented\n", 1),
        ("stray\n" + JAVA, 1),
        ('stray\nTraceback (most recent call last):\n  File "a.py", line 1, in f\nOSError: x\n', 1),
        ('Traceback (most recent call last):\n  File "a.py", line 1, in f\nKeyboardInterrupt\nstray\n', 1),
        ('Traceback (most recent call last):\n  File "a.py", line 1, in f\nOSError: x\n2026-12-25 10:00:00 odd\n', 1),
        ('Traceback (most recent call last):\n  File "a.py", line 1, in f\nOSError: x\n' + "more\n" * 52, 3),
        ('Stack (most recent call last):\n  File "a.py", line 1, in f\nstray\n', 1),
    ],
)
def test_what_is_no_part_of_a_trace_is_unparsed(report, text, unparsed):
    outputs = report(RECORD * 40 + text + RECORD)
    assert outputs["lines"] - outputs["parsed"] == unparsed


def test_a_trace_with_no_record_above_it_is_unparsed(report):
    assert report("\tat shop.Main.save(Main.java:12)\n" + RECORD * 19)["parsed"] == 19


def test_traces_and_line_numbers_hold_throughout_a_long_file(report):
    outputs = report((RECORD + JAVA) * 1000 + "\nstray\n")
    assert (outputs["lines"], outputs["parsed"], outputs["errors"]) == (16_001, 16_000, 1000)
    assert "| app.log | 16,002 | stray |" in outputs["markdown"]
