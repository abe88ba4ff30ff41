"""The pack `knowledge`, isolated, from its wheel, with LlamaIndex from the package index and a real model."""

import asyncio
import json
import select
import shutil
import socket
from importlib.util import find_spec

import pytest

import skillpin
import test_docs
from kit import CHECKOUT, ENVIRONMENT, Folder, build_wheel
from once import once

pytestmark = pytest.mark.services

PACK = CHECKOUT / "skill_packs/knowledge"
PIN = "knowledge/search@1.0.0"


def run(project, folder, query, **inputs):
    try:
        return asyncio.run(project.run(PIN, {"folder": str(folder), "query": query, **inputs})).outputs["passages"]
    except skillpin.RunError as error:
        return error.run.error


def sources(passages):
    return [passage["source"] for passage in passages]


def test_it_runs_from_its_readme_and_with_a_model_in_a_folder(project, env, request, monkeypatch):
    shutil.copytree(PACK, project.root / "skill_packs/knowledge")
    monkeypatch.setitem(ENVIRONMENT, "HF_HOME", str(project.root / "models"))
    offline = test_docs.shell
    monkeypatch.setattr(test_docs, "shell", lambda command, *more: offline(f"unset PIP_NO_INDEX; {command}", *more))
    test_docs.test_examples(PACK / "README.md", project, env, request)
    assert find_spec("llama_index") is None

    (model,) = project.root.glob("models/hub/*/snapshots/*")
    with skillpin.Project(project.root) as opened:
        found = run(opened, PACK / "samples/policies", "money back if broken", embeddings=str(model))
        assert sources(found) == ["refunds.md", "shipping.md", "warranty-zh.md"]
        assert run(opened, PACK / "samples/policies", "refund", embeddings=str(PACK))["code"] == "BAD_MODEL"


def install(root):
    folder = Folder(root)
    folder.write("skillpin.yaml", json.dumps({"isolate": {"knowledge": str(build_wheel(PACK, root))}}))
    assert "NOT_FOUND" in folder("run", PIN, "-i", "folder=none", "-i", "query=x").err


@pytest.fixture(scope="module")
def isolated(tmp_path_factory):
    """An open project, whose worker stays warm. A download would have to ask its proxy, which never answers."""
    root = once(tmp_path_factory, "knowledge", install)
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


def test_embeddings_without_the_extra_name_it(search):
    error = search("refund", embeddings="some-model")
    assert (error["code"], "[embeddings]" in error["message"]) == ("NO_EMBEDDINGS", True)
