"""`@skill`: what a decorated function is as a skill, and what is wrong with one."""

import importlib
import json
import subprocess
import sys

import pytest

import skillpin
from kit import CHECKOUT, ENVIRONMENT, ended

FILE = "skill_packs/tools.py"
HEAD = "import skillpin\n"
COUNT = "def count(text: str) -> int:\n    return len(text.split())\n"


def skill_of(pin):
    with skillpin.Project() as opened:
        skill = opened.skill(pin)
        assert not skill.faults
        return skill


def test_ten_functions_need_ten_decorators_and_no_yaml(project):
    project.write(
        FILE, HEAD + "".join(f"@skillpin.skill\ndef add{n}(x: int) -> int: return x + {n}\n" for n in range(10))
    )
    with skillpin.Project() as opened:
        assert opened.check() == []
        results = [ended(opened.run(f"tools/add{n}@0.1.0", {"x": 1})).outputs for n in range(10)]
    assert results == [{"result": n + 1} for n in range(10)]
    assert not list(project.root.glob("skill_packs/**/*.yaml"))


def test_the_function_is_returned_unchanged():
    def count(text: str) -> int: ...

    assert skillpin.skill(count) is count
    assert skillpin.skill("1.0.0", retry=3)(count) is count
    assert vars(count) == {}


@pytest.mark.long
def test_a_type_checker_sees_the_function_itself(project):
    calls = "count('a') + other('a')\ncount(1)\nother(1)\n"
    project.write(
        "typed.py",
        f"{HEAD}@skillpin.skill\n{COUNT}@skillpin.skill('1.0.0', retry=3)\n{COUNT.replace('count', 'other')}{calls}",
    )
    variables = {**ENVIRONMENT, "MYPYPATH": str(CHECKOUT / "core")}
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "typed.py"]
    said = subprocess.run(command, env=variables, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in said.splitlines() if "error:" in line] == ["9", "10"], said


def test_the_decorator_imports_nothing_heavy():
    code = "import sys, skillpin; skillpin.skill(print); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], env=ENVIRONMENT, text=True).split()
    assert [name for name in modules if name.startswith(("skillpin", "pluggy", "pydantic"))] == [
        "skillpin",
        "skillpin.decorator",
    ]


@pytest.mark.parametrize(
    "head",
    [
        "import skillpin\n@skillpin.skill",
        "import skillpin as sp\n@sp.skill()",
        "from skillpin import skill\n@skill",
        "from skillpin import (\n    Context,\n    skill as tool,\n)\n@tool(version='0.1.0')",
        "from skillpin import Context, \\\n    skill as tool\n@tool",
        "from skillpin import *\n@skill",
        "try:\n    from skillpin import skill\nexcept ImportError:\n    skill = lambda function: function\n@skill",
        "import skillpin\ntool = skillpin.skill\n@tool",
        "import functools, skillpin\n@functools.cache\n@skillpin.skill",
        "\ufeffimport skillpin\r\n@skillpin.skill\r",
    ],
)
def test_every_spelling_of_the_decorator(project, head):
    project.write(FILE, f"{head}\n{COUNT}".encode())
    assert project.run("tools/count@0.1.0", text="a b").outputs == {"result": 2}


def test_a_function_of_a_library_becomes_a_skill_without_an_edit(project):
    project.write("skill_packs/tools/pack.yaml", "name: tools\nversion: 2.0.0")
    project.write(
        "skill_packs/tools/library.py", 'def shout(text: str) -> str:\n    "Be loud."\n    return text.upper()'
    )
    project.write(
        "skill_packs/tools/skills.py",
        HEAD + "from . import library\nshout = skillpin.skill(effects='none')(library.shout)",
    )
    assert project.run("tools/shout@2.0.0", text="a").outputs == {"result": "A"}
    assert skill_of("tools/shout").description == "Be loud."


def test_a_file_without_the_decorator_is_never_imported(project):
    trap = "open('log', 'a').write('imported')\n"
    project.write(
        "skill_packs/script.py", trap + "import skillpin  # A skill.\nfrom other import skill\n@skill\ndef f(): ..."
    )
    project.write("skill_packs/plain.py", trap)
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write("skill_packs/demo/helper.py", trap + HEAD)
    project.write("skill_packs/demo/skills.py", f"{HEAD}@skillpin.skill\n{COUNT}")
    with skillpin.Project() as opened:
        assert opened.check() == []
        assert [str(skill.pin) for skill in opened.skills() if skill.pin.pack != "std"] == ["demo/count@1.0.0"]
        assert [pack.name for pack in opened.packs()] == ["demo", "std"]
    assert project.lines() == []


def test_one_pack_mixes_both_styles_and_keeps_two_versions(project):
    project.skill("twice", "inputs: {x: integer}\noutputs: {y: integer}", "def main(x: int) -> int: return 2 * x")
    project.write(
        "skill_packs/demo/more/skills.py",
        """
        import skillpin
        @skillpin.skill(name="next", deprecated="Use 2.0.0.")
        def next_v1(x: int) -> int: return x + 1
        @skillpin.skill("2.0.0", requires=["demo/twice@1.0.0"], checks=[{"that": "outputs.result < 10"}])
        async def next(x: int, ctx: skillpin.Context) -> int:
            return (await ctx.call("demo/twice@1.0.0", {"x": x}))["y"] + 1
        """,
    )
    assert project.run("demo/next@1.0.0", x=3).outputs == {"result": 4}
    assert project.run("demo/next", x=3).outputs == {"result": 7}
    assert project.run("demo/next", x=30).error["code"] == "check-failed"
    assert project.run("skill_packs/demo/more/skills.py:next_v1", x=3).outputs == {"result": 4}


def test_a_one_file_pack_has_its_own_version(project):
    project.write("skill_packs/My Tools.py", f"{HEAD}__version__: str = '3.1.0'\n@skillpin.skill\n{COUNT}")
    assert project.run("my_tools/count@3.1.0", text="a").outputs == {"result": 1}


@pytest.mark.parametrize(
    ("annotation", "value", "outputs"),
    [
        ("", "{'a': 1}", {"result": {"a": 1}}),
        ("-> dict[str, int]", "{'a': 1}", {"result": {"a": 1}}),
        ("-> None", "None", {}),
        ("-> list[Money]", "[Money(1)]", {"result": [{"cents": 1}]}),
        ("-> Money", "Money(1)", {"cents": 1}),
        ("-> Money | None", "None", {"result": None}),
        ("-> Money | None", "Money(1)", {"result": {"cents": 1}}),
    ],
)
def test_a_result_that_names_no_fields_is_the_output_result(project, annotation, value, outputs):
    money = "import dataclasses\n@dataclasses.dataclass\nclass Money:\n    cents: int\n"
    project.write(FILE, f"{HEAD}{money}@skillpin.skill\ndef it() {annotation}: return {value}")
    assert project.faults() == []
    assert project.run("tools/it").outputs == outputs


def test_fields_that_are_written_refine_the_derived_ones(project):
    keys = "inputs={'n': {'type': 'integer', 'minimum': 1}}, outputs={'twice': 'integer'}"
    project.write(FILE, f"{HEAD}@skillpin.skill({keys})\ndef it(n: int, k: int = 2) -> dict: return {{'twice': k * n}}")
    assert project.run("tools/it", n=2).outputs == {"twice": 4}
    with pytest.raises(skillpin.CheckError, match='input "n"'):
        project.run("tools/it", n=0)


def test_a_computed_default_stays_out_of_the_contract(project, monkeypatch):
    monkeypatch.setenv("KEY", "very-secret")
    project.write(
        FILE,
        """
        import enum, os, pathlib, skillpin
        LIMIT, KEY = 5, os.environ["KEY"]
        SIZE = 2 * 8
        class Shade(enum.Enum):
            DARK = "dark"
        @skillpin.skill
        def it(key: str = KEY, other: str = os.getenv("KEY"), size: int = SIZE, shade: Shade = Shade.DARK,
               path: pathlib.Path = pathlib.Path("a"), wrong: int = "none", _private: object = object()) -> int:
            return len(key)
        """,
    )
    assert skill_of("tools/it").inputs.defaults == {"size": 16, "shade": "dark", "path": "a"}
    assert project.faults() == []
    assert project.run("tools/it").outputs == {"result": 11}


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n        text: What to\n            count.\n\n    Returns:\n        The number.",
        "Parameters\n    ----------\n    text : str\n        What to\n        count.\n\n    Returns\n    -------\n    int\n        The number.",
        ":param str text: What to\n        count.\n    :returns: The number.",
    ],
)
def test_descriptions_come_from_the_docstring(project, sections):
    project.write(
        FILE,
        f'{HEAD}@skillpin.skill\ndef it(text: str) -> int:\n    """Count words.\n\n    Not: signs.\n\n    {sections}\n    """',
    )
    skill = skill_of("tools/it")
    assert skill.description == "Count words.\n\nNot: signs."
    assert skill.inputs.field("text")["description"] == "What to count."
    assert skill.outputs.field("result")["description"] == "The number."


@pytest.mark.parametrize("keys", ["", "isolation='process'"])
@pytest.mark.parametrize("prefix", ["", "async "])
def test_errors_gives_exceptions_their_codes(project, keys, prefix):
    project.write(
        FILE,
        f"""
        import json, skillpin
        class UnknownSku(KeyError): ...
        @skillpin.skill(errors={{LookupError: "LOOKUP", UnknownSku: "NO_SKU", json.JSONDecodeError: "JSON"}}, {keys})
        {prefix}def it(n: int):
            raise [UnknownSku("a"), IndexError(), json.JSONDecodeError("", "", 0), OSError(), skillpin.SkillError("", "OWN")][n]
        """,
    )
    with skillpin.Project() as opened:
        errors = [ended(opened.run("tools/it", {"n": n})).error for n in range(5)]
    assert [error["code"] for error in errors] == ["NO_SKU", "LOOKUP", "JSON", "exception", "OWN"]
    assert errors[0]["message"] == "UnknownSku: 'a'"
    assert 'tools.py", line 5' in errors[0]["data"]["traceback"]


# The source below `import skillpin`, and the code, the line and a part of the message of its only fault.
FAULTS = [
    ("import socket\n@skillpin.skill\ndef f(\n  a: int,\n  s: socket.socket,\n): ...", "bad-annotation", 6, '"s" cannot be an input'),
    ("import socket\n@skillpin.skill\ndef f(\n) -> socket.socket: ...", "bad-annotation", 5, "no JSON form"),
    ("@skillpin.skill\ndef f(a: 'Missing'): ...", "bad-annotation", 3, "Missing"),
    ("@skillpin.skill\ndef f(a: int, /): ...", "positional-only", 3, "by position only"),
    ("N = 3\n@skillpin.skill(\n  retry=N)\ndef f(): ...", "not-literal", 4, "`N` is no literal"),
    ("V = '1.0.0'\n@skillpin.skill(V)\ndef f(): ...", "not-literal", 3, "`V` is no literal"),
    ("@skillpin.skill(**{})\ndef f(): ...", "not-literal", 2, "no literal"),
    ("@skillpin.skill(requires={'a'})\ndef f(): ...", "not-literal", 2, "no literal"),
    ("__version__ = str(1)\n@skillpin.skill\ndef f(): ...", "not-literal", 2, "`str(1)`"),
    ("__version__ = '1.0'\n@skillpin.skill\ndef f(): ...", "bad-version", 2, '"1.0"'),
    ("@skillpin.skill('1.0')\ndef f(): ...", "bad-version", 2, '"1.0"'),
    ("@skillpin.skill(\n  retrys=3)\ndef f(): ...", "unknown-key", 3, "retrys"),
    ("@skillpin.skill(effects='some')\ndef f(): ...", "bad-value", 2, "effects"),
    ("@skillpin.skill(errors={'KeyError': 'A'})\ndef f(): ...", "bad-value", 2, "exception class"),
    ("@skillpin.skill(errors={int: 'A'})\ndef f(): ...", "bad-value", 3, '"int" under `errors`'),
    ("@skillpin.skill(examples=[{'with': {'b': 1}}])\ndef f(): ...", "bad-example", 2, '"b"'),
    ("@skillpin.skill\ndef f(): ...\n@skillpin.skill(name='f')\ndef g(): ...", "duplicate-skill", 5, "tools.py:2 and in tools.py:4"),
    ("@skillpin.skill('1.0.0')\ndef f(): ...\n@skillpin.skill('2.0.0')\ndef f(): ...", "duplicate-skill", 5, "replaces the skill of line 2"),
    ("@skillpin.skill\ndef f(): ...\ndef f(): ...", "duplicate-skill", 4, "defined again"),
    ("@skillpin.skill\ndef countWords(): ...", "bad-name", 3, "countWords"),
    ("class A:\n  @skillpin.skill\n  def f(self): ...", "misplaced-skill", 3, "no skill of f"),
    ("def f(): ...\nskillpin.skill(f)", "misplaced-skill", 3, "no skill"),
    ("@skillpin.skil\ndef f(): ...", "unknown-name", 2, '"skil"'),
    ("@skillpin.skill\ndef f(:", "python-syntax", 3, "SyntaxError"),
    ("@skillpin.skill\ndef f(): ...\n1 / 0", "import-failed", 4, "ZeroDivisionError"),
]  # fmt: skip


@pytest.mark.parametrize(("source", "code", "line", "message"), FAULTS)
def test_a_fault_points_at_the_python_line(project, source, code, line, message):
    project.write(FILE, HEAD + source)
    (fault,) = project.check()
    assert (fault.code, fault.file, fault.line) == (code, FILE, line)
    assert message in fault.message
    assert fault.hint
    assert fault.excerpt == (HEAD + source).split("\n")[line - 1]


def test_a_broken_function_breaks_no_other(project):
    project.write(FILE, f"{HEAD}@skillpin.skill\ndef broken(a: 'Missing'): ...\n@skillpin.skill\n{COUNT}")
    assert project.run("tools/count", text="a").outputs == {"result": 1}
    with pytest.raises(skillpin.CheckError, match="bad-annotation"):
        project.run("tools/broken", a=1)


def test_a_module_beside_a_one_file_pack_is_no_part_of_it(project, monkeypatch):
    project.write("skill_packs/nearby.py", "")
    project.write(FILE, f"{HEAD}import nearby\n@skillpin.skill\n{COUNT}")
    assert "holds only that file" in next(fault for fault in project.check() if fault.code == "import-failed").hint
    monkeypatch.syspath_prepend(project.root / "skill_packs")
    monkeypatch.setitem(sys.modules, "nearby", importlib.import_module("nearby"))
    assert [fault.code for fault in project.check()] == ["unpinned-import"]


def test_a_file_needs_no_project(project):
    project.write("tools.py", f"{HEAD}@skillpin.skill\n{COUNT}")
    assert project("run", "tools.py:count", "-i", "text=a b", "--json").json["outputs"] == {"result": 2}
    assert skillpin.run("tools.py:count", {"text": "a"}).outputs == {"result": 1}
    with pytest.raises(skillpin.CheckError, match='Did you mean "count"'):
        skillpin.run("tools.py:cont")
    with pytest.raises(skillpin.CheckError, match=r"Name one: tools\.py:count"):
        project.run("tools.py")
    project.write("tools.py", COUNT)
    with pytest.raises(skillpin.CheckError, match="above the function"):
        project.run("tools.py:count")


def test_an_engine_gets_the_definitions_and_none_of_the_code(project, monkeypatch):
    bundles, create = [], skillpin.WorkflowDriver.__init__
    monkeypatch.setattr(
        skillpin.WorkflowDriver,
        "__init__",
        lambda self, *given, **options: (bundles.append(given[0]), create(self, *given, **options))[1],
    )
    project.write("skillpin.yaml", "engine: {memory: {}}")
    project.write(
        FILE,
        """
        import dataclasses, skillpin
        @dataclasses.dataclass
        class Money:
            cents: int
        @skillpin.skill(retry={"attempts": 2, "backoff": 0}, checks=[{"that": "outputs.cents > 0"}])
        def total(parts: list[Money], ctx: skillpin.Context, extra: int = 1) -> Money:
            return Money((sum(part.cents for part in parts) + extra) * (ctx.attempt - 1))
        """,
    )
    assert project.run("tools/total", parts=[{"cents": 2}]).outputs == {"cents": 3}
    assert "outputs.cents > 0" in json.dumps(bundles)
    assert "ctx.attempt" not in json.dumps(bundles)


def test_examples_run_under_test_and_under_pytest(project):
    project.write("skillpin.yaml", "")
    project.write(
        "skill_packs/other.py", f"{HEAD}@skillpin.skill(examples=[{{'outputs': {{'result': 1}}}}])\ndef it(): return 1"
    )
    project.write(
        FILE,
        """
        import skillpin
        RATE = 2
        @skillpin.skill(examples=[{"with": {"x": 1}, "outputs": {"result": 2}}])
        def right(x: int) -> int: return RATE * x
        @skillpin.skill(examples=[
            {"with": {"x": 1}, "outputs": {"result": 2}},
        ])
        def wrong(x: int) -> int: return x
        """,
    )
    project.write(
        "test_patch.py",
        """
        def test_patched(skillpin_run, monkeypatch):
            monkeypatch.setattr("tools.RATE", 5)
            assert skillpin_run("tools/right", {"x": 1}).outputs == {"result": 5}
        """,
    )
    tested = project("test", FILE, "--json").json
    assert [(case["status"], case["line"]) for case in tested["examples"]] == [("passed", 3), ("failed", 6)]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:xdist", "-p", "no:hypothesispytest"],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    assert "1 failed, 3 passed" in done.stdout, done.stdout
    assert "wrong@0.1.0 example 1" in done.stdout


@pytest.mark.parametrize("file", ["acme_other.py", "acme_other/__init__.py"])
def test_importing_an_installed_pack_without_a_pack_file_is_unpinned(project, monkeypatch, file):
    project.write(f"site/{file}", f"{HEAD}@skillpin.skill\n{COUNT}")
    project.write("site/acme_other-1.0.dist-info/METADATA", "Name: acme-other\nVersion: 1.0\n")
    project.write("site/acme_other-1.0.dist-info/entry_points.txt", "[skillpin.packs]\nother = acme_other\n")
    monkeypatch.syspath_prepend(project.root / "site")
    project.write(FILE, f"{HEAD}def later():\n    import acme_other\n@skillpin.skill\n{COUNT}")
    [fault] = project.check()
    assert (fault.code, fault.message.partition(",")[0]) == ("unpinned-import", '"acme_other" is another pack')
