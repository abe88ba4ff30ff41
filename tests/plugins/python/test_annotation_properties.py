"""Whatever `check` accepts, a run converts as pydantic itself would, or refuses with the cause.

Each case is written twice: as a skill, with late and guarded names, and plainly, for pydantic alone.
"""

import json
import os
import random
import re
import sys
import types
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest

import skillpin
from kit import ended

SEEDS = range(int(os.environ.get("ANNOTATION_SEEDS", "2")))  # Set it to search further.
CASES = 120
HEAD = """\
import dataclasses, datetime, decimal, enum, pathlib, typing, pydantic
from typing import TYPE_CHECKING, Annotated, Generic, Literal, NamedTuple, NotRequired, Optional, TypeVar, Union
from pydantic import AfterValidator, Base64Bytes, BaseModel, Field, PlainSerializer, RootModel, WrapSerializer
from typing_extensions import TypeAliasType
T = TypeVar("T")
class Color(enum.Enum):
    RED = "red"
def tagged(value) -> str: return f"<{value}>"
def boxed(value, write) -> list: return [write(value)]
"""
LATE_NAMES = "from decimal import Decimal; from datetime import date; from uuid import UUID\n"
# An annotation, JSON that fits it, and a default.
LEAVES = [
    ("int", [0, 7, 2.0], "3"),
    ("float", [1.5, 2], "0.5"),
    ("str", ["", "1.10", "é"], "'a'"),
    ("bool", [True, False], "True"),
    ("bytes", ["hi"], "b'a'"),
    ("Decimal", ["1.10", 3], "decimal.Decimal('2.50')"),
    ("date", ["2026-01-02"], "datetime.date(2020, 1, 1)"),
    ("UUID", ["12345678-1234-5678-1234-567812345678"], None),
    ("datetime.datetime", ["2026-01-02T03:04:05+02:00"], None),
    ("datetime.timedelta", ["PT1H5S", "-PT0.25S"], "datetime.timedelta(1)"),
    ("pathlib.Path", ["a/b"], "pathlib.Path('c')"),
    ("Color", ["red"], "Color.RED"),
    ("Literal['date', 1]", ["date", 1], "1"),
    ("set[int]", [[1, 2]], None),
    ("dict[int, date]", [{"1": "2026-01-02"}], None),
    ("Union[int, date]", [1, "2026-01-02"], "1"),
    ("Base64Bytes", ["aGk=", "iVBORw0K"], "b'a'"),
    ("Annotated[int, Field(gt=0)]", [1], "2"),
    ("Annotated[int, AfterValidator(lambda n: n + 1)]", [1], "2"),
    ("Annotated[Decimal, PlainSerializer(float, return_type=float)]", ["1.5"], "decimal.Decimal(2)"),
    ("Annotated[date, PlainSerializer(tagged)]", ["2026-01-02"], None),
]
MISFITS = ["soon", -1, [[]], {"a": {}}, None]
HOLDERS = {
    "model": "class {}(BaseModel{}):",
    "dataclass": "@dataclasses.dataclass(kw_only=True)\nclass {}(object{}):",
    "pydantic dataclass": "@pydantic.dataclasses.dataclass(kw_only=True)\nclass {}(object{}):",
    "typed dict": "class {}(TypedDict{}):",
}


@dataclass
class Type:
    """An annotation, with JSON that is meant to fit it."""

    text: str
    value: object
    default: str | None = None
    has_fields: bool = False


class Case:
    """A function that notes its argument and gives it back. In its source, «...» marks what may be evaluated late."""

    def __init__(self, seed, number):
        self.random = chance = random.Random(f"{seed}/{number}")
        self.name = f"case{number}"
        self.definitions = []
        self.features = set()
        self.given = given = self.any_type(chance.randint(0, 3))
        self.default = self.any_default(given)
        self.inputs = {} if self.default and chance.random() < 0.6 else {"x": given.value}
        self.result, self.expression = self.any_result(given)
        self.style = chance.choice(["eager", "quoted", "postponed"])
        self.is_isolated = chance.random() < 0.1

    def any_type(self, depth):
        if depth == 0:
            text, values, default = self.random.choice(LEAVES)
            value = self.random.choice(MISFITS if self.random.random() < 0.06 else values)
            return Type(text, value, default)
        make = self.random.choice([self.container, self.holder, self.holder, self.alias, self.serializer])
        self.features.add(make.__name__)
        return make(self.any_type(depth - 1))

    def define(self, source):
        name = f"Made{len(self.definitions)}"
        self.definitions.append(source.replace("SELF", name) + "\n")
        return name

    def container(self, inner):
        return self.random.choice(
            [
                Type(f"list[{inner.text}]", [inner.value, inner.value], "[]"),
                Type(f"dict[str, {inner.text}]", {"k": inner.value}, "{}"),
                Type(f"tuple[int, {inner.text}]", [1, inner.value]),
                Type(f"Optional[{inner.text}]", self.random.choice([inner.value, inner.value, None]), "None"),
                Type(f"Union[list[{inner.text}], bool]", [inner.value], "False"),
            ]
        )

    def serializer(self, inner):
        rule = self.random.choice(["WrapSerializer(boxed)", "PlainSerializer(tagged)"])
        return Type(f"Annotated[{inner.text}, {rule}]", inner.value, inner.default)

    def alias(self, inner):
        source, value = self.random.choice(
            [
                (f"SELF = TypeAliasType('SELF', «list[{inner.text}]»)", [inner.value]),
                (f"SELF = list[«{inner.text}»]", [inner.value]),
                (f"SELF = RECURSIVE(tuple[«{inner.text}», list['SELF']])", [inner.value, [[inner.value, []]]]),
                (f"class SELF(RootModel):\n    root: «list[{inner.text}]»", [inner.value]),
                (f"class SELF(NamedTuple):\n    a: «{inner.text}»\n    b: int = 1", [inner.value]),
            ]
        )
        return Type(self.define(source), value)

    def holder(self, inner):
        kind = self.random.choice(list(HOLDERS))
        form = self.random.choice(["plain", "alias", "recursive", "generic", "inherited", "computed", "setting"])
        self.features |= {kind, form}
        head, fields, value = HOLDERS[kind].format("SELF", ""), [f"a: «{inner.text}»"], {"a": inner.value}
        other = self.any_type(0)
        if kind == "typed dict":
            fields.append(f"b: «NotRequired[{other.text}]»")
        else:
            fields.append(f"b: «{other.text}»" + (f" = {other.default}" if other.default else ""))
        if not other.default or self.random.random() < 0.5:
            value["b"] = other.value
        if form == "alias":
            fields.append("c: «Annotated[int, Field(alias='See')]»")
            value["See"] = 1
        elif form == "recursive":
            fields.append("c: list['SELF']")
            value["c"] = [{**value, "c": []}]
        elif form == "generic":
            head = HOLDERS[kind].format("SELF", ", Generic[T]").replace("object, ", "")
            fields.append("c: «list[T]»")
            value["c"] = ["PT5S"]
        elif form == "inherited":
            base = self.define(f"{head}\n    {fields.pop(0)}")
            head = re.sub(r"SELF\(\w+\)", f"SELF({base})", head)
        elif form == "computed" and kind in ("model", "pydantic dataclass"):
            fields.append("@pydantic.computed_field\n    def c(self) -> «Decimal»: return decimal.Decimal('1.0')")
        elif form == "setting" and kind != "typed dict":
            setting = "model_config" if kind == "model" else "__pydantic_config__"
            fields += ["c: bytes = b'hi'", f"{setting} = dict(ser_json_bytes='hex', ser_json_timedelta='float')"]
        name = self.define("\n    ".join([head, *fields]))
        return Type(f"{name}[datetime.timedelta]" if form == "generic" else name, value, has_fields=True)

    def any_default(self, given):
        if not given.default or self.random.random() < 0.4:
            return ""
        self.features.add("default")
        return self.random.choice([" = {}", " = Field({})", " = Field(default_factory=lambda: {})"]).format(
            given.default
        )

    def any_result(self, given):
        """The return annotation, and the expression that is returned."""
        form = self.random.choice(["list", "iterable", "mapping", "field", "bare"])
        if form == "bare" and given.has_fields:
            return given.text, "x"
        if form == "list":
            return f"list[{given.text}]", "[x]"
        if form == "iterable":
            return f"typing.Iterable[{given.text}]", "(each for each in [x])"
        if form == "mapping":
            return f"dict[str, {given.text}]", "{'y': x}"
        head = HOLDERS[self.random.choice(["typed dict", "dataclass"])].format("SELF", "")
        name = self.define(f"{head}\n    y: «{given.text}»")
        return name, f"{name}(y=x)"

    def source(self):
        """The skill's module. With late annotations the function comes first, and some names are only guarded."""
        main = (
            f"def main(x: «{self.given.text}»{self.default}) -> «{self.result}»:\n"
            f"    pathlib.Path('{self.name}.seen').write_text(ascii(x))\n"
            f"    return {self.expression}\n"
        )
        head = HEAD + "from typing import TypedDict\n"
        definitions = "".join(self.definitions).replace("RECURSIVE", "")
        if self.style == "eager":
            return unmarked(head + LATE_NAMES + definitions + main)
        text = f"{head}if TYPE_CHECKING:\n    {LATE_NAMES}{main}{definitions}"
        if self.style == "quoted":
            return quoted(text)
        # What is assigned is no annotation, so it is never postponed.
        text = unmarked(re.sub(r"(?m)^Made\d+ = .*", lambda line: quoted(line[0]), text))
        return text if sys.version_info >= (3, 14) and len(text) % 2 else "from __future__ import annotations\n" + text

    def plain_source(self):
        definitions = re.sub(r"(\w+) = RECURSIVE\(", r"\1 = TypeAliasType('\1', ", "".join(self.definitions))
        return unmarked(
            f"{HEAD}from typing_extensions import TypedDict\n{LATE_NAMES}{definitions}"
            f"class Inputs(BaseModel):\n    x: {self.given.text}{self.default}\n"
            f"given = pydantic.TypeAdapter({self.given.text})\n"
            f"result = pydantic.TypeAdapter({self.result})\n"
            f"def main(x): return {self.expression}\n"
        )


def unmarked(text):
    return re.sub("[«»]", "", text)


def quoted(text):
    return re.sub("«(.*?)»", lambda found: repr(found[1]), text)


@dataclass
class Expected:
    """What pydantic alone makes of a case: an argument and outputs, or the reasons why it refuses the input."""

    contract: dict
    argument: str | None = None
    outputs: dict | None = None
    refusals: tuple = ()


def by_pydantic(case, monkeypatch):
    plain = types.ModuleType(f"plain_{case.name}")
    monkeypatch.setitem(sys.modules, plain.__name__, plain)
    exec(case.plain_source(), vars(plain))
    # Half of the contracts state the type. The others leave it to the annotation to refuse a value.
    field = plain.given.json_schema() if case.random.random() < 0.5 else {}
    names = ["y"]
    if case.expression == "x":
        schema = plain.result.json_schema(mode="serialization")
        names = (
            schema["$defs"][schema["$ref"].rpartition("/")[2]]["properties"]
            if "$ref" in schema
            else schema["properties"]
        )
    contract = {
        "inputs": {"x": {**field, "optional": bool(case.default)}},
        "outputs": {name: {"optional": name == "b"} for name in names},
        **({"isolation": "process"} if case.is_isolated else {}),
    }
    try:
        argument = plain.Inputs.model_validate_json(json.dumps(case.inputs)).x
    except pydantic.ValidationError as error:
        return Expected(contract, refusals=tuple(each["msg"] for each in error.errors()))
    written = plain.result.dump_python(plain.main(argument), mode="json", by_alias=True)
    return Expected(contract, ascii(argument), {"y": written} if "[x]" in case.expression else written)


def excuse(case, faults):
    """`check` may object only where pydantic cannot read the skill's module either."""
    said = [(fault.code, fault.message) for fault in faults]
    is_old_typed_dict = sys.version_info < (3, 12) and "`typing_extensions.TypedDict`" in faults[0].message
    has_nameless_recursion = any("RECURSIVE" in definition for definition in case.definitions[:-1])
    is_unread = re.search("holds itself|RecursionError", faults[0].message)
    assert is_old_typed_dict or (has_nameless_recursion and is_unread), said
    return "not accepted"


def verdict(opened, case, expected):
    """Run a case that `check` accepts, and compare it with what pydantic does."""
    seen = Path(f"{case.name}.seen")
    try:
        run, refusal = ended(opened.run(f"demo/{case.name}", case.inputs)), None
    except skillpin.CheckError as error:
        refusal = str(error)
    if refusal:
        assert expected.contract["inputs"]["x"].keys() != {"optional"}, refusal
        assert re.search(r'input "x.*(expected|missing|required)', refusal), refusal
        assert not seen.exists()
        return "refused by the contract"
    if expected.refusals:
        assert run.error, run.outputs
        assert run.error["code"] == "bad-input", run.error
        assert any(cause in run.error["message"] for cause in expected.refusals), (run.error, expected.refusals)
        assert not seen.exists()
        return "refused by the annotation"
    assert run.error is None, run.error
    assert seen.read_text() == expected.argument, (seen.read_text(), expected.argument)
    assert json.dumps(run.outputs, sort_keys=True) == json.dumps(expected.outputs, sort_keys=True), (
        run.outputs,
        expected.outputs,
    )
    return "converted"


@pytest.mark.parametrize("seed", SEEDS)
def test_what_check_accepts_is_converted_as_pydantic_would(project, monkeypatch, seed):
    cases = [Case(seed, number) for number in range(CASES)]
    expected = {case.name: by_pydantic(case, monkeypatch) for case in cases}
    project.write("skillpin.yaml", "durability: normal\n")
    for case in cases:
        contract = "".join(f"{key}: {json.dumps(value)}\n" for key, value in expected[case.name].contract.items())
        project.skill(case.name, contract, case.source())
    verdicts, converted, wrong = Counter(), Counter(), []
    with skillpin.Project(project.root) as opened:
        faults = opened.check()
        for case in cases:
            own = [fault for fault in faults if Path(fault.file).parent.name == case.name]
            try:
                found = excuse(case, own) if own else verdict(opened, case, expected[case.name])
            except AssertionError as error:
                wrong.append(f"{case.name}, {case.inputs}: {str(error)[:500]}\n{case.source().replace(HEAD, '')}")
                continue
            verdicts[found] += 1
            converted.update({*case.features, case.style} if found == "converted" else ())
    assert not wrong, "\n".join(wrong)
    assert verdicts["converted"] >= 0.7 * CASES, verdicts
    assert verdicts["refused by the annotation"], verdicts
    features = {
        "container",
        "serializer",
        "alias",
        "default",
        "recursive",
        "generic",
        "inherited",
        "computed",
        "setting",
    }
    assert converted.keys() >= {*features, *HOLDERS, "eager", "quoted", "postponed"}


def decorated(case):
    """The case's module, with `@skill` in place of a skill.yaml."""
    keys = f"name='{case.name}'" + (", isolation='process'" if case.is_isolated else "")
    return case.source().replace("def main(", f"import skillpin\n@skillpin.skill({keys})\ndef main(")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in SEEDS[1:])])
def test_a_derived_contract_passes_the_definition_check_and_round_trips(project, monkeypatch, seed):
    cases = [Case(seed, number) for number in range(CASES // 3)]
    project.write("skillpin.yaml", "durability: normal\n")
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    files = {case.name: project.write(f"skill_packs/demo/{case.name}.py", decorated(case)) for case in cases}
    with skillpin.Project() as opened:
        faults = opened.check()
        for case in list(cases):
            if own := [fault for fault in faults if Path(fault.file).stem == case.name]:
                assert {fault.code for fault in own} <= {"bad-annotation", "import-failed"}, f"{own}\n{decorated(case)}"
                excuse(case, own)
                cases.remove(case)
                files[case.name].unlink()
        derived = {case.name: opened.skill(f"demo/{case.name}") for case in cases}
    assert len(cases) >= 0.25 * CASES

    with skillpin.Project() as opened:
        assert opened.fix().data["files"]
        assert opened.check() == []
        converted = 0
        for case in cases:
            skill, before = opened.skill(f"demo/{case.name}"), derived[case.name]
            assert not skill.needs_import
            assert (skill.inputs.defaults, skill.outputs.required) == (before.inputs.defaults, before.outputs.required)
            expected = by_pydantic(case, monkeypatch)
            if expected.refusals or skill.inputs.has_files:  # Derived from `bytes`, it takes no text as pydantic does.
                continue
            try:
                run = ended(opened.run(str(skill.pin), case.inputs))
            except skillpin.CheckError:
                assert any(json.dumps(misfit) in json.dumps(case.inputs) for misfit in MISFITS), decorated(case)
                continue
            assert run.error is None, f"{run.error}\n{decorated(case)}"
            outputs = (
                {"y": run.outputs["result"]} if "[x]" in case.expression else run.outputs.get("result", run.outputs)
            )
            assert outputs == expected.outputs, decorated(case)
            converted += 1
    assert converted >= 0.2 * CASES
