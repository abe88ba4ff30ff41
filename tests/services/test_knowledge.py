"""The pack `knowledge`, isolated, from its wheel, with LlamaIndex from the package index and a real model."""

import asyncio
import re
import select
import shutil
import socket

import pytest

import skillpin
import test_docs
from kit import CHECKOUT, ENVIRONMENT, Environment, Folder
from once import model_cache, once
from pdfkit import pdf

pytestmark = pytest.mark.services

PACK = CHECKOUT / "skill_packs/knowledge"
PIN = "knowledge/search@1.1.0"


def run(project, folder, query, pin=PIN, **inputs):
    try:
        return asyncio.run(project.run(pin, {"folder": str(folder), "query": query, **inputs})).outputs["passages"]
    except skillpin.RunError as error:
        return error.run.error


def sources(passages):
    return [passage["source"] for passage in passages]


@pytest.fixture(scope="module")
def root(tmp_path_factory, request):
    """A project in which the README has been run, in English and in Chinese. All tests share its environment."""

    def follow_readme(folder):
        env = Environment(folder / "env")
        project = Folder(folder / "project", env.python)
        shutil.copytree(PACK, project.root / "skill_packs/knowledge")
        offline = test_docs.shell
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(ENVIRONMENT, "HF_HOME", str(model_cache(tmp_path_factory)))
            patch.setattr(test_docs, "shell", lambda command, *more: offline(f"unset PIP_NO_INDEX; {command}", *more))
            test_docs.test_examples(PACK / "README.md", project, env, request)

    return once(tmp_path_factory, "knowledge", follow_readme) / "project"


@pytest.fixture(scope="module")
def multilingual(root, tmp_path_factory):
    """The folder of the model that the README has downloaded."""
    (folder,) = model_cache(tmp_path_factory).glob("hub/*multilingual*/snapshots/*")
    return str(folder)


@pytest.fixture(scope="module")
def isolated(root):
    """An open project, whose worker stays warm. A download would have to ask its proxy, which never answers."""
    with socket.create_server(("127.0.0.1", 0)) as proxy, pytest.MonkeyPatch.context() as patch:
        for name in ("http_proxy", "https_proxy"):
            patch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        patch.setenv("no_proxy", "")
        with skillpin.Project(root) as project:
            yield project
        assert select.select([proxy], [], [], 0)[0] == []


@pytest.fixture
def search(isolated, project):
    """Searches these files, or else the samples."""

    def searching(query, files=None, **inputs):
        for name, text in (files or {}).items():
            project.write(name, text)
        return run(isolated, project.root if files else PACK / "samples/policies", query, **inputs)

    return searching


def test_a_passage_has_its_source_and_date_but_no_front_matter(search):
    (passage,) = search("Refunding damage?")
    assert passage.pop("score") > 0
    text = "# Refunds\n\nA damaged item is refunded in full if you tell us within 30 days of delivery."
    assert passage == {"source": "refunds.md", "text": text, "valid_until": "2099-12-31"}


def test_a_document_is_valid_on_its_last_day_and_not_after(search):
    assert sorted(sources(search("refund", as_of="2020-12-31"))) == ["refunds-2020.md", "refunds.md"]
    assert sources(search("refund", as_of="2021-01-01")) == ["refunds.md"]


def test_a_match_in_expired_documents_alone_fails(search):
    error = search("refund", as_of="2100-01-01")
    assert (error["code"], list(error["data"]["left_out"])) == ("NO_VALID_SOURCE", ["refunds-2020.md", "refunds.md"])


def test_documents_left_out_take_no_place_under_the_limit(search):
    files = {
        "a.md": "---\nvalid_until: 2020-01-01\n---\nrefund refund",
        "b.md": "---\nvalid_until: 03/04/2099\n---\nrefund refund",
        "c/d.txt": "---\nvalid_until: never\n---\nA refund takes about a week.",
        "e.md": "A refund takes about a week.",
    }
    (passage,) = search("refund", {**files, "e/f.md": files["e.md"]}, limit=1)
    assert (passage["source"], passage["valid_until"]) == ("e.md", None)
    assert sources(search("refund", files)) == ["e.md", "c/d.txt", "e/f.md"]


@pytest.mark.parametrize("query", ["保修多久", "维修要收费用吗", "修", "TV的保修"])
def test_it_finds_chinese(search, query):
    assert sources(search(query)) == ["warranty-zh.md"]


@pytest.mark.parametrize("query", ["zebra", "the", "", "???"])
def test_no_match_gives_no_passage(search, query):
    assert search(query) == []


@pytest.mark.parametrize("text", ["", "the", "* * *"])
def test_a_document_without_words_gives_no_passage(search, text):
    assert search("refund", {"a.md": text}) == []


@pytest.mark.parametrize(("filler", "end"), [("Nothing here. ", "Zebras ship free."), ("没有内容", "斑马免运费")])
def test_a_long_document_is_searched_to_its_end(search, filler, end):
    (passage,) = search("zebra 斑马", {"a.md": filler * 3000 + end})
    assert passage["text"].endswith(end)
    assert len(passage["text"]) < 1200


def test_a_long_chinese_sentence_is_searched(search):
    assert search("好", {"a.md": "中" * 200 + "。好。"})[0]["text"].endswith("好。")


def test_a_long_line_loses_and_repeats_no_sentence(search):
    sentences = [f"Zebra number {number} ships free." for number in range(600)]
    passages = search("zebra", {"a.md": " ".join(sentences)}, limit=600)
    found = [each for passage in passages for each in re.split(r"(?<=\.) ", passage["text"])]
    assert sorted(found) == sorted(sentences)


def test_only_the_new_version_reads_a_pdf(isolated):
    folder = PACK / "samples/policies-zh"
    assert sources(run(isolated, folder, "运费")) == ["配送.pdf"]
    assert run(isolated, folder, "运费", pin="knowledge/search@1.0.0") == []


def test_what_cannot_be_read_is_named_and_the_rest_is_searched(isolated, project):
    project.write("a.pdf", pdf("A refund takes a week.", ""))
    project.write("b.pdf", b"<html>")
    project.write("c.md", "")
    found = asyncio.run(isolated.run(PIN, {"folder": str(project.root), "query": "refund"}))
    assert sources(found.outputs["passages"]) == ["a.pdf"]
    assert found.outputs["unread"] == {
        "a.pdf": "page 2, which gave no text. If that is a scan, run OCR on it.",
        "b.pdf": "it is damaged, or is no PDF. Get a new copy.",
        "c.md": "it is empty. Save it again, or remove it.",
    }
    assert "Not everything could be searched: a.pdf, b.pdf, c.md." in str(found.warnings)


@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("东西摔坏了能把钱还我吗", "refunds.md"),
        ("my package has not come", "shipping.md"),
        ("How long is the warranty on an appliance?", "warranty-zh.md"),
    ],
)
def test_a_model_in_a_folder_searches_across_languages(search, multilingual, query, source):
    assert sources(search(query, embeddings=multilingual, limit=1)) == [source]


def test_a_folder_without_a_model_is_refused(search):
    assert search("refund", embeddings=str(PACK))["code"] == "BAD_MODEL"


def test_a_model_gives_the_same_from_onnx_and_from_safetensors(root, tmp_path_factory, monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):  # As they were before `isolated`.
        monkeypatch.setenv(name, ENVIRONMENT.get(name, ENVIRONMENT.get(name.upper(), "")))
    monkeypatch.setenv("HF_HOME", str(model_cache(tmp_path_factory)))
    texts = {"text": "money back if broken", "others": ["A damaged item is refunded.", "Parcels leave today."]}
    with skillpin.Project(root) as project:
        onnx, safetensors = (
            asyncio.run(project.run("knowledge/similarity@1.0.0", {**texts, "embeddings": model})).outputs["cosines"]
            for model in ("Xenova/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2")
        )
    assert safetensors == pytest.approx(onnx, abs=0.002)
    assert onnx[0] > onnx[1] + 0.2
