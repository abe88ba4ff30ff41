"""contracts.json, and `check --fix`."""

import json

import pytest

import skillpin

FILE, CONTRACTS = "skill_packs/shop.py", "skill_packs/shop.contracts.json"
SHOP = '''\
import skillpin
from pydantic import BaseModel, Field
open("log", "a").write("imported\\n")
class Money(BaseModel):
    cents: int = Field(description="Whole cents.")
    tags: dict = Field(default_factory=dict)
@skillpin.skill("1.2.0", effects="none")
def total(parts: list[Money]) -> int:
    """Add up."""
    return sum(part.cents for part in parts)
@skillpin.skill
def cheaper(a: Money, b: Money) -> bool:
    return a.cents < b.cents
'''


def fix(*paths):
    with skillpin.Project() as opened:
        report = opened.fix(*paths)
        return report.data, [fault.code for fault in dict.fromkeys([*report.faults, *opened.check()])]


@pytest.fixture
def shop(project):
    project.write(FILE, SHOP)
    assert fix()[1] == []
    (project.root / "log").unlink()
    return project


def test_shared_models_become_named_types(shop):
    written = json.loads(shop.read(CONTRACTS))
    assert list(written["types"]) == ["Money"]
    assert written["skills"]["cheaper"]["inputs"]["a"] == {"$ref": "#/$defs/Money"}


def test_classes_of_one_name_stay_apart_and_a_skill_yaml_may_use_them(project):
    project.skill("old", "inputs: {item: Item}\noutputs: {n: integer}", "def main(item) -> int: return item['x']")
    for name, kind in (("a", "int"), ("b", "str")):
        classes = f"class Item(BaseModel):\n    x: {kind}\nclass Box(BaseModel):\n    item: Item\n"
        project.write(
            f"skill_packs/demo/{name}.py",
            f"import skillpin\nfrom pydantic import BaseModel\n{classes}@skillpin.skill\ndef {name}(box: Box): return box.item.x",
        )
    assert fix()[1] == []
    assert list(json.loads(project.read("skill_packs/demo/contracts.json"))["types"]) == [
        "Box",
        "Box2",
        "Item",
        "Item2",
    ]
    assert project.run("demo/b", box={"item": {"x": "t"}}).outputs == {"result": "t"}
    project.write("skillpin.yaml", "engine: {memory: {}}")
    assert project.run("demo/old", item={"x": 1}).outputs == {"n": 1}


def test_with_committed_contracts_looking_imports_nothing(shop):
    shop.flow("steps: {a: {uses: shop/total@1.2.0, with: {parts: []}}}")
    with skillpin.Project() as opened:
        opened.lock()
    (shop.root / "log").unlink(missing_ok=True)
    shop.write("old/shop.py", SHOP)
    shop.write("old/shop.contracts.json", shop.read(CONTRACTS))
    with skillpin.Project() as opened:
        assert opened.skill("shop/total").description == "Add up."
        assert opened.effects(opened.skill("shop/total")) == "none"
        assert opened.faults() == []
        assert opened.diff("old/shop.py", FILE).data["bump"] == "none"
        assert opened.sync().faults == []
    assert "shop/cheaper@0.1.0" in shop("list").out
    assert shop.lines() == []


def test_only_a_committed_contract_is_in_the_digest(shop):
    def files():
        with skillpin.Project() as opened:
            skill = opened.skill("shop/total")
            assert skill.inputs.names
            return skill.pack.digest, list(skill.pack.files)

    digest, names = files()
    assert names == ["pack.yaml", "shop.contracts.json", "shop.py"]
    shop.write(CONTRACTS, shop.read(CONTRACTS).replace("\n", "\r\n").encode())
    assert files()[0] == digest
    (shop.root / CONTRACTS).unlink()
    assert files()[1] == ["pack.yaml", "shop.py"]


@pytest.mark.parametrize(
    ("old", "new"), [("Add up.", "Sum up."), ('"1.2.0"', '"1.3.0"'), ("a.cents <", "a.cents <="), ("Money", "Amount")]
)
def test_what_leaves_the_meaning_alone_needs_no_fix(shop, old, new):
    shop.write(FILE, SHOP.replace(old, new))
    assert fix() == ({"files": [], "bump": "none", "skills": []}, [])


def test_another_spelling_of_the_same_schema_is_not_stale(shop):
    written = json.loads(shop.read(CONTRACTS))
    written["types"]["Money"]["title"] = "Money"
    written["types"]["Money"]["properties"]["tags"]["additionalProperties"] = True
    written["skills"]["cheaper"]["inputs"]["a"] = {"allOf": [{"$ref": "#/$defs/Money"}]}
    shop.write(CONTRACTS, json.dumps(written))
    assert fix() == ({"files": [], "bump": "none", "skills": []}, [])


@pytest.mark.parametrize(
    ("old", "new", "bump", "version"),
    [
        ("list[Money])", "list[Money], tax: int = 0)", "minor", "1.3.0"),
        ("list[Money])", "list[Money], tax: int)", "major", "2.0.0"),
        ("-> int", "-> float", "major", "2.0.0"),
        ("Whole cents.", "Cents.", "patch", "1.2.1"),
    ],
)
def test_check_holds_the_code_to_the_file_and_fix_names_the_bump(shop, old, new, bump, version):
    shop.write(FILE, SHOP.replace(old, new))
    fault = shop.check()[0]
    assert (fault.code, fault.severity, fault.line) == ("stale-contract", "error", 8)
    data, codes = fix()
    assert codes == []
    assert data["files"] == [str(shop.root / CONTRACTS)]
    assert (data["skills"][0]["pin"], data["skills"][0]["bump"], data["skills"][0]["version"]) == (
        "shop/total@1.2.0",
        bump,
        version,
    )


SECOND = '@skillpin.skill("2.0.0", name="total")\ndef total_2(parts: list[Money]{}) -> int: ...\n'


@pytest.mark.parametrize("more", ["", ", tax: int"])
def test_a_version_that_is_added_beside_the_first_needs_no_bump(shop, more):
    shop.write(FILE, SHOP + SECOND.format(more))
    data, codes = fix()
    assert codes == []
    assert data["skills"] == [{"pin": "shop/total@2.0.0", "bump": "none", "version": None, "changes": []}]
    assert list(json.loads(shop.read(CONTRACTS))["skills"]) == ["cheaper", "total@1.2.0", "total@2.0.0"]


def test_a_change_to_either_of_two_versions_still_needs_its_bump(shop):
    def bumps():
        return {row["pin"]: row["bump"] for row in fix()[0]["skills"]}

    first = SHOP.replace("-> int", "-> float")
    shop.write(FILE, first + SECOND.format(""))
    assert bumps() == {"shop/total@1.2.0": "major", "shop/total@2.0.0": "none"}
    shop.write(FILE, first + SECOND.format(", tax: int"))
    assert bumps() == {"shop/total@2.0.0": "major"}


def test_a_run_warns_of_a_stale_contract_and_is_refused_if_the_function_no_longer_fits(shop):
    shop.write(FILE, SHOP.replace("list[Money])", "list[Money], tax: int = 0)"))
    with skillpin.Project() as opened:
        assert [(fault.code, fault.severity) for fault in opened.flow("shop/total").faults] == [
            ("stale-contract", "warning")
        ]
    shop.write(FILE, SHOP.replace("list[Money])", "list[Money], tax: int)"))
    with pytest.raises(skillpin.CheckError, match="stale-contract"):
        shop.run("shop/total", parts=[])


def test_a_renamed_function_is_stale_twice_and_the_command_says_what_it_wrote(shop):
    shop.write(FILE, SHOP.replace("def cheaper", "def less"))
    assert [code for code, _ in shop.faults()] == ["stale-contract", "stale-contract"]
    done = shop("check", "--fix")
    assert done.code == 0
    assert done.out.splitlines()[:3] == [f"Wrote {CONTRACTS}.", "shop/cheaper needs a major bump:", "  it was removed"]


@pytest.mark.parametrize("source", [SHOP + "def (", SHOP + "1 / 0", SHOP.replace("b: Money", "b: 'Nothing'")])
def test_broken_code_leaves_the_file_as_it_is(shop, source):
    before = shop.read(CONTRACTS)
    shop.write(FILE, source.replace("-> int", "-> str"))
    assert fix()[1]
    assert shop.read(CONTRACTS) == before


def test_a_damaged_file_is_written_anew_and_a_foreign_one_is_kept(shop):
    before = shop.read(CONTRACTS)
    shop.write(CONTRACTS, before.replace('"types"', '<<<<<<< HEAD\n"types"'))
    assert [(fault.code, fault.line) for fault in shop.check()] == [("bad-contracts", 4)]
    assert fix()[1] == []
    assert shop.read(CONTRACTS) == before
    shop.write(CONTRACTS, '{"tenants": []}')
    assert fix()[1] == ["cannot-fix"]
    assert shop.read(CONTRACTS) == '{"tenants": []}'


BEFORE = """\
# About it.
name: it
version: 1.0.0
python: code.py:main
inputs:
  # Above the text.
  text: {type: string, minLength: 1}  # Not empty.
  size:
    type: integer  # Was whole.
    minimum: 1
    description: "How # many"
  old: string  # No more.
  mode: {type: string, default: a}

outputs:
  words:
    type: integer
    minimum: 0
  card: {type: object, properties: {title: {type: integer, description: Its title}}, required: [title]}
# The end.
"""
AFTER = """\
# About it.
name: it
version: 1.0.0
python: code.py:main
inputs:
  # Above the text.
  text: {type: string, minLength: 1}  # Not empty.
  size:
    type: integer  # Was whole.
    minimum: 1
    description: "How # many"
    maximum: 9
  # No more.
  mode: {type: string, default: b}
  tags: string[]

outputs:
  words:
    type: number
    minimum: 0
  card: {type: object, properties: {title: {type: string, description: Its title}}, required: [title]}
  ok: boolean
# The end.
"""
CODE = """
import dataclasses, typing, pydantic
@dataclasses.dataclass
class Card:
    title: str
@dataclasses.dataclass
class Out:
    words: float
    card: Card
    ok: bool
def main(text: str, size: typing.Annotated[int, pydantic.Field(le=9)], tags: list[str], mode: str = "b") -> Out: ...
"""


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_fix_refreshes_a_skill_yaml_and_keeps_its_comments_and_promises(project, saved):
    project.skill("it", "", CODE)
    path = project.write(
        "skill_packs/demo/it/skill.yaml",
        saved(
            BEFORE.replace("minimum: 1\n", "minimum: 1\n    maximum: 20\n").replace(
                '    maximum: 20\n    description: "How # many"\n', '    description: "How # many"\n    maximum: 20\n'
            )
        ),
    )
    data, codes = fix()
    assert path.read_bytes() == saved(AFTER)
    assert codes == []
    assert data["bump"] == "major"
    assert fix()[0]["files"] == []


def test_fix_adds_the_sides_that_a_skill_yaml_lacks_and_keeps_what_is_open(project):
    project.skill("bare", "", "def main(x: int, y: str = 'é') -> list[int]: ...")
    project.skill("open", "inputs: {x: integer}\noutputs: {y: string}", "def main(**given) -> dict: ...")
    assert fix()[0]["files"] == [str(project.root / "skill_packs/demo/bare/skill.yaml")]
    written = project.read("skill_packs/demo/bare/skill.yaml")
    assert written.endswith('inputs:\n  x: integer\n  y: {type: string, default: "é"}\noutputs:\n  result: integer[]\n')


def test_fields_that_share_an_anchor_are_left_to_their_author(project):
    project.skill("it", "inputs:\n  a: &same\n    type: string\n  b: *same", "def main(a: int, b: str): ...")
    data, codes = fix()
    assert data["files"] == []
    assert "cannot-fix" in codes


def test_a_default_that_looks_like_a_reference_is_written_as_it_is(project):
    source = """
        import dataclasses, skillpin
        @dataclasses.dataclass
        class Card:
            title: str
        @skillpin.skill("1.0.0")
        def link(cards: list[Card], default: dict[str, str] = {"$ref": "Card"}) -> str:
            return default["$ref"]
    """
    project.write("skill_packs/cards/pack.yaml", "name: cards\nversion: 1.0.0")
    project.write("skill_packs/cards/links.py", source)
    assert project("check", "--fix").code == 0
    assert "Card" in json.loads(project.read("skill_packs/cards/contracts.json"))["types"]
    assert project.run("cards/link", cards=[]).outputs == {"result": "Card"}
