"""The keys `parameters`, `body` and `reply` of an `http` skill, by what goes over the wire."""

import email
import email.policy
import json

import pytest

from httpkit import JSON, define, start
from skillpin_plugins.http import styles

web = pytest.fixture(start, name="web")

LIST, OBJECT = ["blue", "black"], {"R": 100, "G": 200}


# The table of styles in the OpenAPI specification, 3.1.1.
@pytest.mark.parametrize(
    ("place", "style", "explode", "expected"),
    [
        ("path", "simple", False, ["blue", "blue,black", "R,100,G,200"]),
        ("path", "simple", True, ["blue", "blue,black", "R=100,G=200"]),
        ("path", "label", False, [".blue", ".blue,black", ".R,100,G,200"]),
        ("path", "label", True, [".blue", ".blue.black", ".R=100.G=200"]),
        ("path", "matrix", False, [";color=blue", ";color=blue,black", ";color=R,100,G,200"]),
        ("path", "matrix", True, [";color=blue", ";color=blue;color=black", ";R=100;G=200"]),
        ("query", "form", False, ["color=blue", "color=blue,black", "color=R,100,G,200"]),
        ("query", "form", True, ["color=blue", "color=blue&color=black", "R=100&G=200"]),
        ("query", "spaceDelimited", False, ["color=blue", "color=blue%20black", "color=R%20100%20G%20200"]),
        ("query", "pipeDelimited", False, ["color=blue", "color=blue%7Cblack", "color=R%7C100%7CG%7C200"]),
        ("query", "deepObject", True, ["color=blue", "color%5B0%5D=blue&color%5B1%5D=black", "color%5BR%5D=100&color%5BG%5D=200"]),
        ("query", "json", False, ["color=%22blue%22", "color=%5B%22blue%22%2C%22black%22%5D", "color=%7B%22R%22%3A100%2C%22G%22%3A200%7D"]),
    ],
)  # fmt: skip
def test_each_style_is_written_as_openapi_defines_it(place, style, explode, expected):
    parameter = styles.Parameter(place, "color", style, explode)
    write = styles.in_path if place == "path" else lambda *given: styles.query_string([given])
    assert [write(parameter, value) for value in ("blue", LIST, OBJECT)] == expected


def test_one_name_may_stand_in_every_place(project, web):
    places = ("query", "header", "cookie", "body")
    parameters = json.dumps({place: {"in": place, "name": "id"} for place in places})
    inputs = "inputs: {id: {}, query: {}, header: {}, cookie: {}, body: {}}"
    define(
        project, web.url, inputs, f"method: PUT, path: '/{{id}}', parameters: {parameters}", headers={"Cookie": "k=v"}
    )
    project.run("mes/get", id=1, query="a,b", header=[3, "é"], cookie="x; y=z+/", body=None)
    (seen,) = web.seen
    assert seen.line == "PUT /1?id=a%2Cb"
    assert seen.headers["id"].encode("latin-1").decode() == "3,é"
    assert seen.headers["Cookie"] == "k=v; id=x%3B%20y=z+/"
    assert seen.body == b'{"id":null}'


def test_a_cookie_follows_a_redirect_within_the_origin(project, web):
    web.replies = [(307, {"Location": "/y"}, b""), (200, {}, b"ok")]
    define(project, web.url, "inputs: {a: {}}", "path: /x, parameters: {a: {in: cookie}}")
    project.run("mes/get", a=1)
    assert [each.headers["Cookie"] for each in web.seen] == ["a=1", "a=1"]


@pytest.mark.parametrize("value", ["a\r\nX-Admin: 1", "a\x00", " a"])
def test_a_value_that_no_header_can_hold_is_refused(project, web, value):
    define(project, web.url, "inputs: {a: {}}", "path: /x, parameters: {a: {in: header}}")
    assert project.run("mes/get", a=value).error["code"] == "bad-input"
    assert web.seen == []


FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("spec", "inputs", "expected"),
    [
        ("method: POST", {}, ("POST /x", "application/json", b"{}")),
        ("method: POST, body: false", {"a": 1}, ("POST /x?a=1", None, b"")),
        ("method: POST, body: {optional: true}", {}, ("POST /x", None, b"")),
        ("method: DELETE, body: true", {"a": 1}, ("DELETE /x", "application/json", b'{"a":1}')),
        ("method: PUT, body: {input: a}", {"a": [1], "b": 2}, ("PUT /x?b=2", "application/json", b"[1]")),
        ("method: PUT, body: {input: a}", {"a": None}, ("PUT /x", "application/json", b"null")),
        ("method: PUT, body: {input: a}", {"a": "é"}, ("PUT /x", "application/json", '"é"'.encode())),
        ("method: PUT, body: {input: a}", {}, ("PUT /x", None, b"")),
        ("method: PUT, body: {input: a, content_type: text/csv}", {"a": "é,1\n"}, ("PUT /x", "text/csv", "é,1\n".encode())),
        (f"method: POST, body: {{content_type: {FORM}}}", {"a": ["x y", "&"], "b": None}, ("POST /x", FORM, b"a=x%20y&a=%26")),
        (f"method: POST, body: {{content_type: {FORM}, input: a}}", {"a": {"k": True}}, ("POST /x", FORM, b"k=true")),
        (f"method: POST, body: {{content_type: {FORM}}}, parameters: {{a: {{style: deepObject}}}}", {"a": [{"k": 1}]}, ("POST /x", FORM, b"a%5B0%5D%5Bk%5D=1")),
    ],
)  # fmt: skip
def test_the_body_is_written_as_the_skill_says(project, web, spec, inputs, expected):
    define(project, web.url, "inputs: {a: {optional: true}, b: {optional: true}}", f"path: /x, {spec}")
    project.run("mes/get", **inputs)
    (seen,) = web.seen
    assert (seen.line, seen.headers["Content-Type"], seen.body) == expected


def test_a_multipart_body_has_a_part_for_each_item_whatever_type_the_service_sets(project, web):
    spec = "method: POST, path: /x, body: {content_type: multipart/form-data}, parameters: {c: {content_type: application/json}}"
    define(project, web.url, "inputs: {a: {}, b: {}, c: {}}", spec, headers=JSON)
    project.run("mes/get", a=["é", 2], b={"k": 1}, c=[1])
    (seen,) = web.seen
    head = f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + seen.body, policy=email.policy.HTTP).iter_parts()
    assert [
        (part["Content-Disposition"].params["name"], part["Content-Type"], part.get_payload(decode=True).decode())
        for part in parts
    ] == [("a", None, "é"), ("a", None, "2"), ("b", "application/json", '{"k":1}'), ("c", "application/json", "[1]")]


@pytest.mark.parametrize(
    ("reply", "outputs", "given", "expected"),
    [
        ("{body: a}", "{a: object}", (200, JSON, b'{"a": 1}'), {"a": {"a": 1}}),
        ("{body: a}", "{a: {type: [object, null]}}", (200, JSON, b"null"), {"a": None}),
        ("{body: a}", "{a: string}", (200, {}, b"42"), {"a": "42"}),
        ("{body: a}", "{a: integer}", (200, {}, b"42"), {"a": 42}),
        ("{body: a}", "{a: string}", (200, {"Content-Type": "text/csv"}, b""), {"a": ""}),
        ("{body: a}", "{a: object}", (200, JSON, b""), "empty-reply"),
        ("{status: s}", "{s: integer, a: integer}", (201, JSON, b'{"a": 1, "s": 0}'), {"s": 201, "a": 1}),
        ("{status: s}", "{s: integer, a: integer}", (200, JSON, b"[1]"), "bad-output"),
        ("{status: s, empty: [202]}", "{s: integer, a: {optional: true}}", (202, {}, b"Accepted"), {"s": 202}),
        ("{headers: {a: link, b: ETag}}", "{a: string, b: {optional: true}}", (204, {"Link": "<x>"}, b""), {"a": "<x>"}),
    ],
)  # fmt: skip
def test_outputs_take_parts_of_the_reply(project, web, reply, outputs, given, expected):
    web.replies = [given]
    define(project, web.url, f"outputs: {outputs}", f"path: /x, reply: {reply}")
    run = project.run("mes/get")
    assert (run.outputs or run.error["code"]) == expected


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("parameters: {c: {in: query}}", 'there is no input "c"'),
        ("parameters: {a: {in: path}}", 'the path has no place for "a"'),
        ("parameters: {a: {in: body}}", 'there is no body for "a"'),
        ("parameters: {a: {style: matrix}}", "a query has no style matrix"),
        ("parameters: {a: {in: header, name: 'a b'}}", '"a b" cannot name a header'),
        ("parameters: {a: {in: header, name: Host}}", "no input may set the header Host"),
        ("parameters: {a: {name: b}}", 'two inputs would be sent as "b"'),
        ("body: {input: c}", 'there is no input "c"'),
        ("body: {content_type: text/csv}", "a body of text/csv has no fields"),
        ("body: {input: a}, parameters: {b: {in: body}}", '"a" is the whole body, so it must be the only input that goes there'),
        ("reply: {body: c}", 'there is no output "c"'),
        ("reply: {body: a, status: a}", 'the output "a" would take two things'),
        ("reply: {body: a}, result: {a: 1}", "`reply` and `result` both give outputs"),
    ],
)  # fmt: skip
def test_a_request_that_cannot_be_made_is_a_fault(project, spec, message):
    define(project, "http://127.0.0.1", "inputs: {a: {}, b: {}}\noutputs: {a: {}}", f"path: /x, {spec}")
    assert [message for _, message in project.faults()] == [message]
