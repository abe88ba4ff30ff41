"""What `import openapi` makes of an operation, by the requests that its skill sends and the replies that it takes."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skillpin
from httpkit import JSON, start
from kit import Folder
from openapikit import TEXT, body, content, describe, gives, import_into, obj, one, parameter, ref, written

web = pytest.fixture(start, name="web")

LIST = {"type": "array", "items": TEXT}
NUMBER = {"type": "integer"}
BINARY = {"type": "string", "format": "binary"}
FORM = "application/x-www-form-urlencoded"


def send(project, web, paths, schemas=None, /, **inputs):
    import_into(project, describe(paths, schemas), web.url)
    assert project.run("api/x", **inputs).error is None
    return web.seen[-1]


@pytest.mark.parametrize(
    ("stated", "value", "query"),
    [
        (parameter("a", schema=LIST), ["x", "y,"], "a=x&a=y%2C"),
        (parameter("a", schema=LIST, explode=False), ["x", "y,"], "a=x,y%2C"),
        (parameter("a", schema=LIST, style="pipeDelimited"), ["x", "y"], "a=x%7Cy"),
        (parameter("a", schema=LIST, style="spaceDelimited", explode=True), ["x", "y"], "a=x&a=y"),
        (parameter("a", schema=obj(k=TEXT)), {"k": "v"}, "k=v"),
        (parameter("a", schema=obj(k=LIST), style="deepObject"), {"k": ["v"]}, "a%5Bk%5D%5B0%5D=v"),
        ({"name": "a", "in": "query", **content(obj())}, {"k": 1}, "a=%7B%22k%22%3A1%7D"),
        (parameter("a[]", schema=LIST), ["x"], "a%5B%5D=x"),
        (parameter("$a", schema={"type": "boolean"}), True, "%24a=true"),
    ],
)
def test_a_query_is_written_in_its_style(project, web, stated, value, query):
    assert send(project, web, one("get", parameters=[stated]), a=value).line == f"GET /x?{query}"


def test_names_that_clash_or_are_no_identifiers_reach_their_places(project, web):
    parameters = [parameter("id", place) for place in ("path", "query", "header", "cookie")]
    parameters += [parameter("X-Trace", "header"), parameter("m-p", "path", LIST, style="matrix", explode=True)]
    paths = one(path="/{id}/{m-p}/{un.stated}", parameters=parameters, **body(obj(id=NUMBER, **{"2nd": TEXT})))
    inputs = {"id": "a/b", "query_id": "q", "header_id": "h", "cookie_id": "c", "body_id": 1, "_2nd": "z"}
    seen = send(project, web, paths, **inputs, x_trace="t", m_p=["1", "2"], un_stated="u")
    assert seen.line == "POST /a%2Fb/;m-p=1;m-p=2/u?id=q"
    assert [seen.headers[name] for name in ("id", "Cookie", "X-Trace")] == ["h", "id=c", "t"]
    assert json.loads(seen.body) == {"id": 1, "2nd": "z"}


def test_an_input_keeps_its_name_when_an_output_of_that_name_is_renamed(project, web):
    web.replies = [(200, JSON, b'{"a-b": "out"}')]
    import_into(project, describe(one("get", parameters=[parameter("a_b")], **gives(obj(**{"a-b": TEXT})))), web.url)
    assert project.run("api/x", a_b="in").outputs == {"a_b": "out"}
    assert web.seen[0].line == "GET /x?a_b=in"


def test_a_default_is_sent_only_where_the_parameter_is_required(project, web):
    default = {**TEXT, "default": "d"}
    parameters = [parameter("may", schema=default), parameter("must", schema=default, required=True)]
    paths = one("patch", parameters=[parameter("must")], **body(obj(name=default)))
    paths["/x"]["parameters"] = paths["/x"]["patch"]["parameters"]
    paths["/x"]["patch"]["parameters"] = parameters  # It outranks that of the path.
    seen = send(project, web, paths)
    assert (seen.line, seen.body) == ("PATCH /x?must=d", b"{}")


@pytest.mark.parametrize(
    ("method", "operation", "inputs", "expected"),
    [
        ("post", {}, {}, (None, b"")),
        ("post", {"requestBody": content(obj(["a"], a=TEXT))}, {}, (None, b"")),
        ("get", {"requestBody": content({**obj(), "additionalProperties": False}, FORM)}, {}, (None, b"")),
        ("delete", body(obj(a=TEXT)), {"a": "1"}, ("application/json", b'{"a":"1"}')),
        ("put", body(LIST), {"body": ["a"]}, ("application/json", b'["a"]')),
        ("put", body(TEXT), {"body": "a"}, ("application/json", b'"a"')),
        ("put", body({**obj(a=TEXT), "additionalProperties": TEXT}), {"body": {"b": "1"}}, ("application/json", b'{"b":"1"}')),
        ("put", body({"oneOf": [obj(a=TEXT), obj(b=TEXT)]}), {"body": {"b": "1"}}, ("application/json", b'{"b":"1"}')),
        ("put", body({"allOf": [obj(a=TEXT), obj(b=TEXT)], "nullable": True}), {"a": "1", "b": "2"}, ("application/json", b'{"a":"1","b":"2"}')),
        ("patch", body(obj(a={**TEXT, "nullable": True}), "application/merge-patch+json"), {"a": None}, ("application/merge-patch+json", b'{"a":null}')),
        ("put", body(obj(a=TEXT), "*/*"), {"a": "1"}, ("application/json", b'{"a":"1"}')),
        ("put", body(obj(a=TEXT), "application/xml"), {"body": "<a/>"}, ("application/xml", b"<a/>")),
        ("post", body(obj(a=LIST, b=obj()), FORM, encoding={"b": {"style": "deepObject"}}), {"a": ["1", "2"], "b": {"k": 3}}, (FORM, b"a=1&a=2&b%5Bk%5D=3")),
        ("put", body(BINARY, "application/octet-stream"), {"body": b"%PDF-"}, ("application/octet-stream", b"%PDF-")),
        ("put", body(BINARY, "*/*"), {"body": b"%PDF-"}, ("application/pdf", b"%PDF-")),
        ("put", {"requestBody": {"content": {"image/png": {}, "application/pdf": {}}}}, {"body": b"%PDF-"}, ("application/pdf", b"%PDF-")),
    ],
)  # fmt: skip
def test_a_body_is_sent_as_described(project, web, method, operation, inputs, expected):
    seen = send(project, web, one(method, **operation), **inputs)
    assert (seen.headers["Content-Type"], seen.body) == expected


NONE, SEVERAL = (204, {}, b""), {"200": content(obj(["a"], a=NUMBER)), "201": content(obj(["a", "b"], a=TEXT, b=TEXT))}


@pytest.mark.parametrize(
    ("responses", "reply", "expected"),
    [
        ({"204": content(obj(["a"]))}, NONE, {}),
        ({"200": content(LIST)}, (200, JSON, b'["a"]'), {"result": ["a"]}),
        ({"200": content({**obj(a=TEXT), "nullable": True})}, (200, JSON, b"null"), {"result": None}),
        ({"200": content({"additionalProperties": NUMBER})}, (200, JSON, b'{"k": 1}'), {"result": {"k": 1}}),
        ({"200": content({**obj(a={**TEXT, "format": "date", "maxLength": 1}), "additionalProperties": False})}, (200, JSON, b'{"a": "soon", "new": 1}'), {"a": "soon"}),
        ({"200": content(obj(["a"], a=TEXT))}, (200, JSON, b'{"a": 1}'), "bad-output"),
        ({"2XX": content(TEXT, "text/csv")}, (203, {}, b"1"), {"result": "1"}),
        ({"200": {"description": "Fine."}}, (200, JSON, b'{"a": 1}'), {"result": {"a": 1}}),
        ({"default": content(obj(["error"]))}, (200, JSON, b"[1]"), {"result": [1]}),
        (SEVERAL, (200, JSON, b'{"a": 1}'), {"a": 1, "http_status": 200}),
        (SEVERAL, (201, JSON, b'{"a": "1", "b": "2"}'), {"a": "1", "b": "2", "http_status": 201}),
        ({**SEVERAL, "204": {}}, NONE, {"http_status": 204}),
        ({**SEVERAL, "202": content(LIST)}, (202, JSON, b"[]"), {"result": [], "http_status": 202}),
        ({"200": {**content(LIST), "headers": {"Link": {}, "Date": {}}}}, (200, {**JSON, "Link": "<n>"}, b"[]"), {"result": [], "link_header": "<n>"}),
    ],
)  # fmt: skip
def test_a_reply_is_read_as_described(project, web, responses, reply, expected):
    web.replies = [reply]
    import_into(project, describe(one("get", responses=responses)), web.url)
    run = project.run("api/x")
    assert (run.error["code"] if run.error else run.outputs) == expected


def contract(project, description):
    assert import_into(project, description).left_out == []
    with skillpin.Project(project.root) as opened:
        assert opened.check() == []
        skill = opened.skill("api/x")
    return skill.inputs, skill.outputs


TYPES = {
    "a/b ~c": NUMBER,
    "string": NUMBER,
    "file": {"enum": ["a"], **TEXT},
    "Tree": obj(["name"], name=TEXT, kids={"type": "array", "items": ref("Tree")}),
    "Pet": {**obj(["kind"], kind=TEXT), "oneOf": [ref("Cat")]},
    "Cat": {"allOf": [ref("Pet"), {**obj(["lives"], lives=NUMBER), "additionalProperties": False}]},
    "Loop": ref("Loop"),
    "LineEnd": {"enum": ["\r\n", "\n"]},
}


@pytest.mark.parametrize(
    ("version", "schema", "fitting", "unfitting"),
    [
        ("3.0.3", {**NUMBER, "minimum": 1, "exclusiveMinimum": True, "maximum": 3, "exclusiveMaximum": False}, [2, 3], [1, 4]),
        ("3.1.0", {"type": ["integer", "null"], "exclusiveMinimum": 1}, [2, None], [1]),
        ("3.0.3", {**TEXT, "enum": ["a"], "nullable": True}, ["a", None], ["b"]),
        ("3.0.3", {**ref("file"), "nullable": True}, ["a", None], ["b"]),
        ("3.0.3", {"allOf": [ref("string"), {"nullable": True}]}, [1, None], ["a"]),
        ("3.0.3", {**ref("string"), "maximum": 1}, [2], ["a"]),
        ("3.1.0", {**ref("string"), "maximum": 1}, [1], [2]),
        ("3.0.3", ref("a~1b%20~0c"), [1], ["a"]),
        ("3.0.3", ref("Tree/properties/kids"), [[{"name": "a", "kids": [{"name": "b"}]}]], [[{"name": "a", "kids": [{}]}]]),
        ("3.0.3", ref("Cat"), [{"kind": "cat", "lives": 9}], [{"lives": 9}, {"kind": "cat"}]),
        ("3.0.3", ref("Loop"), [1, "a"], []),
        ("3.0.3", {"oneOf": [obj(a=TEXT), obj(b=TEXT)]}, [{"a": "1"}], [1]),
        ("3.0.3", {**TEXT, "pattern": "^(?!x)[a-z]$"}, ["a"], ["x"]),
        ("3.0.3", {**TEXT, "pattern": r"^\p{javaLowerCase}(*$"}, ["a"], [1]),
        ("3.0.3", {**TEXT, "pattern": "/^a$/i"}, ["a"], [1]),
        ("3.0.3", ref("LineEnd"), ["\n", "\r\n"], [""]),
        ("3.1.0", {"const": "a"}, ["a"], ["b"]),
    ],
)  # fmt: skip
def test_a_schema_keeps_its_meaning(project, version, schema, fitting, unfitting):
    inputs, _ = contract(project, describe(one(**body(obj(a=schema))), TYPES, version))
    assert [value for value in [*fitting, *unfitting] if inputs.accepts("a", value)] == fitting


def test_read_only_fields_are_not_asked_for_and_write_only_ones_are_not_expected(project):
    types = {
        "Id": {**NUMBER, "readOnly": True},
        "Base": obj(id=ref("Id"), password={**TEXT, "writeOnly": True}),
        "user": {"allOf": [ref("Base"), obj(["id", "password"], friend=ref("user"))]},
    }
    inputs, outputs = contract(project, describe(one(**body(ref("user")), **gives(ref("user"))), types))
    assert (inputs.names, inputs.required) == (("password", "friend"), ("password",))
    assert (outputs.names, outputs.required) == (("id", "friend"), ("id",))
    assert inputs.accepts("friend", {"password": "p"})
    assert outputs.accepts("friend", {"id": 1})
    assert [written(project)[side]["friend"]["type"] for side in ("inputs", "outputs")] == ["UserInput", "User"]


@pytest.mark.parametrize(
    ("operation", "side", "expected"),
    [
        (gives(BINARY, "text/csv"), "outputs", {"file": "file"}),
        ({"responses": {"200": {"content": {"application/json": {"schema": {}}, "image/png": {}}}}}, "outputs", {"file": "file"}),
        ({"responses": {"302": {}}}, "outputs", {"file": "file"}),
        (body(obj(["a"], a={"type": "array", "items": ref("Bytes")}), "multipart/form-data"), "inputs", {"a": "file[]"}),
        (body(obj(["a"], a={**TEXT, "contentMediaType": "application/json"}), "multipart/form-data"), "inputs", {"a": "string"}),
        ({"requestBody": {"required": True, "content": {name: {"schema": obj(["a"], a=BINARY)} for name in ("application/json", "multipart/form-data")}}}, "inputs", {"a": "file"}),
        (body(obj(["a"], a={}), "multipart/form-data", encoding={"a": {"contentType": "image/*"}}), "inputs", {"a": "file"}),
    ],
)  # fmt: skip
def test_bytes_become_files(project, operation, side, expected):
    contract(project, describe(one("get", **operation), {"Bytes": BINARY}))
    assert written(project)[side] == expected


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (one(**gives(obj(a=ref("Far")))), 'it refers to "other.yaml#/A", and other files and addresses are never read'),
        (one(parameters=[{"$ref": "#/nothing"}]), 'its reference "#/nothing" leads nowhere'),
        (one(parameters=[parameter("a", schema=LIST, style="tabDelimited")]), '"a" has the style "tabDelimited", which OpenAPI does not define for a query'),
        (one(parameters=[parameter("a", "formData")]), 'its parameter "a" is in "formdata", or has no name'),
        (one(parameters=[parameter("a\nb", "header")]), '"a\nb" cannot name a header'),
        (one(parameters="none"), "`parameters` is no list"),
        (one(**body(obj(), "multipart/related")), "its body is of multipart/related, which the kind `http` cannot write"),
        (one("trace"), "the kind `http` has no method TRACE"),
        (one(path="/${{ env.KEY }}"), "its path is not one that can be sent"),
        (one(path="/../x"), "its path is not one that can be sent"),
        (one(servers=[{"url": "https://files.example.org"}]), "it has a server of its own. Import it into another pack, with --server https://files.example.org"),
    ],
)  # fmt: skip
def test_an_operation_that_cannot_be_imported_is_named_and_fails_no_other(project, paths, cause):
    imported = import_into(project, describe({**paths, "/good": {"get": {}}}, {"Far": {"$ref": "other.yaml#/A"}}))
    assert [each["cause"] for each in imported.left_out] == [cause]
    assert [fault.code for fault in imported.written.faults] == ["not-imported"]
    assert [skill["pin"] for skill in imported.written.skills] == ["api/get_good@1.0.0"]


def test_a_remote_reference_is_never_fetched(project, web):
    import_into(project, describe({**one(**gives({"$ref": f"{web.url}/a.json"})), "/good": {"get": {}}}))
    assert web.seen == []


def test_text_of_the_description_is_never_an_expression(project, web, monkeypatch):
    monkeypatch.setenv("KEY", "a-secret-of-some-length")
    words = "${{ env.KEY }}"
    web.replies = [(200, JSON, json.dumps({words: words}).encode())]
    stated = parameter(words, schema={"enum": [words], "default": words}, required=True, description=words)
    paths = one("get", summary=words, parameters=[stated], **gives(obj(**{words: TEXT})))
    imported = import_into(project, describe(paths, servers=[{"url": f"https://example.org/{words}"}]), web.url)
    assert project.run("api/x").outputs == {"env_KEY": words}
    assert web.seen[0].line == "GET /x?" + "=".join(["%24%7B%7B%20env.KEY%20%7D%7D"] * 2)
    assert "${{" not in imported.settings


NAMES = st.sampled_from(
    ["a", "A", "a-b", "a_b", "body", "body_a", "x-k", "", "<<", "größe", "$ref", "null", "file", "1"]
)
DATA = st.sampled_from(
    [None, True, False, 0, 2.5, 1e400, "", "1e3", "(", "a\n b \n", "\x85\x00", "binary", [], ["a"], [1, None], {}, {"a": 1}]
)  # fmt: skip
KINDS = st.sampled_from(["string", "integer", "object", "array", "null", "file", ["object", "null"], []])
LEAVES = "default enum const required pattern format minimum exclusiveMinimum maxLength description nullable readOnly writeOnly deprecated"


def schemas(inner):
    parts = dict.fromkeys(("items", "additionalProperties"), inner)
    parts |= {key: st.lists(inner, max_size=2) for key in ("anyOf", "oneOf", "allOf", "prefixItems")}
    parts |= {"properties": st.dictionaries(NAMES, inner, max_size=3), "$ref": st.sampled_from("AB").map(lambda name: ref(name)["$ref"])}  # fmt: skip
    parts |= dict.fromkeys(LEAVES.split(), DATA) | {"type": KINDS}
    keys = st.lists(st.sampled_from([*parts, "type", "properties", "properties", "$ref"]), max_size=4)
    return keys.flatmap(lambda keys: st.fixed_dictionaries({key: parts[key] for key in keys}))


SCHEMA = st.recursive(st.sampled_from([True, TEXT, BINARY, ref("A"), ref("B")]), schemas, max_leaves=5)
MEDIA = st.sampled_from(["application/json", FORM, "multipart/form-data", "text/plain", "*/*", "image/png"])
PARAMETER = st.builds(parameter, NAMES, st.sampled_from(["path", "query", "header", "cookie"]), SCHEMA, required=DATA)
OPERATION = st.fixed_dictionaries(
    {"parameters": st.lists(PARAMETER, max_size=3)},
    optional={
        "requestBody": st.builds(content, SCHEMA, MEDIA) | DATA,
        "responses": st.dictionaries(st.sampled_from(["200", "201", "204"]), st.builds(content, SCHEMA, MEDIA)) | DATA,
        "summary": DATA,
        "security": DATA,
        "tags": DATA,
    },
)


@settings(max_examples=25)
@given(OPERATION, OPERATION, SCHEMA, SCHEMA, st.sampled_from(["3.0.3", "3.1.0"]))
def test_any_description_gives_a_pack_without_faults_which_a_second_import_leaves_alone(
    tmp_path_factory, post, get, a, b, version
):
    project = Folder(tmp_path_factory.mktemp("odd"))
    description = describe({"/{a}": {"post": post, "get": get}, "/good": {"get": {}}}, {"A": a, "B": b}, version)
    first = import_into(project, description)
    assert len(first.written.skills) + len(first.left_out) == 3
    assert project.faults() == []
    assert {skill["status"] for skill in import_into(project, description).written.skills} == {"unchanged"}
