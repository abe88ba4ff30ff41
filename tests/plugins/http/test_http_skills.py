"""`http:` skills, against a real server."""

import gzip
import json
import socket
import time
from email.utils import formatdate

import pytest

import skillpin
from httpkit import JSON, define, start
from skillpin_plugins.http import replies

web, elsewhere = pytest.fixture(start, name="web"), pytest.fixture(start, name="elsewhere")


def test_values_stay_in_their_place_in_the_path_and_the_query(project, web):
    rest = (
        "inputs: {id: string, q: string, tags: array, is_new: boolean, none: {default: null}}\nrename: {is_new: is-new}"
    )
    define(project, f"{web.url}/v1/?key=k", rest, "path: '/batch/{id}/all?v=2'")
    project.run("mes/get", id="../a b?c#d%2F/é", q="a&b=c+d", tags=[1, "x"], is_new=True)
    assert (
        web.seen[0].line
        == "GET /v1/batch/..%2Fa%20b%3Fc%23d%252F%2F%C3%A9/all?key=k&v=2&q=a%26b%3Dc%2Bd&tags=1&tags=x&is-new=true"
    )
    assert "Idempotency-Key" not in web.seen[0].headers


@pytest.mark.parametrize("value", ["", ".", "..", None])
def test_a_value_that_would_change_the_path_is_refused(project, web, value):
    define(project, web.url, "inputs: {id: {}}", "method: DELETE, path: '/batch/{id}'")
    assert (project.run("mes/get", id=value).error["code"], web.seen) == ("bad-input", [])


def test_a_write_has_a_json_body_and_one_key_over_its_attempts(project, web):
    web.replies = [(503, {"Set-Cookie": "who=first"}, b""), (204, {}, b"")]
    spec, retry = "method: post, path: 'batch/{id}', query: [dry]", {"attempts": 2, "backoff": 0}
    define(
        project,
        web.url,
        "inputs: {id: integer, dry: boolean, note: string}",
        spec,
        retry=retry,
        headers={"x-key": "k\n"},
    )
    run = project.run(project.flow("steps: {größe: {uses: mes/get@1.0.0, with: {id: 7, dry: false, note: é}}}"))
    assert (run.status, run.steps["größe"]["attempts"]) == ("succeeded", 2)
    sent = [
        (each.line, json.loads(each.body), *map(each.headers.get, ("x-key", "Idempotency-Key", "Cookie")))
        for each in web.seen
    ]
    assert sent == [("POST /batch/7?dry=false", {"note": "é"}, "k", f"{run.id}/gr%C3%B6%C3%9Fe", None)] * 2


@pytest.mark.parametrize(
    ("rest", "headers", "body", "expected"),
    [
        ("outputs: {a: integer, b: {default: 2}}", JSON, b'\xef\xbb\xbf{"a": 1, "more": 0}', {"a": 1, "b": 2}),
        ("outputs: {a: integer, b: integer}", {}, b'{"a": 1, "b": 2}', {"a": 1, "b": 2}),
        ("outputs: {rows: array}", JSON, b"[]", {"rows": []}),
        ("outputs: {n: integer}", {}, b"42\n", {"n": 42}),
        ("outputs: {text: string}", {"Content-Type": "text/plain; charset=latin-1"}, b"caf\xe9", {"text": "café"}),
        ("outputs: {n: integer}\nresult: {n: '${{ response.rows | length }}'}", JSON, b'{"rows": [1]}', {"n": 1}),
        ("outputs: {text: string}", {}, b"", "empty-reply"),
        ("outputs: {a: {optional: true}}", JSON, b" \n", "empty-reply"),
        ("outputs: {a: {}}", JSON, b"null", {"a": None}),
        ("outputs: {a: {type: [string, null]}}", JSON, b"null\n", {"a": None}),
        ("outputs: {a: {type: [object, null]}}\nresult: {a: '${{ response }}'}", JSON, b"null", {"a": None}),
        ("outputs: {a: string}", JSON, b"null", "empty-reply"),
        ("outputs: {a: {}, b: {}}", JSON, b"null", "empty-reply"),
        ("outputs: {a: {}}\nresult: {a: '${{ response.a }}'}", JSON, b"null", "empty-reply"),
        ("outputs: {text: string}", JSON, b'{"error": "no"}', "bad-output"),
        ("outputs: {text: string}", JSON, b"<html>", "bad-output"),
        ("outputs: {text: string}", {}, b"\x89PNG", "bad-output"),
        ("outputs: {a: {}, b: {}}", {}, b"words", "bad-output"),
        ("outputs: {n: {}}\nresult: {n: '${{ response.absent }}'}", JSON, b"{}", "expression"),
    ],
)
def test_a_reply_fills_the_outputs_or_fails_the_step(project, web, rest, headers, body, expected):
    web.replies = [(200, headers, body)]
    define(project, web.url, rest)
    run = project.run("mes/get")
    assert (run.outputs or run.error["code"]) == expected


ERRORS = "errors: {timeout: SLOW, connection: DOWN, 404: NO_BATCH, 5xx: BROKEN}"


@pytest.mark.parametrize(
    ("reply", "code", "attempts"),
    [
        ((404, {}, b""), "NO_BATCH", 1),
        ((403, {}, b""), "http-403", 1),
        ((408, {}, b""), "http-408", 2),
        ((429, {"Retry-After": "soon"}, b""), "http-429", 2),
        ((502, {}, b""), "BROKEN", 2),
        ((503, {"Retry-After": "86400"}, b""), "BROKEN", 1),
        ((503, {"Retry-After": "Fri, 31 Dec 9999 23:59:59 GMT"}, b""), "BROKEN", 1),
        ((302, {"Location": "/x"}, b""), "http-302", 1),
        ("hang", "SLOW", 2),
        ("drop", "DOWN", 2),
    ],
)
def test_failures_get_the_authors_codes_and_only_some_are_retried(project, web, reply, code, attempts):
    web.replies = [reply]
    define(
        project,
        web.url,
        "",
        f"path: /x, {ERRORS}",
        retry={"attempts": 2, "backoff": 0},
        timeout=0.2 if reply == "hang" else 30,
    )
    run = project.run("mes/get")
    assert (run.error["code"], run.steps["get"]["attempts"]) == (code, attempts)


def test_an_at_most_once_call_is_repeated_unasked_only_if_it_never_left(project, web):
    web.replies, rest, retry = ["drop"], f"at_most_once: true\n{ERRORS}", {"attempts": 2, "backoff": 0}
    define(project, web.url, rest, retry=retry)
    assert (project.run("mes/get").status, len(web.seen)) == ("paused", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        define(project, f"http://127.0.0.1:{deaf.getsockname()[1]}", rest, retry=retry)
        run = project.run("mes/get")
    assert (run.error["code"], run.steps["get"]["attempts"]) == ("DOWN", 2)


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (b"", "empty-reply", "gave an empty reply"),
        (b"{", "bad-output", "is not JSON"),
        (b'{"a": {"b": 1}}', "bad-output", 'does not fit the output "a.b"'),
    ],
)
def test_a_write_that_succeeded_is_not_repeated_for_a_reply_that_does_not_fit(project, web, body, code, words):
    web.replies = [(201, JSON, body)]
    outputs = "outputs: {a: {properties: {b: string}}}"
    define(project, web.url, outputs, "method: POST, path: /x", retry={"attempts": 3, "backoff": 0})
    error = project.run("mes/get").error
    assert (error["code"], len(web.seen)) == (code, 1)
    assert words in error["message"]


@pytest.mark.parametrize("is_date", [False, True])
def test_retry_after_sets_the_wait(project, web, is_date):
    due = int(time.time()) + 2
    web.replies = [(429, {"Retry-After": formatdate(due, usegmt=True) if is_date else "1"}, b""), (200, {}, b"ok")]
    define(project, web.url, retry={"attempts": 2, "backoff": 0})
    assert project.run("mes/get").outputs == {"text": "ok"}
    assert web.seen[1].at >= (due if is_date else web.seen[0].at + 1) - 0.01


def test_the_rate_is_shared_by_a_services_skills(project, web):
    define(project, web.url, rate="2/300ms")
    project.write(
        "skill_packs/mes/too/skill.yaml", project.read("skill_packs/mes/get/skill.yaml").replace("get", "too")
    )
    flow, start = (
        project.flow(
            "steps: {a: {uses: mes/get@1.0.0, for_each: [1, 2]}, b: {uses: mes/too@1.0.0, for_each: [1, 2, 3]}}"
        ),
        time.time(),
    )
    assert project.run(flow).status == "succeeded"
    assert web.seen[4].at - start >= 0.6


def test_headers_follow_a_redirect_only_within_the_origin(project, web, elsewhere):
    web.replies = [(301, {"Location": "/y"}, b""), (302, {"Location": f"{elsewhere.url}/file"}, b"")]
    define(project, web.url, headers={"X-Key": "k", "Authorization": "Bearer t"})
    assert project.run("mes/get").outputs == {"text": "ok"}
    sent = [(each.line, each.headers["X-Key"], each.headers["Authorization"]) for each in web.seen + elsewhere.seen]
    assert sent == [("GET /x", "k", "Bearer t"), ("GET /y", "k", "Bearer t"), ("GET /file", None, None)]


@pytest.mark.parametrize("status", [301, 307])
def test_a_write_is_neither_dropped_nor_sent_elsewhere_by_a_redirect(project, web, elsewhere, status):
    web.replies = [(status, {"Location": elsewhere.url}, b"")]
    define(project, web.url, spec="method: POST, path: /x")
    assert (project.run("mes/get").error["code"], elsewhere.seen) == (f"http-{status}", [])


@pytest.mark.parametrize("headers", [{"Content-Length": "1001"}, {"Content-Encoding": "gzip"}])
def test_a_reply_over_the_limit_is_refused(project, web, monkeypatch, headers):
    monkeypatch.setattr(replies, "MAX_REPLY_BYTES", 1000)
    web.replies = [(200, headers, gzip.compress(b"a" * 1001))]
    define(project, web.url)
    assert project.run("mes/get").error["code"] == "limit"


def test_the_head_of_a_file_over_the_limit_gives_its_size(project, web):
    web.replies = [(200, {"Content-Length": str(300 * 2**20)}, b"")]
    define(project, web.url, "", "method: HEAD, path: /x")
    assert project.run("mes/get").status == "succeeded"
    define(
        project, web.url, "outputs: {size: string}", "method: HEAD, path: /x, reply: {headers: {size: Content-Length}}"
    )
    assert project.run("mes/get").outputs == {"size": "314572800"}


def test_a_long_refusal_keeps_its_status(project, web, monkeypatch):
    monkeypatch.setattr(replies, "MAX_REPLY_BYTES", 1000)
    web.replies = [(404, {"Content-Length": "200000"}, b"gone " * 40_000)]
    define(project, web.url)
    assert project.run("mes/get").error["code"] == "http-404"


@pytest.mark.parametrize("padding", [0, 490])
def test_a_key_that_the_service_repeats_is_not_recorded_even_in_part(project, web, monkeypatch, padding):
    monkeypatch.setenv("KEY", "secret-of-some-length")
    web.replies = [(401, {}, b"." * padding + b" secret-of-some-length is wrong")]
    define(project, web.url, headers={"X-Key": "${{ env.KEY }}"})
    error = project.run("mes/get").error
    assert error["message"].startswith('service "mes" answered GET /x with 401 Unauthorized: ')
    assert "secret" not in json.dumps(error)


@pytest.mark.parametrize(
    ("spec", "rest", "fault"),
    [
        ("path: '/{di}'", "inputs: {id: string}", ("unknown-input", 'there is no input "di"')),
        (
            "path: '/{id}'",
            "inputs: {id: {optional: true}}",
            ("missing-input", 'the path needs "id", which may be omitted'),
        ),
        ("path: '/${{ id }}'", "inputs: {id: string}", ("bad-value", '"/${{ id }}" is not a path')),
        ("path: /x, result: {a: 1}", "outputs: {a: {}}\nresult: {a: 1}", ("duplicate-key", '"result" is given twice')),
        ("path: /x", "outputs: {a: {}, b: {}}\nresult: {a: 1}", ("missing-output", '`result` does not give "b"')),
        ("path: /x", "result: {a: 1}", ("unknown-output", 'there is no output "a"')),
        ("path: /x", "rename: {a: b}", ("unknown-name", '"a" is no input or output')),
        ("path: /x", "inputs: {a: {}, b: {}}\nrename: {a: b}", ("bad-value", 'two inputs would be sent as "b"')),
        ("path: /x", "errors: {timout: SLOW}", ("unknown-key", 'unknown key "timout"')),
    ],
)
def test_a_definition_that_cannot_work_is_a_fault(project, web, spec, rest, fault):
    define(project, web.url, rest, spec)
    assert project.faults() == [fault]


@pytest.mark.parametrize(
    "line",
    [
        "timeout: 0s",
        "timeout: 0",
        "timeout: soon",
        "rate: 10",
        "rate: 0/s",
        "rate: 1/day",
        "retry: {backoff: long}",
        "concurrency: 0",
    ],
)
def test_a_bad_setting_is_a_fault_at_its_line(project, web, line):
    project.write("skillpin.yaml", f"http:\n  mes:\n    url: {web.url}\n    {line}\n")
    with pytest.raises(skillpin.CheckError) as refusal:
        project.check()
    assert {(each.code, each.line) for each in refusal.value.faults} == {("bad-value", 4)}


def test_an_unconfigured_service_shows_the_lines_to_add(project, web):
    define(project, web.url)
    project.write("skillpin.yaml", "")
    (fault,) = project.check()
    assert (fault.code, fault.line) == ("unknown-remote", 3)
    assert fault.hint == "Add to skillpin.yaml:\n  http:\n    mes:\n      url: https://example.org"


def test_an_unconfigured_service_can_be_mocked_but_not_run(project):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write("skill_packs/demo/ping/skill.yaml", "name: ping\nversion: 1.0.0\nhttp: {service: mes, path: /}")
    flow = project.flow(
        "steps: {ping: {uses: demo/ping@1.0.0}}\nexamples: [{mock: {ping: {error: DOWN}}, error: DOWN}]"
    )
    assert project("test", flow).out == "1 passed, 0 failed\n"
    refused = project("run", flow, "--json")
    assert (refused.code, refused.codes) == (2, ["unknown-remote"])


@pytest.mark.parametrize("url", ["http://127.0.0.1:port", "http://127.0.0.1:99999", "http://[::1", "127.0.0.1"])
def test_an_impossible_address_is_a_fault(project, url):
    define(project, url)
    with pytest.raises(skillpin.CheckError, match=r"bad-value\] http\.mes\.url"):
        project.check()
