"""`skillpin.File` by itself."""

import copy
import json
import os
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skillpin
from filekit import PNG, sha
from skillpin import File


def test_a_file_is_its_own_json():
    file = File.from_bytes(b"a,b\n", name="rows.csv")
    assert json.loads(json.dumps(file)) == {
        "$file": sha(b"a,b\n"),
        "name": "rows.csv",
        "media_type": "text/csv",
        "size": 4,
    }
    assert (file.name, file.media_type, file.size) == ("rows.csv", "text/csv", 4)
    assert file.read_bytes() == b"a,b\n"
    assert file.path.name == "rows.csv"
    with file.open() as stream:
        assert stream.read(1) == b"a"


@pytest.mark.parametrize(
    ("name", "data", "expected_name", "media_type"),
    [
        ("A.XLSX", b"PK", "A.XLSX", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        ("chart", PNG, "chart", "image/png"),
        ("chart.*", PNG, "chart.png", "image/png"),
        ("blob.*", b"\0\1", "blob", "application/octet-stream"),
        ("empty", b"", "empty", "application/octet-stream"),
    ],
)
def test_the_media_type_follows_from_the_name_or_the_bytes(name, data, expected_name, media_type):
    file = File.from_bytes(data, name=name)
    assert (file.name, file.media_type) == (expected_name, media_type)


def test_a_file_keeps_what_its_path_held(tmp_path):
    path = tmp_path / "page.txt"
    files = []
    for text in ("one", "two"):
        path.write_text(text)
        files.append(File.from_path(path))
    path.unlink()
    assert [file.read_bytes() for file in files] == [b"one", b"two"]


def test_a_path_outlasts_the_object_that_gave_it():
    assert File.from_bytes(b"x", name="a").path.read_bytes() == b"x"


def test_a_file_that_nothing_uses_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert File.from_bytes(b"x", name="a").read_bytes() == b"x"
    assert not list(tmp_path.iterdir())


def test_a_file_cannot_be_changed():
    file = File.from_bytes(b"x", name="a")
    with pytest.raises(TypeError):
        file["name"] = "b"
    assert not file.path.stat().st_mode & 0o222
    file.path.chmod(0o644)
    file.path.write_bytes(b"other")
    with pytest.raises(skillpin.SkillError, match="only for reading"):
        file.read_bytes()


def test_a_file_can_be_copied_and_pickled():
    file = File.from_bytes(b"x", name="a")
    assert copy.deepcopy({"f": file})["f"].read_bytes() == b"x"
    assert pickle.loads(pickle.dumps(file)).read_bytes() == b"x"


@pytest.mark.parametrize("media_type", ["png", "text/plain\r\nSet-Cookie: a=b"])
def test_a_media_type_must_be_one(media_type):
    with pytest.raises(ValueError, match="image/png"):
        File.from_bytes(b"x", name="a", media_type=media_type)


def test_a_file_past_the_limit_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(16 * 2**30 + 1)
    with pytest.raises(skillpin.SkillError, match="over 16 GB") as refusal:
        File.from_path(tmp_path / "huge")
    assert refusal.value.code == "limit"


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("../x", "x"),
        ("/etc/x", "x"),
        ("C:\\Users\\x.txt", "x.txt"),
        ("..", "file"),
        ("dir/", "dir"),
        ("CON", "_CON"),
        ("nul.tar.gz", "_nul.tar.gz"),
        ("a:b?.txt ", "a_b_.txt"),
        (".bashrc", "_.bashrc"),
        ("-rf", "_-rf"),
        ("a\0\x1b[2J.txt", "a__[2J.txt"),
        ("周报.pdf", "周报.pdf"),
        ("周" * 300 + ".pdf", "周" * 78 + ".pdf"),
    ],
)
def test_a_name_is_only_a_name(tmp_path, name, saved):
    assert File.from_bytes(b"x", name=name).save(tmp_path / "out") == tmp_path / "out" / saved


@given(st.lists(st.text(min_size=1) | st.sampled_from(["a", "A", "a/../a", "a (2)", "."]), max_size=6))
@settings(max_examples=60)
def test_saved_files_stay_in_their_folder_and_never_replace_one_another(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("out")
    paths = [File.from_bytes(b"%d" % index, name=name).save(folder) for index, name in enumerate(names)]
    assert all(path.parent == folder for path in paths)
    assert [path.read_bytes() for path in paths] == [b"%d" % index for index in range(len(names))]


def test_saving_goes_round_what_is_there(tmp_path):
    (tmp_path / "out").mkdir()
    os.symlink(tmp_path / "elsewhere", tmp_path / "out/a.txt")
    (tmp_path / "out/a (2).txt").mkdir()
    file = File.from_bytes(b"x", name="a.txt")
    assert file.save(tmp_path / "out").name == "a (3).txt"
    assert file.save(tmp_path / "out").name == "a (3).txt"
    assert not (tmp_path / "elsewhere").exists()
