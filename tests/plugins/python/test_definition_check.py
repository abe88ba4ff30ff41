"""skill.yaml against the function."""

import pytest

IMPORTS = """
import dataclasses, datetime, decimal, enum, functools, pathlib
from typing import *
import pydantic, skillpin
class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"
class Inner(pydantic.BaseModel):
    n: int
    note: str = ""
class Outer(pydantic.BaseModel):
    inner: list[Inner]
def passing(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
"""
OUTER = "{type: object, required: [inner], properties: {inner: {type: array, items: {type: object, required: [n], properties: {n: %s}}}}}"  # fmt: skip
INTEGER = "inputs: {x: integer}\noutputs: {y: integer}"

# The contract, the code, the inputs and the outputs.
RIGHT = {
    "no annotations": (INTEGER, "def main(x): return {'y': x, 'extra': object()}", {"x": 1}, {"y": 1}),
    "bare value": (INTEGER, "def main(x): return x", {"x": 1}, {"y": 1}),
    "decorator": (INTEGER, "@passing\ndef main(x: int) -> int: return x", {"x": 1}, {"y": 1}),
    "decorated async": (INTEGER, "@passing\nasync def main(x: int) -> int: return x", {"x": 1}, {"y": 1}),
    "cache": (INTEGER, "@functools.cache\ndef main(x: int) -> int: return x", {"x": 1}, {"y": 1}),
    "validate_call": (INTEGER, "@pydantic.validate_call\ndef main(x: int) -> int: return x", {"x": 1}, {"y": 1}),
    "injecting decorator": (
        INTEGER,
        "def inner(db, x: int) -> int: return db + x\n@functools.wraps(inner)\ndef main(x): return inner(1, x)",
        {"x": 1},
        {"y": 2},
    ),
    "keyword-injecting decorator": (
        INTEGER,
        "def inner(db, x: int) -> int: return db + x\n@functools.wraps(inner)\ndef main(**k): return inner(db=1, **k)",
        {"x": 1},
        {"y": 2},
    ),
    "unpack": (
        INTEGER,
        "class K(TypedDict):\n    x: int\ndef main(**k: Unpack[K]) -> int: return k['x']",
        {"x": 1},
        {"y": 1},
    ),
    "partial": (
        INTEGER,
        "def add(a: int, x: int) -> int: return a + x\nmain = functools.partial(add, 1)",
        {"x": 1},
        {"y": 2},
    ),
    "keyword-only": (INTEGER, "def main(*, x: int) -> int: return x", {"x": 1}, {"y": 1}),
    "kwargs": (INTEGER, "def main(**given: int) -> dict: return {'y': given['x']}", {"x": 1}, {"y": 1}),
    "context": (INTEGER, "def main(ctx: skillpin.Context, x: int) -> int: return ctx.attempt", {"x": 5}, {"y": 1}),
    "annotated": (
        INTEGER,
        "def main(x: Annotated[int, pydantic.Field(gt=0), 'x']) -> int: return x",
        {"x": 1},
        {"y": 1},
    ),
    "for type checkers": (
        INTEGER,
        "if TYPE_CHECKING:\n    from pydantic import PositiveInt\ndef main(x: 'PositiveInt') -> 'PositiveInt': return x",
        {"x": 1},
        {"y": 1},
    ),
    "whole float": (INTEGER, "def main(x: int) -> int: return len('ab' * x)", {"x": 2.0}, {"y": 4}),
    "optional": (
        "inputs: {x: {type: string, default: null}}\noutputs: {y: {type: [string, null]}}",
        "def main(x: Optional[str] = None) -> str | None: return x",
        {},
        {"y": None},
    ),
    "omitted": (
        "inputs: {x: {type: integer, optional: true}}\noutputs: {y: {type: integer, minimum: 0}}",
        "def main(x: int = 4) -> int: return x",
        {},
        {"y": 4},
    ),
    "literal and enum": (
        "inputs: {x: {enum: [red, blue], default: red}, z: {enum: [a]}}\noutputs: {y: string}",
        "def main(z: Literal['a', 'b'], x: Colour = Colour.RED) -> Colour: return x if x is Colour.RED else None",
        {"z": "a"},
        {"y": "red"},
    ),
    "conversions": (
        "inputs: {d: {type: string, format: date}, p: string, m: number, t: 'integer[]'}\noutputs: {y: 'string[]'}",
        "def main(d: datetime.date, p: pathlib.Path, m: decimal.Decimal, t: tuple[int, ...]) -> Iterator[str]:\n"
        "    yield from (d.strftime('%d'), p.stem, str(m), repr(t))",
        {"d": "2026-12-25", "p": "a/b.c", "m": 0.1, "t": [1]},
        {"y": ["25", "b", "0.1", "(1,)"]},
    ),
    "nested models": (
        f"inputs: {{x: {OUTER % 'integer'}}}\noutputs: {{n: integer, note: string}}",
        "def main(x: Outer) -> Inner: return x.inner[0]",
        {"x": {"inner": [{"n": 1}]}},
        {"n": 1, "note": ""},
    ),
    "typed dict": (
        "inputs: {x: {type: object}}\noutputs: {day: {type: string, format: date}, more: {type: 'object[]', optional: true}}",
        "class Day(TypedDict):\n    day: datetime.date\n    more: NotRequired[list['Day']]\n"
        "def main(x: Day) -> Day: return {'day': x['day'] + datetime.timedelta(1)}",
        {"x": {"day": "2026-12-25"}},
        {"day": "2026-12-26"},
    ),
    "dataclass": (
        "outputs: {a: integer, b: 'string[]'}",
        "@dataclasses.dataclass\nclass Out:\n    a: int = 1\n    b: tuple[str, ...] = ()\ndef main() -> Out: return Out()",
        {},
        {"a": 1, "b": []},
    ),
    "alias and computed field": (
        "outputs: {userId: integer, twice: integer}",
        "class Out(pydantic.BaseModel):\n    user_id: int = pydantic.Field(serialization_alias='userId')\n"
        "    @pydantic.computed_field\n    @property\n    def twice(self) -> int: return self.user_id * 2\n"
        "def main() -> Out: return Out(user_id=2)",
        {},
        {"userId": 2, "twice": 4},
    ),
    "nothing": ("", "def main() -> None: pass", {}, {}),
}


@pytest.mark.parametrize("case", RIGHT)
def test_code_that_is_right_raises_no_alarm_and_runs(project, case):
    contract, code, inputs, outputs = RIGHT[case]
    project.skill("it", contract, IMPORTS + code)
    assert project.faults() == []
    run = project.run("demo/it", **inputs)
    assert (run.error, run.outputs) == (None, outputs)


OUT = "class Out(TypedDict):\n    y: int\n"
# The contract, the code, and the fault's code and message. @ stands for the function's place.
WRONG = [
    (INTEGER, "def other(x): ...", "missing-function", 'it/code.py has no function "main"'),
    (INTEGER, "def main() -> int: ...", "unknown-parameter", 'input "x" is no parameter of @'),
    (INTEGER, "def main(x, z) -> int: ...", "missing-input", '@ needs "z", which is not an input'),
    (INTEGER, "def main(x, /) -> int: ...", "positional-only", '@ takes "x" by position only'),
    (INTEGER, "def main(x: str) -> int: ...", "type-mismatch", 'input "x" is an integer, but a string in @'),
    (INTEGER, "def main(x: int) -> float: ...", "type-mismatch", 'output "y" is an integer, but a number in @'),
    (INTEGER, "def main(x: int) -> int | None: ...", "type-mismatch", 'output "y" is an integer, but an integer or null in @'),
    ("inputs: {x: {type: [string, null]}}", "def main(x: str): ...", "type-mismatch", 'input "x" is a string or null, but a string in @'),
    ("inputs: {x: 'string[]'}", "def main(x: list[int]): ...", "type-mismatch", 'input "x[]" is a string, but an integer in @'),
    ("inputs: {x: {enum: [red, green]}}", "def main(x: Colour): ...", "type-mismatch", 'input "x" is "red" or "green", but "red" or "blue" in @'),
    (f"inputs: {{x: {OUTER % 'string'}}}", "def main(x: Outer): ...", "type-mismatch", 'input "x.inner[].n" is a string, but an integer in @'),
    ("inputs: {x: {type: integer, optional: true}}", "def main(x: int): ...", "required-mismatch", 'input "x" is optional, but has no default in @'),
    ("inputs: {x: {type: integer, default: 1}}", "def main(x: int = 2): ...", "default-mismatch", 'input "x" defaults to 1, but to 2 in @'),
    ("inputs: {x: {default: 1}}", "def main(x=True): ...", "default-mismatch", 'input "x" defaults to 1, but to True in @'),
    ("outputs: {y: integer, z: integer}", OUT + "def main() -> Out: ...", "unknown-output", 'output "z" is not returned by @'),
    ("outputs: {yy: integer}", OUT + "def main() -> Out: ...", "unknown-output", 'output "yy" is not returned by @'),
    ("outputs: {y: integer}", "class Out(TypedDict, total=False):\n    y: int\ndef main() -> Out: ...", "required-mismatch", 'output "y" is required, but @ may leave it out'),
    ("outputs: {y: integer, z: integer}", "def main() -> int: ...", "output-count", "@ returns one value, but the skill has 2 outputs"),
    (INTEGER, "main = passing(lambda x, z: 1)", "missing-input", '@ needs "z", which is not an input'),
    (INTEGER, "class K(TypedDict):\n    x: str\ndef main(**k: Unpack[K]) -> int: ...", "type-mismatch", 'input "x" is an integer, but a string in @'),
    ("outputs: {y: integer}", OUT + "def main() -> Out | None: ...", "required-mismatch", "@ may return None, but the skill has required outputs"),
    ("inputs: {x: strng}", "def main(x): ...", "unknown-type", 'unknown type "strng"'),
    ("inputs: {x: {type: integer, minimun: 1}}", "def main(x): ...", "unknown-key", 'unknown key "minimun"'),
    ("inputs: {x: {minimum: a}}", "def main(x): ...", "bad-schema", 'not a valid schema: minimum: "a" is not of type "number"'),
    ("inputs: {x: {$ref: 'file:///x.json'}}", "def main(x): ...", "bad-schema", "a $ref may only point inside its own field"),
    ("inputs: {x: {minimum: 1, default: 0}}", "def main(x=0): ...", "bad-default", "the default breaks its own schema: expected at least 1, got 0"),
    (INTEGER + "\nexamples: [{with: {x: a}}]", "def main(x): ...", "bad-example", 'the example breaks its own schema: input "x": expected an integer, got a string: "a"'),
    (INTEGER + "\nchecks: [{that: outputs.z > 0}]", "def main(x): ...", "unknown-output", 'the skill has no output "z"'),
    ("descripton: x", "def main(): ...", "unknown-key", 'unknown key "descripton"'),
    ("flow: x.yaml", "def main(): ...", "bad-kind", "a skill has one kind key, not python, flow"),
]  # fmt: skip


@pytest.mark.parametrize(("contract", "code", "kind", "message"), WRONG, ids=[case[3] for case in WRONG])
def test_a_mismatch_is_one_fault_with_its_line_and_a_remedy(project, contract, code, kind, message):
    project.skill("it", contract, IMPORTS + code)
    (fault,) = project.check()
    place = f"main() in skill_packs/demo/it/code.py:{(IMPORTS + code).count(chr(10))}"
    assert (fault.severity, fault.code, fault.message) == ("error", kind, message.replace("@", place))
    assert fault.file == "skill_packs/demo/it/skill.yaml"
    assert fault.line
    assert fault.hint


@pytest.mark.parametrize(
    ("contract", "code", "kind"),
    [
        ("", "def main(x=1): ...", "missing-input"),
        ("inputs: {x: integer}", "def main(x=1): ...", "required-mismatch"),
        ("outputs: {}", OUT + "def main() -> Out: ...", "missing-output"),
        ("inputs: {x: string}", "def main(x: Literal['a']): ...", "type-mismatch"),
    ],
)
def test_a_difference_that_cannot_be_shown_to_fail_is_a_warning(project, contract, code, kind):
    project.skill("it", contract, IMPORTS + code)
    assert [(fault.severity, fault.code) for fault in project.check()] == [("warning", kind)]


def test_a_renamed_parameter_is_refused_by_check_and_by_run_naming_both_files(project):
    project.skill("it", "inputs: {seeds: integer}", "def main(seed: int): ...")
    for outcome in (project("check"), project("run", "demo/it@1.0.0", "-i", "seeds=1")):
        assert outcome.code == 2
        assert outcome.err == (
            'skill_packs/demo/it/skill.yaml:4:10: error[unknown-parameter] input "seeds" is no parameter of main() in '
            "skill_packs/demo/it/code.py:1\n"
            "  4 | inputs: {seeds: integer}\n"
            '  It takes: seed. Did you mean "seed"?\n'
        )


@pytest.mark.parametrize(
    ("path", "kind"), [("cod.py", "missing-file"), ("../../x.py", "outside-pack"), ("/x.py", "outside-pack")]
)
def test_the_file_must_be_in_the_pack(project, path, kind):
    project.skill("it", "", "def main(): ...")
    project.write("skill_packs/demo/it/skill.yaml", f"name: it\nversion: 1.0.0\npython: {path}:main\n")
    assert [fault.code for fault in project.check()] == [kind]


def test_a_version_keeps_its_text(project):
    project.skill("it", "", "def main(): ...", version="1.10")
    (fault,) = project.check()
    assert (fault.line, fault.message) == (2, '"1.10" is not a SemVer version')
    assert fault.hint == "Write three numbers and no build metadata, as in 1.10.0."


def test_types_are_named_once_and_may_hold_themselves(project):
    project.write(
        "skill_packs/demo/pack.yaml",
        """
        name: demo
        version: 1.0.0
        types:
          Tree: {type: object, required: [n], properties: {n: integer, kids: "Tree[]"}}
        """,
    )
    own = "{type: array, items: {$ref: '#/$defs/N'}, $defs: {N: {type: integer}}}"
    project.skill(
        "it",
        f"inputs: {{x: {{type: Tree}}, own: {own}}}\noutputs: {{y: 'Tree[]'}}",
        "def main(x, own): return x['kids']",
    )
    assert project.run("demo/it", x={"n": 1, "kids": [{"n": 2}]}, own=[1]).outputs == {"y": [{"n": 2}]}
    refused = project("run", "demo/it", "-i", 'x={"n": 1, "kids": [{"n": "2"}]}', "-i", "own=[true]", "--json")
    assert [fault["message"] for fault in refused.json["faults"]] == [
        'input "x.kids[0].n": expected an integer, got a string: "2"',
        'input "own[0]": expected an integer, got a boolean: true',
    ]
