"""The pack `complaints` as its README has it: from its wheel, with the real `knowledge` and a real model."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from kit import CHECKOUT, finish, short_replies
from test_docs import BLOCK, shell

pytestmark = pytest.mark.services

README = (CHECKOUT / "skill_packs/complaints/README.md").read_text()
SAMPLES = "skill_packs/complaints/samples"


def test_it_runs_from_its_readme_to_a_letter_or_a_declared_error(project, env, local_model, request):
    for pack in ("complaints", "knowledge"):
        shutil.copytree(CHECKOUT / "skill_packs" / pack, project.root / "skill_packs" / pack)
    (_, _, settings), (_, _, commands), *_ = BLOCK.findall(README)
    build, install, serve, handle = commands.splitlines()
    assert shell(f"{build} && {install} && echo done", project, env) == "done\n"

    arguments = shlex.split(re.sub(r"\d{4}", "0", serve).rstrip("&"))[1:]
    standins = subprocess.Popen([env.python, *arguments], stdout=subprocess.PIPE, text=True)
    request.addfinalizer(lambda: (standins.terminate(), finish(standins)))
    for address in re.findall(r"http://127[^\"]+", settings):
        settings = settings.replace(address, standins.stdout.readline().split()[1])
    project.write("skillpin.yaml", short_replies(local_model) + settings[settings.index("\nhttp:") :])

    # The model may not get this far, so the real `knowledge` is asked without it.
    card = {"problem": "damaged", "order": "A-1042", "batch": "B-771", "quote": "cracked"}
    inputs = [f"cards={json.dumps([card])}", f"policies={SAMPLES}/policies", "as_of=2030-01-01"]
    found = project("run", "complaints/investigate@1.0.0", "--json", *(f"--input={each}" for each in inputs))
    sources = [item["source"] for item in found.json["outputs"]["case"]["evidence"]]
    assert sources == ["order A-1042", "shipment of A-1042", "batch B-771", "policy goods.md"]

    process = project.start(*shlex.split(handle)[1:], "--json")
    request.addfinalizer(process.kill)
    run = json.loads(process.communicate(timeout=600)[0])
    if run["status"] == "paused":
        outputs = project("answer", "cracked", "yes", "--json").json["outputs"]
        assert project.read(outputs["file"]) == outputs["letter"]
    else:
        declared = re.findall(r"`([\w-]+)`", "".join(re.findall(r"^\|.*?\|", README.split("Error code")[1], re.M)))
        assert run["error"]["code"] in declared
        assert not (project.root / "outbox").exists()

    assert shell("skillpin test skill_packs/complaints", project, env).strip() == "8 passed, 0 failed"
