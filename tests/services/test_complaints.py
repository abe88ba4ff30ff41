"""The pack `complaints` as its README has it: from its wheel, with the real `knowledge` and a real embedding model."""

import asyncio
import json
import re
import shlex
import shutil
import subprocess
import tomllib

import pytest

import skillpin
from kit import CHECKOUT, ENVIRONMENT, finish, short_replies
from once import model_cache
from scripted import ScriptedModel
from test_docs import BLOCK, shell

pytestmark = pytest.mark.services

PACK = CHECKOUT / "skill_packs/complaints"
README = (PACK / "README.md").read_text()
(_, _, SETTINGS), (_, _, COMMANDS), *_ = BLOCK.findall(README)
BUILD, INSTALL, SERVE, ENGLISH, CHINESE = COMMANDS.splitlines()

CHINESE_LETTER = """\
To: teahouse@example.org
Subject: 您的订单 C-2001

尊敬的示例茶馆：

很抱歉您收到的两个杯子有裂纹[E1]。我们将为您退款90元[E3]。

处理结果：退款 90.00 CNY，商品为 2 x 青瓷杯 (CUP-3)。

客户服务部

[E1] 订单 C-2001
[E3] 政策 售后.md
"""


@pytest.fixture
def configure(project, env, tmp_path_factory, monkeypatch):
    """Installs the packs and starts the stand-ins. The function writes the settings, with this `models` section."""
    monkeypatch.setitem(ENVIRONMENT, "HF_HOME", str(model_cache(tmp_path_factory)))
    monkeypatch.setenv("HF_HOME", ENVIRONMENT["HF_HOME"])
    for pack in ("complaints", "knowledge"):
        shutil.copytree(CHECKOUT / "skill_packs" / pack, project.root / "skill_packs" / pack)
    assert shell(f"{BUILD} && {INSTALL} && echo done", project, env) == "done\n"

    arguments = shlex.split(re.sub(r"\d{4}", "0", SERVE).rstrip("&"))[1:]
    standins = subprocess.Popen([env.python, *arguments], stdout=subprocess.PIPE, text=True)
    settings = SETTINGS[SETTINGS.index("\nhttp:") :]
    for address in re.findall(r"http://127[^\"]+", settings):
        settings = settings.replace(address, standins.stdout.readline().split()[1])
    yield lambda models: project.write("skillpin.yaml", models + settings)
    standins.terminate()
    finish(standins)


def run(project, command):
    return json.loads(finish(project.start(*shlex.split(command)[1:], "--json"), seconds=600).out)


def cards(order, quote):
    return {"cards": [{"problem": "damaged", "order": order, "batch": None, "quote": quote}]}


def test_it_runs_from_its_readme_in_both_languages_and_sends_back_a_letter_that_drifts(project, configure):
    replacement = {"kind": "replacement", "sku": "MUG-1", "quantity": 2, "amount": 0}
    refund = {"kind": "refund", "sku": "CUP-3", "quantity": 2, "amount": 90}
    faithful = "We are sorry that your mugs arrived cracked [E1]. We will replace them [E3]."
    with ScriptedModel() as model:
        configure(model.settings())
        model.replies += [
            cards("A-1042", "Two mugs arrived cracked"),
            {"remedy": replacement, "body": "Thank you for your interest in our spring range [E1, E3]."},
            {"remedy": replacement, "body": faithful},
            cards("C-2001", "两个杯子收到时已经裂了"),
            {"remedy": refund, "body": CHINESE_LETTER.split("\n\n")[2]},
        ]
        assert faithful in str(run(project, ENGLISH)["questions"])
        assert "The letter has drifted from the complaint" in model.said(2)
        assert run(project, CHINESE)["status"] == "paused"
        model.shutdown()
    assert project.read(project("answer", "chinese", "yes", "--json").json["outputs"]["file"]) == CHINESE_LETTER

    (score,) = project("stats", "--json").json["scores"]
    assert score["count"] == 3
    assert score["lowest"] < 0.62 < score["highest"]


@pytest.mark.long
def test_the_readme_has_the_results_on_the_labelled_pairs(project, configure):
    project.write("skillpin.yaml", configure("").read_text() + "packs: [skill_packs/complaints]\n")
    pairs = tomllib.loads((PACK / "samples/drift-pairs.toml").read_text())

    def is_sent_back(pair, label):
        inputs = {"body": pair[label], **cards(None, pair["complaint"])}
        return not asyncio.run(opened.run("complaints/drift@1.0.0", inputs)).outputs["ok"]

    with skillpin.Project(project.root) as opened:
        counts = [
            str(sum(is_sent_back(pair, label) for pair in pairs[half]))
            for label in ("faithful", "other", "unrelated")
            for half in ("choose", "hold_out")
        ]
    assert counts == re.findall(r"(\d+) of 12", README)


@pytest.mark.long
def test_a_real_writer_gets_to_a_letter_or_a_declared_error(project, configure, local_model):
    configure(short_replies(local_model))
    ended = run(project, ENGLISH)
    if ended["status"] == "paused":
        outputs = project("answer", "cracked", "yes", "--json").json["outputs"]
        assert project.read(outputs["file"]) == outputs["letter"]
    else:
        declared = re.findall(r"`([\w-]+)`", "".join(re.findall(r"^\|.*?\|", README.split("Error code")[1], re.M)))
        assert ended["error"]["code"] in declared
        assert not (project.root / "outbox").exists()
