"""Uploads and downloads of `http` skills."""

import email
import email.policy
import shutil
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import skillpin
from httpkit import JSON, define, start
from kit import ended

web = pytest.fixture(start, name="web")

PNG = b"\x89PNG\r\n\x1a\n\x00\xff"


def picture(name="a.png"):
    return skillpin.File.from_bytes(PNG, name=name)


@pytest.mark.parametrize(("more", "content_type"), [("", "image/png"), (", content_type: x/y", "x/y")])
def test_a_file_is_the_whole_body_and_is_sent_again_after_a_redirect(project, web, more, content_type):
    web.replies = [(307, {"Location": "/y"}, b""), (204, {}, b"")]
    define(project, web.url, "inputs: {doc: file}", f"method: PUT, path: /x, body: {{input: doc{more}}}", headers=JSON)
    assert project.run("mes/get", doc=picture()).status == "succeeded"
    assert [(each.headers["Content-Type"], each.body) for each in web.seen] == [(content_type, PNG)] * 2


def test_files_beside_other_inputs_make_a_multipart_body_in_which_a_name_is_only_a_name(project, web):
    define(project, web.url, "inputs: {docs: 'file[]', note: string}", "method: POST, path: /x")
    project.run("mes/get", docs=[picture("größe.png"), picture('a"\r\nX: 1.png')], note="hi")
    (seen,) = web.seen
    head = f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + seen.body, policy=email.policy.HTTP).iter_parts()
    assert [(part.get_filename(), part["Content-Type"], part.get_payload(decode=True)) for part in parts] == [
        ("größe.png", "image/png", PNG),
        ("a%22%0D%0AX: 1.png", "image/png", PNG),
        (None, None, b"hi"),
    ]


@pytest.mark.parametrize(
    "spec",
    ["path: /x", "method: POST, path: /x, query: [doc]", "method: PUT, path: /x, body: {content_type: text/json}"],
)
def test_a_file_that_would_go_without_its_bytes_is_a_fault(project, spec):
    define(project, "http://127.0.0.1", "inputs: {doc: file}", spec)
    assert project.faults() == [
        ("bad-value", 'input "doc" has a file, which can only be the whole body or a part of a multipart one')
    ]


def test_a_file_inside_an_object_is_not_sent_as_json(project, web):
    define(project, web.url, "inputs: {a: {properties: {doc: file}}}", "method: POST, path: /x")
    assert project.run("mes/get", a={"doc": picture()}).error["code"] == "bad-input"
    assert web.seen == []


@pytest.mark.parametrize(
    ("path", "disposition", "content_type", "expected"),
    [
        ("/x", 'attachment; filename="a b;.png"', "IMAGE/png; q=1", ("a b;.png", "image/png")),
        ("/x", "attachment; filename*=UTF-8''%E5%9B%BE.png; filename=x.png", None, ("图.png", "image/png")),
        ("/x", "attachment; filename=x.png; filename*=bad''y.png", "no type", ("y.png", "image/png")),
        ("/x", 'attachment; filename="图.png"'.encode().decode("latin-1"), None, ("图.png", "image/png")),
        ("/x", 'attachment; filename="../../etc/passwd"', "text/plain; charset=UTF-8", ("passwd", "text/plain")),
        ("/x", r'attachment; filename="C:\\a\\b.csv"', "text/csv; charset=GBK", ("b.csv", "text/csv; charset=gbk")),
        ("/x", f"attachment; filename={'n' * 2000}.png", None, ("n" * 251 + ".png", "image/png")),
        ("/x", 'attachment; filename=".."', "application/json", ("doc.json", "application/json")),
        ("/x", "attachment; filename*0=a; filename*=b", "image/png", ("doc.png", "image/png")),
        ("/files/a%20b.png", None, None, ("a b.png", "image/png")),
        ("/v1.2", None, None, ("doc", "image/png")),
    ],
)
def test_a_file_output_takes_the_body_with_its_name_and_type(project, web, path, disposition, content_type, expected):
    headers = {"Content-Disposition": disposition, "Content-Type": content_type}
    web.replies = [(200, {key: value for key, value in headers.items() if value}, PNG)]
    define(project, web.url, "outputs: {doc: file}", f"path: '{path}'")
    with skillpin.Project(project.root) as opened:
        file = ended(opened.run("mes/get")).outputs["doc"]
        assert (file.name, file.media_type, file.read_bytes()) == (*expected, PNG)
    assert web.seen[0].headers["Accept"] == "*/*"


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ((200, {"Content-Length": str(2**40)}, b""), "limit"),
        ((200, {"Content-Length": "100"}, b"cut short"), "connection"),
        ((204, {}, b""), "empty-reply"),
        ((404, {}, PNG), "http-404"),
    ],
)
def test_what_is_not_the_whole_file_is_never_given_as_one(project, web, reply, code):
    web.replies = [reply]
    define(project, web.url, "outputs: {doc: file}")
    assert project.run("mes/get").error["code"] == code


def test_a_recording_keeps_its_files_and_plays_without_the_service_or_the_store(project, web):
    web.replies = [(200, {}, b"earlier"), (200, {}, PNG)]
    define(project, web.url, "outputs: {doc: file}\nexamples: [{with: {}, outputs: {}}]")
    for _ in range(2):
        assert project("test", "--record").code == 0
    (kept,) = project.root.glob("skill_packs/mes/get/.recordings/skill.files/[!.]*")
    assert kept.read_bytes() == PNG
    shutil.rmtree(project.root / ".skillpin")
    assert project("test").out == "1 passed, 0 failed\n"
    kept.write_bytes(b"other")
    assert "a file of mes/get is gone or changed" in project("test").out
    assert len(web.seen) == 2


class Mirror(BaseHTTPRequestHandler):
    """Gives as many MB as the path says, and answers an upload with its size. It holds none of them."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        for _ in range(int(self.path[1:])):
            self.wfile.write(bytes(2**20))

    def do_POST(self):
        size = left = int(self.headers["Content-Length"])
        while left:
            left -= len(self.rfile.read(min(left, 2**20)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(size // 2**20).encode())

    def log_message(self, *_):
        pass


@pytest.mark.disk
@pytest.mark.parametrize("megabytes", [48, pytest.param(1024, marks=pytest.mark.long)])
def test_a_large_file_goes_down_and_up_in_little_memory(project, megabytes):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        define(
            project, f"http://127.0.0.1:{server.server_port}", "inputs: {n: {}}\noutputs: {doc: file}", "path: '/{n}'"
        )
        for name, body in {"raw": "{input: doc}", "form": "true"}.items():
            http = f"http: {{service: mes, method: POST, path: /, body: {body}}}"
            fields = "inputs: {doc: file}\noutputs: {size: integer}"
            project.write(f"skill_packs/mes/{name}/skill.yaml", f"name: {name}\nversion: 1.0.0\n{http}\n{fields}")
        flow = project.flow("""
            inputs: {n: integer}
            steps:
              get: {uses: mes/get@1.0.0, with: {n: "${{ inputs.n }}"}}
              raw: {uses: mes/raw@1.0.0, with: {doc: "${{ steps.get.outputs.doc }}"}}
              form: {uses: mes/form@1.0.0, with: {doc: "${{ steps.get.outputs.doc }}"}}
            outputs: {sizes: ["${{ steps.raw.outputs.size }}", "${{ steps.form.outputs.size }}"]}
        """)
        project.run(flow, n=1)  # What is imported is not counted.
        tracemalloc.start()
        try:
            run = project.run(flow, n=megabytes)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            server.shutdown()
    assert run.outputs == {"sizes": [megabytes, megabytes]}
    assert peak < 24 * 2**20
