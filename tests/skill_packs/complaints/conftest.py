import json
import runpy

import pytest

from kit import CHECKOUT, Folder, ended, open_with_pack
from scripted import ScriptedModel

PACK = CHECKOUT / "skill_packs/complaints"
start = runpy.run_path(PACK / "src/skillpin_complaints/standins.py")["start"]
SEARCH = """
import pathlib, re, skillpin
def main(folder, query, limit, as_of):
    found = []
    for path in sorted(pathlib.Path(folder).iterdir()):
        until = re.search(r"valid_until: (.*)", text := path.read_text())
        if query in text and (not until or until[1] >= as_of):
            found.append({"source": path.name, "text": text.split("---")[-1], "score": 1, "valid_until": until and until[1]})
    if not found:
        raise skillpin.SkillError("nothing is valid", "NO_VALID_SOURCE", {"left_out": []})
    return {"passages": found[:limit]}
"""


class Desk:
    """An open project with the pack, its stand-in services, a scripted model and a small pack in place of `knowledge`."""

    samples = PACK / "samples"

    def __init__(self, root, model):
        self.model, self.folder = model, Folder(root)
        self.services = {name: start(name, 0) for name in ("mes", "orders")}
        http = {name: {"url": f"http://127.0.0.1:{server.server_port}"} for name, server in self.services.items()}
        contract = "inputs: {folder: string, query: string, limit: integer, as_of: string}\noutputs: {passages: array}"
        self.folder.skill("search", contract, SEARCH, pack="knowledge")
        self.folder.skill("search", contract, SEARCH, pack="knowledge", version="1.1.0", folder="search_new")
        contract = "inputs: {text: string, others: array, embeddings: string}\noutputs: {cosines: array}"
        self.folder.skill(
            "similarity", contract, "def main(text, others, embeddings): return {'cosines': [1]}", pack="knowledge"
        )
        self.project = open_with_pack(root, "complaints", f"{model.settings()}http: {json.dumps(http)}\n")

    def stop(self, name):
        self.services[name].shutdown()
        self.services[name].server_close()

    def restart(self, name):
        self.services[name] = start(name, self.services[name].server_port)

    def do(self, method, *arguments):
        return ended(getattr(self.project, method)(*arguments))

    def run(self, name, **inputs):
        return self.do("run", f"complaints/{name}@1.0.0", inputs)


@pytest.fixture(scope="session")
def open_desk(tmp_path_factory):
    with ScriptedModel() as model:
        desk = Desk(tmp_path_factory.mktemp("complaints"), model)
        with desk.project:
            yield desk
        for name in desk.services:
            desk.stop(name)
        model.shutdown()


@pytest.fixture
def desk(open_desk, project):
    open_desk.model.replies.clear()
    open_desk.model.requests.clear()
    return open_desk
