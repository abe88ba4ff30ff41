"""Which lines are records, and which of their words are the level and the module."""

import io
import json
import logging

import pytest

RECORDS = [
    ("shop.db", logging.ERROR, "no free connection"),
    ("shop.db", logging.CRITICAL, "INFO: the pool is gone"),
    ("api", logging.ERROR, "Timeout: after 5 s"),
    ("api", logging.INFO, "ERROR rate is low"),
    ("api", logging.INFO, "[ERROR] db: quoted"),
    ("shop.mail", logging.WARNING, "ERROR - db - quoted"),
    ("shop.mail", logging.DEBUG, "ERROR | db | quoted"),
    ("shop.mail", logging.INFO, "saw 2026-12-25 10:00:00 [ERROR] db: quoted"),
    ("error", logging.INFO, "a logger may have this name"),
    ("shop.db", 25, "a level with no name"),
]
NAMED = [
    logging.BASIC_FORMAT,
    "%(asctime)s [%(levelname)s] %(name)s: %(message)s",
    "%(asctime)s - %(name)s - %(levelname)s - %(message)s",
    "%(asctime)s - %(levelname)s - %(name)s - %(message)s",
    "%(asctime)s - %(name)s - %(threadName)s - %(levelname)s - %(message)s",
    "%(asctime)s %(levelname)s %(name)s: %(message)s",
    "%(asctime)s %(name)-12s %(levelname)-8s %(message)s",
    "%(asctime)s %(levelname)-8s %(name)-15s %(message)s",
    "%(asctime)s %(name)s %(levelname)s %(message)s",
    "%(asctime)s %(name)s %(levelname)s: %(message)s",
    "%(asctime)s %(name)s [%(levelname)s] %(message)s",
    "%(asctime)s:%(levelname)s:%(name)s:%(message)s",
    "%(asctime)s:%(name)s:%(levelname)s:%(message)s",
    "%(asctime)s | %(levelname)-8s | %(name)s | %(message)s",
    "%(asctime)s | %(name)s | %(levelname)s | %(message)s",
    "%(asctime)s|%(levelname)s|%(name)s|%(message)s",
    "%(asctime)s | %(levelname)-8s | %(name)s:%(funcName)s:%(lineno)d - %(message)s",
    "%(asctime)s\t%(levelname)s\t%(name)s\t%(message)s",
    "[%(asctime)s] %(levelname)s in %(name)s: %(message)s",
    "[%(asctime)s] [%(levelname)8s] [%(name)s] %(message)s",
    "[%(asctime)s] [%(name)s] [%(levelname)s] %(message)s",
    "%(asctime)s [%(name)s] %(levelname)s: %(message)s",
    "[%(asctime)s] %(levelname)s [%(name)s:%(lineno)d] %(message)s",
    "%(asctime)s %(levelname)s (%(threadName)s) [%(name)s] %(message)s",
    "%(levelname)s %(asctime)s %(name)s: %(message)s",
    "%(created)f %(levelname)s %(name)s: %(message)s",
    "%(name)s - %(levelname)s - %(message)s",
    "%(name)-12s: %(levelname)-8s %(message)s",
    "%(levelname)-5s [%(name)s] %(message)s",
    "%(asctime)s %(levelname)-5s [pool-1 thread-2] %(name)s: %(message)s",
    "%(asctime)s [http-nio-8080-exec-1] %(levelname)-5s %(name)s - %(message)s",
    "%(asctime)s %(levelname)5s 4242 --- [shop] [           main] %(name)-40s : %(message)s",
]
NAMELESS = [
    "%(asctime)s %(levelname)s %(message)s",
    "%(asctime)s [%(levelname)s] %(message)s",
    "%(asctime)s - %(levelname)s - %(message)s",
    "%(asctime)s | %(levelname)s | %(message)s",
    "%(asctime)s %(levelname)s: %(message)s",
    "%(asctime)s:%(levelname)s:%(message)s",
    "[%(asctime)s] [%(process)d] [%(levelname)s] %(message)s",
    "[%(asctime)s: %(levelname)s/%(processName)s] %(message)s",
    "%(levelname)s:%(message)s",
    "%(levelname)s: %(message)s",
    "[%(levelname)s] %(message)s",
]


def written(layout, records=RECORDS):
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(logging.Formatter(layout))
    for name, level, message in records:
        handler.handle(logging.LogRecord(name, level, "app.py", 7, message, None, None, "main"))
    return handler.stream.getvalue()


def figures(outputs):
    return outputs["lines"], outputs["parsed"], outputs["errors"], outputs["by_module"]


@pytest.mark.parametrize("layout", NAMED)
def test_a_layout_with_a_logger(report, layout):
    assert figures(report(written(layout))) == (10, 10, 3, {"shop.db": 2, "api": 1})


@pytest.mark.parametrize("layout", NAMELESS)
def test_without_a_logger_no_word_of_the_message_is_the_module(report, layout):
    assert figures(report(written(layout))) == (10, 10, 3, {"(none)": 3})


@pytest.mark.parametrize(
    ("layout", "error", "other", "module", "minute"),
    [
        ("260102 030406 14 {} dfs.Node: down", "ERROR", "INFO", "dfs.Node", "2026-01-02 03:04"),
        ("2026-01-02 03:04:06,123 - {} [Worker:1:Handler@56] - down", "ERROR", "INFO ", "Handler", "2026-01-02 03:04"),
        ("2026-01-02 03:04:06,123 [myid:1] - {} [Peer[myid=1]/0:0:2181:Cnx$Listener@7] - a: b", "ERROR", "WARN ", "Cnx$Listener", "2026-01-02 03:04"),
        ("[Fri Jan 02 03:04:06.123456 2026] [core:{}] [pid 7] AH00037: down", "error", "trace1", "core", "2026-01-02 03:04"),
        ("[2026-01-02T03:04:06.123456+00:00] shop.{}: down [] []", "CRITICAL", "INFO", "shop", "2026-01-02 03:04"),
        ("{}0102 03:04:06.123456       7 db.go:56] down", "E", "W", "db.go", "????-01-02 03:04"),
        ("{}20260102 03:04:06.123456 7 db.cc:56] down", "F", "I", "db.cc", "2026-01-02 03:04"),
        ("01-02 03:04:06.123  1702  2395 {} Radio   : down", "E", "D", "Radio", "01/02 03:04"),
        ("01-02 03:04:06.123 {}/Radio( 1702): down", "E", "D", "Radio", "01/02 03:04"),
        ("2026-01-02 03:04:06 [{}] 数据库: 连接失败", "错误", "信息", "数据库", "2026-01-02 03:04"),
        ("2026-01-02 03:04:06 - 資料庫 - {} - 錯誤率很低", "錯誤", "警告", "資料庫", "2026-01-02 03:04"),
        ("2026年1月2日 03:04:06 【{}】【数据库】连接失败", "致命错误", "调试", "数据库", "2026-01-02 03:04"),
        ("2026-01-02 03:04:06 {}\uff1a连接失败", "错误", "信息", "(none)", "2026-01-02 03:04"),
        ("02-Jan-2026 03:04:06.123 {} [main] org.shop.Db.open 连接失败", "严重", "信息", "org.shop.Db.open", "2026-01-02 03:04"),
    ],
)  # fmt: skip
def test_a_layout_of_a_well_known_program_or_in_chinese(report, layout, error, other, module, minute):
    outputs = report("\n".join(layout.format(level) for level in (other, error, other)))
    assert figures(outputs) == (3, 3, 1, {module: 1})
    assert f"| {minute} | 1 |" in outputs["markdown"]


def test_only_some_records_may_have_a_module(report):
    log = "2026-12-25 10:00:00 [ERROR] db: down\n2026-12-25 10:00:01 [ERROR] Out of memory\n"
    assert report(log)["by_module"] == {"db": 1, "(none)": 1}


def test_layouts_may_be_mixed_in_one_file(report):
    log = """\
2026-12-25 10:00:00 [ERROR] a: one
2026-12-25 10:00:00,123 - b - ERROR - two
2026-12-25 10:00:00,123 ERROR [main] c: three
2026-12-25 10:00:00,123 [main] ERROR d - four
2026-12-25 10:00:00,123 e            ERROR    five
ERROR:f:six
{"level": "error", "logger": "g"}
"""
    assert figures(report(log)) == (7, 7, 7, dict.fromkeys("abcdefg", 1))


@pytest.mark.parametrize(
    "stray",
    [
        "2026-12-25 10:00:00 Connection ERROR happened",
        "2026-12-25 10:00:00 error while connecting",
        "2026-12-25 10:00:00 [AUDIT] ERROR count is 0",
        "2026-12-25 10:00:00 [worker] error while connecting",
        "ERROR while connecting",
        "2026-12-25 10:00:00 错误率很低",
        "ERROR 10.5 seconds lost",
        "it said 2026-12-25 10:00:00 [ERROR] db: down",
        '{"message": "ERROR"}',
    ],
)
def test_a_level_word_in_a_line_without_a_level_makes_no_record(report, stray):
    assert figures(report("2026-12-25 10:00:00 [INFO] db: up\n" * 19 + stray)) == (20, 19, 0, {})


@pytest.mark.parametrize(
    ("record", "by_module"),
    [
        ({"timestamp": "2026-12-25T10:00:00Z", "level": "error", "logger": "db"}, {"db": 1}),
        ({"asctime": "2026-12-25 10:00:00,123", "levelname": "CRITICAL", "name": "db", "module": "pool"}, {"db": 1}),
        ({"@timestamp": "2026-12-25T11:00:00+01:00", "log.level": "ERROR", "log.logger": "db"}, {"db": 1}),
        ({"@timestamp": "2026-12-25T10:00:00Z", "log": {"level": "ERROR", "logger": "db"}}, {"db": 1}),
        ({"instant": {"epochSecond": 1798192800}, "level": "FATAL", "loggerName": "db"}, {"db": 1}),
        ({"record": {"time": {"timestamp": 1798192800.5}, "level": {"name": "ERROR"}, "name": "db"}}, {"db": 1}),
        ({"Time": "1798192800", "Severity": "Error", "Component": "db"}, {"db": 1}),
        ({"ts": 1798192801.25, "level": "error"}, {"(none)": 1}),
        ({"ts": 1798192801000000000, "level": "error", "module": 7}, {"7": 1}),
        ({"created": 1798192800, "levelno": 40, "name": "db"}, {"db": 1}),
        ({"time": 1798192800, "level": 40, "name": "db", "message": "Python's scale"}, {"db": 1}),
        ({"time": 1798192800000, "level": 50, "pid": 1, "hostname": "a", "name": "db"}, {"db": 1}),
        ({"time": 1798192800000, "level": 40, "pid": 1, "hostname": "a", "msg": "pino's warning"}, {}),
        ({"timestamp": 1798192800, "level": 3, "service": "db"}, {"db": 1}),
        ({"timestamp": 1798192800, "level": 6}, {}),
        ({"level": "info", "message": "ERROR", "error": {"level": "error"}}, {}),
        ({"ts": 1798192800, "level": "error", "logger": "\ud800"}, {"?": 1}),
    ],
)
def test_a_json_line(report, record, by_module):
    outputs = report(json.dumps(record))
    assert figures(outputs) == (1, 1, len(by_module), by_module)
    assert ("| 2026-12-25 10:00 | 1 |" in outputs["markdown"]) == bool(by_module)


def test_broken_json_lines_are_unparsed(report):
    log = '{"level": "error"}\n' * 76 + '{"level": "error", "mess\n[1]\n{"level": null}\n' + '{"a":' * 5000
    assert figures(report(log)) == (80, 76, 76, {"(none)": 76})


def test_a_number_that_scales_disagree_on_is_noted(report):
    note = "- Level 40 is counted as an error, as in Python. In pino and Bunyan it is a warning.\n"
    assert report('{"level": 40}')["markdown"].endswith(note)


def test_a_pattern_reads_any_other_format(report):
    log = "db;E;25.12.2026 10:00:07\n\napi;I;25.12.2026 10:00:08\napi;AUDIT;25.12.2026 10:00:09\n"
    outputs = report(log, pattern=r"(?P<logger>\w+);(?P<level>\w+);(?P<time>.*)")
    assert figures(outputs) == (3, 3, 1, {"db": 1})
    assert "| 2026-12-25 10:00 | 1 |" in outputs["markdown"]
    assert '- The level "AUDIT" is not known, and is not counted as an error.' in outputs["markdown"]


def test_a_pattern_needs_only_a_level_and_never_counts_blank_lines(report):
    assert figures(report("error\n\n  \ninfo\n", pattern=r"(?P<level>\w*)")) == (2, 2, 1, {"(none)": 1})


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [(r"(?P<level>\w+", "is not a Python regular expression: missing )"), (r"(\w+)", 'has no group named "level"')],
)
def test_a_bad_pattern_names_the_cause(report, pattern, cause):
    error = report("ERROR x\n", pattern=pattern, fails=True)
    assert error["code"] == "BAD_PATTERN"
    assert f"`pattern` {cause}" in error["message"]
