"""A reload imports only what an edit can have reached, and comes to the same end as a check of the whole pack."""

import random
import sys

import pytest

import skillpin
from core.reload.test_reload import serve  # noqa: F401
from kit import ended, skill_files, wait_for

# ruff: noqa: F811

pytestmark = pytest.mark.disk

PACK = "skill_packs/demo"


def skill(name, head="", body="1", returns="int", keys=""):
    return f"import skillpin\n{head}\n@skillpin.skill({keys})\ndef {name}() -> {returns}:\n    return {body}\n"


class Editor:
    """A served pack that has passed one reload. Besides `files` it has `it` in YAML, and `edited` and `other`."""

    def __init__(self, project, serve, files, has_contracts=False):
        self.project = project
        self.saves = 0
        for file, text in {"edited.py": skill("edited"), "other.py": skill("other"), **files}.items():
            project.write(f"{PACK}/{file}", text)
        if has_contracts:
            with skillpin.Project() as opened:
                opened.fix()
        self.served = serve()
        assert self.save("edited.py") == []

    def write(self, file, text=None):
        """Saves in one step, with a new comment. An empty text deletes the file."""
        self.saves += 1
        path = self.project.root / PACK / file
        if text == "":
            path.unlink()
            return
        text = path.read_text() if text is None else text
        comment = f"\n# {self.saves}\n" if file.endswith((".py", ".yaml")) else ""
        path.parent.mkdir(exist_ok=True)
        self.project.write(".draft", text + comment).replace(path)

    def save(self, file, text=None):
        """Returns the codes of the faults that hold the edit back."""
        self.write(file, text)
        report = self.served.reloaded()
        assert bool(report["held"]) == bool(report["faults"])
        return sorted({fault.code for fault in report["faults"]})

    @property
    def digest(self):
        return self.served.project.skill("demo/it").pack.digest

    def imported(self):
        """The modules of the serving snapshot that have been imported."""
        alias = f"_pack_demo_{self.digest[3:11]}"
        return {name.partition(".")[2] for name in list(sys.modules) if name.startswith(alias)} - {"", "it"}

    def answer(self, name):
        [value] = self.served.start(f"demo/{name}").result(20).outputs.values()
        return value


@pytest.fixture
def edit(project, serve):
    return lambda files=(), **options: Editor(project, serve, dict(files), **options)


MODELS = """
import enum, logging, re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated
import yaml
from pydantic import BaseModel, Field
if TYPE_CHECKING:
    import numpy
log = logging.getLogger(__name__)
WORD = re.compile("a+")
class Size(enum.Enum):
    SMALL = enum.auto()
@dataclass(frozen=True)
class Box:
    items: list[str] = field(default_factory=list)
class Order(BaseModel):
    n: Annotated[int, Field(ge=0)] = 1
def dump(value, dumper: yaml.Dumper | None = None):
    return yaml.safe_dump(value)
if __name__ == "__main__":
    print(dump(1))
"""


@pytest.mark.parametrize("has_contracts", [False, True])
def test_only_the_edited_skill_is_imported_although_it_shares_models(project, edit, has_contracts):
    uses_models = "from .models import Order"
    files = {
        "__init__.py": "__version__ = '1.0.0'",
        "models.py": MODELS,
        "edited.py": skill("edited", uses_models),
        "other.py": skill("other", uses_models, "Order()", "Order"),
    }
    editor = edit(files, has_contracts=has_contracts)
    assert (project.root / PACK / "contracts.json").exists() == has_contracts
    assert editor.imported() == {"edited", "models", "other", "it.code"}
    for _ in range(2):
        assert editor.save("edited.py") == []
        assert list(editor.served.project.skill("demo/other").outputs.names) == ["n"]
        assert editor.served.project.faults() == []
        assert editor.imported() == {"edited", "models"}
    for file in ("it/code.py", "it/skill.yaml"):
        assert editor.save(file) == []
        assert editor.imported() == {"it.code"}
    assert editor.save("models.py", MODELS.replace("    n: ", "    m: ")) == (
        ["stale-contract"] if has_contracts else []
    )


def test_an_added_skill_is_the_only_one_imported(edit):
    editor = edit()
    assert editor.save("added.py", skill("added")) == []
    assert editor.imported() == {"added"}


def test_a_skill_that_was_not_imported_runs_the_serving_snapshot_with_fresh_state(edit):
    counts = skill("other", "CALLS = []", "CALLS.append(1) or len(CALLS)")
    editor = edit({"other.py": counts})
    assert [editor.answer("other"), editor.answer("other")] == [1, 2]
    assert editor.save("edited.py") == []
    assert editor.save("other.py", skill("other", "import nowhere", "7")) == ["import-failed"]
    assert "other" not in editor.imported()
    assert editor.answer("other") == 1


@pytest.mark.parametrize(
    ("head", "files", "file"),
    [
        ("from .a import N", {"a.py": "N = 1"}, "a.py"),
        ("from demo.a import N", {"a.py": "from .b import N", "b.py": "N = 1"}, "b.py"),
        ("from . import N", {"__init__.py": "N = 1"}, "__init__.py"),
        ("from .a import N", {"a/__init__.py": "from .b import N", "a/b.py": "N = 1"}, "a/b.py"),
        ("from .a import *\nM = N", {"a.py": "N = 1"}, "a.py"),
        ("from .a import *\nM = b.N", {"a/__init__.py": "__all__ = ['b']", "a/b.py": "N = 1"}, "a/b.py"),
        ("import demo.a\nM = demo.a.N", {"a.py": "N = 1"}, "a.py"),
        ("import demo\nM = demo.edited.N", {"edited.py": skill("edited", "N = 1")}, "edited.py"),
        ("def f():\n    from .a import N\nf()", {"a.py": "N = 1"}, "a.py"),
        ("import importlib\nimportlib.import_module('demo.' + 'a').N", {"a.py": "N = 1"}, "a.py"),
        (
            "import pathlib\nassert '1' in pathlib.Path(__file__).with_name('n.txt').read_text()",
            {"n.txt": "1"},
            "n.txt",
        ),
        ("from .a import N", {"a.py": "N = 1"}, "a/__init__.py"),
    ],
    ids=[
        *("shared", "transitive", "__init__", "subpackage", "star", "star of modules", "dotted", "through the package"),
        *("in a function", "by name", "data file", "added file shadows"),
    ],
)
def test_an_edit_that_breaks_an_unchanged_skill_is_held(edit, head, files, file):
    editor = edit({"other.py": skill("other", head), **files})
    assert editor.save(file, "pass") == ["import-failed"]
    assert editor.answer("other") == 1


def test_a_deleted_module_is_missed(edit):
    editor = edit({"other.py": skill("other", "from .a import N"), "a.py": "N = 1"})
    assert editor.save("a.py", "") == ["import-failed"]


@pytest.mark.parametrize(
    "mischief",
    [
        "from .shared import TYPES\nTYPES.clear()",
        "from .shared import TYPES\ndel TYPES['n']",
        "from . import shared\nshared.TYPES = {}",
        "from .shared import forget\n@forget\ndef f(): ...",
        "from .shared import Base\nclass Mine(Base): ...",
        "import importlib\nimportlib.import_module('demo.shared').TYPES.clear()",
    ],
)
def test_an_edit_that_breaks_another_skill_through_a_shared_module_is_held(edit, mischief):
    shared = "TYPES = {'n': int}\ndef forget(f): TYPES.clear()\n"
    if "Base" in mischief:
        shared += "class Base:\n    def __init_subclass__(cls): TYPES.clear()"
    editor = edit({"shared.py": shared, "other.py": skill("other", "from .shared import TYPES\nT = TYPES['n']")})
    assert editor.save("edited.py", skill("edited", mischief)) == ["import-failed"]


def test_modules_that_register_themselves_are_still_imported(edit):
    files = {
        "shared.py": "NAMES = []\ndef register(f):\n    NAMES.append(f)",
        "other.py": skill("other", "from .shared import register\n@register\ndef f(): ..."),
        "edited.py": skill("edited", "from .shared import NAMES", "len(NAMES)"),
    }
    editor = edit(files)
    assert editor.save("edited.py") == []
    assert editor.answer("edited") == 1
    assert "it.code" not in editor.imported()


def test_a_shared_module_that_runs_code_is_imported_for_its_first_skill_and_spares_the_others(edit):
    files = {
        "shapes.py": "Count = int",
        "client.py": "import threading\nfrom .shapes import Count\nLOCK = threading.Lock()\nKind = type(1)",
        "a_lazy.py": skill("a_lazy", "def late():\n    from .client import LOCK"),
        "b_first.py": skill("b_first", "from .client import LOCK"),
        "other.py": skill(
            "other", "from .client import LOCK\nfrom .shapes import Count", "int(LOCK.locked())", "Count"
        ),
        "quoted.py": skill("quoted", "from .client import Kind", returns="'Kind'"),
        "typed.py": skill("typed", "from .client import Kind", returns="Kind"),
    }
    editor = edit(files)
    assert editor.save("edited.py") == []
    assert editor.imported() == {"edited", "client", "shapes", "a_lazy", "b_first", "quoted", "typed"}
    assert editor.answer("other") == 0


def test_a_name_that_an_edit_takes_away_from_afar_is_missed(edit):
    files = {
        "flags.py": "ON = [1]",
        "maybe.py": "from .flags import ON\nif ON:\n    def f(): ...",
        "first.py": skill("first", "from . import maybe"),
        "other.py": skill("other", "from .maybe import f"),
    }
    assert edit(files).save("edited.py", skill("edited", "from .flags import ON\nON.clear()")) == ["import-failed"]


def test_a_contract_follows_what_another_module_registers(edit):
    files = {
        "shared.py": "TYPES = {'n': int}",
        "edited.py": skill("edited", "from .shared import TYPES\nTYPES['n'] = str"),
        "other.py": skill("other", "from .shared import TYPES", returns="TYPES['n']"),
    }
    editor = edit(files)
    assert editor.save("it/code.py") == []
    assert editor.imported() == {"it.code", "edited", "shared", "other"}
    assert editor.save("edited.py", skill("edited")) == []
    assert editor.served.project.skill("demo/other").outputs.schema["properties"]["result"]["type"] == "integer"


def test_modules_that_import_each_other_are_imported_in_the_same_order_as_ever(edit):
    files = {"a.py": skill("a", "N = 1\nfrom .b import M"), "b.py": skill("b", "from .a import N\nM = 2", "M")}
    editor = edit(files)
    assert editor.save("edited.py") == []
    assert editor.answer("b") == 2


@pytest.mark.parametrize(
    "head",
    [
        "import os\nPATH = os.environ['PATH']",
        "from .compat import environ\nPATH = environ['PATH']",
        "from .compat import Handler\nclass Mine(Handler): ...",
        "import atexit\n@atexit.register\ndef f(): ...",
        "def dict(): print()\nD = dict()",
        "def f(x=print()): ...",
        "class A:\n    print()",
        "try:\n    import nowhere\nexcept ImportError:\n    pass",
    ],
)
def test_a_module_that_does_more_than_define_is_imported_on_every_reload(edit, head):
    compat = "from os import environ\nfrom socketserver import BaseRequestHandler as Handler"
    editor = edit({"other.py": skill("other", head), "compat.py": compat})
    assert editor.save("edited.py") == []
    assert editor.imported() - {"compat"} == {"edited", "other"}


@pytest.mark.parametrize("change", ["pack.yaml", "data file", "settings", "lock", "library"])
def test_after_a_change_that_may_bear_on_any_skill_the_whole_pack_is_checked(project, edit, change, monkeypatch):
    (site := project.root / ".site").mkdir()
    monkeypatch.syspath_prepend(site)
    project.flow("steps: {a: {uses: demo/edited@1.0.0}}")
    editor = edit()
    if change == "settings":
        project.write("skillpin.yaml", "durability: full")
        editor.served.reloaded()
    elif change == "lock":
        assert project("lock").code == 0
        editor.served.reloaded()
    elif change == "library":
        (site / "latecomer-1.0.dist-info").mkdir()
    edits = {"pack.yaml": ["pack.yaml"], "data file": ["n.txt", "1"]}
    assert editor.save(*edits.get(change, ["edited.py"])) == []
    assert editor.imported() == {"edited", "other", "it.code"}
    assert editor.save("edited.py") == []
    assert editor.imported() == {"edited"}


@pytest.mark.parametrize(
    "user",
    [
        skill("other", keys="requires='demo/edited@1.0.0'"),
        skill("other", "", "skillpin.use('demo/edited@1.0.0') and 1"),
    ],
    ids=["requires", "use"],
)
def test_an_edit_that_takes_away_what_an_unchanged_skill_uses_is_held(edit, user):
    editor = edit({"other.py": user})
    assert editor.save("edited.py", skill("edited", keys="'2.0.0'")) == ["unknown-version"]


def test_a_skill_that_uses_another_pack_is_checked_against_that_pack_as_it_is_now(project, edit):
    project.skill("it", "", "def main(): ...", pack="far")
    editor = edit({"other.py": skill("other", keys="requires='far/it@1.0.0'")})
    project.write(".draft", skill_files("it", "", "", "2.0.0")["it/skill.yaml"]).replace(
        "skill_packs/far/it/skill.yaml"
    )
    editor.served.reloaded()
    assert editor.save("edited.py") == []  # The pack was broken before this edit, which is therefore not held.
    assert editor.imported() == {"edited", "other"}


def test_a_skill_that_takes_config_is_checked_on_every_reload(edit):
    code = "import skillpin\nclass Settings(skillpin.Config):\n    n: int = 1\n@skillpin.skill\ndef other(settings: Settings) -> int: return settings.n"  # fmt: skip
    editor = edit({"other.py": code})
    assert editor.save("edited.py") == []
    assert editor.imported() == {"edited", "other"}


MODULES = ["a", "b", "c", "d", "e"]


def random_edit(choose):
    """A file and its text. Each module may have a type `T`, a number `N`, a registry `R` and a skill."""
    name = choose.choice(MODULES)
    other = choose.choice([each for each in MODULES if each != name])
    own = [f"T = {choose.choice(['int', 'float'])}", f"N = {choose.randrange(9)}", "R = {'T': int}"]
    borrowed = [
        *[""] * 4,
        *[f"from .{other} import T", f"from demo.{other} import N"] * 2,
        f"from .{other} import R as S\nT = S['T']",
        f"from .{other} import R as S\nS['T'] = float",
        f"from .{other} import *",
        f"from . import {other} as m\nN = m.N + 1",
        f"import importlib\nN = importlib.import_module('demo.{other}').N",
        "from . import N",
        f"from .{other} import R as S\nS['N'] = N",
        *[f"from .{other} import R as S\ndef late(): return S.get('N', 0)"] * 3,
        "import pathlib\nN = int(pathlib.Path(__file__).with_name('n.txt').read_text())",
    ]
    head = "\n".join([*own[choose.random() < 0.15 :], choose.choice(borrowed)])
    contract = f"outputs: {{n: {choose.choice(['number', '{}', '{type: number, minimum: 0}'])}}}"
    return choose.choice(
        [
            *[(f"{name}.py", skill(name, head, "late()" if "late" in head else "N", "T"))] * 8,
            ("__init__.py", f"N = {choose.randrange(9)}"),
            ("n.txt", choose.choice("12x") + " " * choose.randrange(999)),
            ("it/code.py", f"from ..{other} import N, T\ndef main() -> T: return N"),
            ("it/skill.yaml", skill_files("it", contract, "")["it/skill.yaml"]),
        ]
    )


def errors(faults):
    return {(fault.file, fault.line, fault.code) for fault in faults if fault.severity == "error"}


def contracts_of(project):
    return {each.pin: each.outputs.schema for each in project.skills() if each.pin.pack == "demo"}


@pytest.mark.parametrize(
    ("seed", "edits"), [(0, 30), *(pytest.param(seed, 80, marks=pytest.mark.long) for seed in (1, 2))]
)
def test_after_random_edits_the_faults_contracts_and_answers_are_those_of_a_fresh_load(project, edit, seed, edits):
    choose = random.Random(seed)
    files = {f"{name}.py": skill(name, "T = int\nN = 0\nR = {'T': int}", "N", "T") for name in MODULES}
    editor = edit({**files, "__init__.py": "N = 0", "n.txt": "0"})
    served, held, spared, pending = editor.served, 0, 0, []
    for _ in range(edits):
        file, text = pending.pop() if pending else random_edit(choose)
        good = project.read(f"{PACK}/{file}")
        editor.write(file, text)
        with skillpin.Project() as fresh:
            digest, faults, contracts = fresh.skill("demo/it").pack.digest, errors(fresh.check()), contracts_of(fresh)
            asked = [] if faults else choose.sample([*MODULES, "it"], 3)
            answers = [value for name in asked for value in ended(fresh.run(f"demo/{name}")).outputs.values()]
        if faults:
            while errors((report := served.reloaded())["faults"]) != faults:
                assert editor.digest != digest
            assert report["held"] == ["demo"]
            held += 1
            pending.append((file, good + " "))
        else:
            wait_for(lambda digest=digest: editor.digest == digest)
            spared += not editor.imported() >= set(MODULES)
            assert contracts_of(served.project) == contracts
            assert [editor.answer(name) for name in asked] == answers
    assert held
    assert spared
