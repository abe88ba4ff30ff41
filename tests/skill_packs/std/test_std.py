import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillpin_std.chunk.chunk import chunk


def test_reading_drops_the_bom_and_takes_any_line_end(project):
    project.write("a.txt", "\ufeffé\r\n\r\nb\x0cc\u2028d\r\n".encode())
    assert project.run("std/read_text", path="a.txt").outputs == {"text": "é\n\nb\x0cc\u2028d\n"}
    assert project.run("std/read_lines", path="a.txt").outputs == {"lines": ["é", "", "b\x0cc\u2028d"]}


def test_a_file_that_is_not_utf8_is_named_with_its_line(project):
    project.write("a.txt", b"a\ncaf\xe9")
    assert (
        project.run("std/read_text", path="a.txt").error["message"]
        == "a.txt, line 2: not UTF-8 text. Save it as UTF-8."
    )


def test_writing_replaces_the_file_whole_and_keeps_its_mode_and_links(project):
    target = project.write("out/a.txt", "old")
    target.chmod(0o600)
    (project.root / "link").symlink_to(target)
    with target.open() as reader:
        assert project.run("std/write_text", path="link", text="né\r\n").outputs == {"path": "link"}
        assert reader.read() == "old"
    assert (target.read_bytes(), target.stat().st_mode & 0o777, list(target.parent.iterdir())) == (
        "né\r\n".encode(),
        0o600,
        [target],
    )


def test_glob_is_sorted_and_recursive(project):
    for name in ("b.txt", "a/z/c.txt", "a/b.md"):
        project.write(name, "")
    assert project.run("std/glob", pattern="**/*.txt").outputs == {"paths": ["a/z/c.txt", "b.txt"]}


def test_a_templates_values_stay_text(project):
    run = project.run("std/template", template="{{ a.items }}\n", values={"a": {"items": "{{ 7*7 }} <b>"}})
    assert run.outputs == {"text": "{{ 7*7 }} <b>\n"}


@pytest.mark.parametrize(
    "template", ["{{ ''.__class__.__mro__ }}", "{{ 'x' * 10**10 }}", "{% if %}", "{% include 'x' %}"]
)
def test_a_template_cannot_leave_its_sandbox(project, template):
    assert project.run("std/template", template=template).error["code"] == "BAD_TEMPLATE"


@given(st.text("ab .\n"), st.integers(1, 12))
def test_chunks_lose_nothing_and_keep_to_their_size(text, size):
    chunks = chunk(text, size)
    assert "".join(chunks) == text
    assert all(0 < len(each) <= size for each in chunks)
