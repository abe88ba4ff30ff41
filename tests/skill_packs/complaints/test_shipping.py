"""examples/shipping, by the commands of its README."""

import shlex
import shutil

import pytest

import skillpin
from eventkit import statuses, worker
from kit import CHECKOUT, wait_for
from test_docs import BLOCK

EXAMPLE = "examples/shipping"
SETTINGS, COMMANDS, LABEL = (text for *_, text in BLOCK.findall((CHECKOUT / EXAMPLE / "README.md").read_text()))
RUN, ANSWER, _ = (shlex.split(line, comments=True)[1:] for line in COMMANDS.splitlines())
CARDS = {"cards": [{"problem": "damaged", "order": "A-1042", "batch": "B-771", "quote": "Two mugs arrived cracked"}]}
REPLACEMENT = {
    "remedy": {"kind": "replacement", "sku": "MUG-1", "quantity": 2, "amount": 0},
    "body": "We are sorry about the mugs [E1], and will replace them [E4].",
}
NOTHING = {"remedy": {"kind": "none", "sku": None, "quantity": 0, "amount": 0}, "body": "We are sorry [E1, E4]."}


@pytest.fixture(autouse=True)
def checkout(project, desk):
    shutil.copytree(CHECKOUT / EXAMPLE, project.root / EXAMPLE)
    shutil.copytree(desk.folder.root / "skill_packs", project.root / "skill_packs")
    shutil.copytree(desk.samples, project.root / "skill_packs/complaints/samples")
    project.write("skillpin.yaml", desk.folder.read("skillpin.yaml") + SETTINGS)


def test_an_approved_replacement_gets_its_label(project, desk):
    desk.model.replies += [CARDS, REPLACEMENT]
    assert (project(*RUN).code, project(*ANSWER).code, (project.root / "labels").exists()) == (3, 0, False)
    with worker(project), skillpin.Project(project.root) as opened:
        wait_for(lambda: statuses(opened) == ["succeeded"], 60, 0.05)
    assert [path.read_text() for path in (project.root / "labels").iterdir()] == [LABEL]


@pytest.mark.parametrize(("reply", "yes", "status"), [(REPLACEMENT, False, "failed"), (NOTHING, True, "succeeded")])
def test_a_no_or_another_remedy_publishes_nothing(project, desk, reply, yes, status):
    desk.model.replies += [CARDS, reply]
    samples = {"path": str(desk.samples / "cracked.eml"), "policies": str(desk.samples / "policies")}
    run = project.do("answer", project.run(f"{EXAMPLE}/desk.yaml", **samples).id, yes)
    assert (run.status, run.steps["request"]["attempts"]) == (status, 0)
