"""What the page of the skills is told of contracts and of reloads."""

import json

import skillpin
from kit import CHECKOUT, add_work, wait_for, work
from skillpin_plugins.web.catalog import read_catalog
from skillpin_plugins.web.reloads import Reloads

ODD = """
inputs:
  tree: {type: object, properties: {anything: true, children: {type: array, items: {$ref: "#/$defs/node"}}}, $defs: {node: {type: object, properties: {next: {$ref: "#/$defs/node"}}}}}
  either: {anyOf: [{type: string, maxLength: 3}, {type: integer, minimum: 1}]}
  pair: {type: array, prefixItems: [{type: string}, {type: number}], uniqueItems: true}
  prices: {type: object, additionalProperties: {type: number, exclusiveMinimum: 0}}
  scans: "file[]"
"""


def test_a_contract_is_told_at_every_depth_and_no_skill_is_too_odd_or_too_broken_for_that(project):
    project.write("skillpin.yaml", f"packs: {json.dumps([str(CHECKOUT / 'skill_packs'), 'skill_packs'])}")
    project.skill("odd", ODD, "def main(**inputs): pass")
    broken = (
        "inputs: {a: {type: 7, properties: 7, enum: 7}, b: nonsense}\nchecks: 7\nretry: [a]\nrequires: [7, {}, x/y@1]"
    )
    project.skill("broken", broken, "def main(:", pack="other")
    with skillpin.Project(project.root) as opened:
        catalog = read_catalog(opened)
    assert {"other/broken", "logs/report"} <= json.loads(json.dumps(catalog.skills)).keys()
    assert [(field["path"], field["need"], *field["bounds"]) for field in catalog.skills["demo/odd"][0]["inputs"]] == [
        ("tree", ""),
        ("tree.anything", "optional"),
        ("tree.children", "optional"),
        ("tree.children[]", ""),
        ("tree.children[].next", "optional"),
        ("either", ""),
        ("either", "either", "length at most 3"),
        ("either", "either", "at least 1"),
        ("pair", "", "uniqueItems: true"),
        ("pair[0]", ""),
        ("pair[1]", ""),
        ("prices", ""),
        ("prices.*", "", "over 0"),
        ("scans", ""),
    ]


def test_a_flow_that_is_held_is_listed_once_and_other_changes_go_by_their_own_files(project):
    add_work(project)
    project.flow("steps:\n" + work("a"))
    reloads = Reloads(project.root)

    class Observer:
        @skillpin.hookimpl
        def skillpin_observe(self, event):
            reloads.observe(event)

    def after(file, text):
        project.write(file, text)
        wait_for(lambda: any(file in change["files"] for change in list(reloads.changes)))

    with skillpin.Project(project.root, watch=True, plugins=[Observer()]):
        after("flows/main.yaml", "steps: [")
        after("flows/good.yaml", "steps:\n" + work("a"))
        after("flows/new.yaml", "steps: {a: {uses: demo/none@1.0.0}}")
    assert [(change["state"], change["files"]) for change in reloads.changes] == [
        ("broken", ["flows/new.yaml"]),
        ("live", ["flows/good.yaml"]),
        ("held", ["flows/main.yaml"]),
    ]
