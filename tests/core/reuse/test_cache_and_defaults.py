"""A default that the contract does not state decides a result as an input does."""

import pytest

from reusekit import reused

HEAD = """
import dataclasses, os, re, skillpin
from typing import Annotated
from pydantic import BaseModel, Field
def rate(): return open("rate.txt").read()
class Fixed(BaseModel):
    rate: str = rate()
class Made(BaseModel):
    rate: str = Field(default_factory=rate)
@dataclasses.dataclass
class Plain:
    rate: str = dataclasses.field(default_factory=rate)
class Outer(BaseModel):
    made: Made = Field(default_factory=Made)
class Steady(BaseModel):
    tags: list[str] = Field(default_factory=list)
    kinds: frozenset[str] = frozenset("abcdef")
"""


@pytest.fixture(autouse=True)
def settings(project):
    project.write("skillpin.yaml", "durability: normal\n")
    project.write("rate.txt", "1")


def add(project, parameters, result="x", keys=""):
    function = f"@skillpin.skill(effects='reads', cache='1h', {keys})\ndef it({parameters}) -> str: return {result}\n"
    project.write("skill_packs/demo.py", f"{HEAD}__version__ = '1.0.0'\n{function}")


def results_as_the_rate_changes(project, target="demo/it", **inputs):
    first = project.run(target, **inputs)
    project.write("rate.txt", "2")
    return [run.outputs["result"] for run in (first, project.run(target, **inputs))]


@pytest.mark.parametrize(
    ("parameters", "result", "inputs"),
    [
        ("x: str = rate()", "x", {}),
        ("x: str = Field(rate())", "x", {}),
        ("_x=re.compile(rate())", "_x.pattern", {}),
        ("x: Made = Made()", "x.rate", {}),
        ("x: str = Field(default_factory=rate)", "x", {}),
        ("x: Annotated[str, Field(default_factory=lambda: rate())]", "x", {}),
        ("x: Made = Field(default_factory=Made)", "x.rate", {}),
        ("x: Made", "x.rate", {"x": {}}),
        ("x: list[Plain | None]", "x[1].rate", {"x": [None, {}]}),
        ("x: Outer", "x.made.rate", {"x": {}}),
    ],
)
def test_a_changed_default_gives_a_new_result(project, parameters, result, inputs):
    add(project, parameters, result)
    assert results_as_the_rate_changes(project, **inputs) == ["1", "2"]


@pytest.mark.parametrize("default", ["rate()", "Field(default_factory=rate)"])
def test_the_same_holds_in_a_worker_and_below_a_cached_flow(project, default):
    add(project, f"x: str = {default}", keys="isolation='process'")
    project.write("skill_packs/outer/pack.yaml", "name: outer\nversion: 1.0.0\n")
    skill = "name: it\nversion: 1.0.0\nflow: flow.yaml\ncache: 1h\noutputs: {result: string}\n"
    project.write("skill_packs/outer/it/skill.yaml", skill)
    flow = "steps: {a: {uses: demo/it@1.0.0}}\noutputs: {result: '${{ steps.a.outputs.result }}'}\n"
    project.write("skill_packs/outer/it/flow.yaml", flow)
    assert results_as_the_rate_changes(project, "outer/it") == ["1", "2"]


def test_the_default_of_a_field_counts_where_the_contract_is_written(project):
    contract = "effects: reads\ncache: 1h\ninputs: {x: object}\noutputs: {result: string}\n"
    project.skill("it", contract, f"{HEAD}def main(x: Fixed) -> str: return x.rate")
    assert results_as_the_rate_changes(project, x={}) == ["1", "2"]


@pytest.mark.parametrize(
    ("parameters", "inputs"),
    [
        ("x: str = rate()", {"x": "given"}),
        ("x: str = Field(default_factory=rate, alias='other')", {"other": "given"}),
        ("x: Made", {"x": {"rate": "given"}}),
        ("x: list = Field(default_factory=lambda: ['a']), y: str = os.getcwd(), _z=object()", {}),
        ("x: Steady = Field(default_factory=Steady)", {}),
    ],
)
def test_a_default_that_is_unused_or_unchanged_keeps_the_result(project, parameters, inputs):
    add(project, parameters, "'done'")
    first = project.run("demo/it", **inputs)
    project.write("rate.txt", "2")
    assert list(reused(project.run("demo/it", **inputs)).values()) == [first.id]


def test_any_object_may_be_a_default(project):
    code = """
        import dataclasses
        class Odd:
            __fields__ = ("a",)
        @dataclasses.dataclass(repr=False)
        class Client:
            parts: list
            late: int = dataclasses.field(init=False)
        ring = []
        ring += [ring] * 20
        def main(_odd: Odd = None, _client=Client([]), _ring=[Odd(), ring]) -> str: return "done"
    """
    project.skill("it", "effects: none\ncache: 1h\noutputs: {result: string}", code)
    first = project.run("demo/it")
    assert list(reused(project.run("demo/it")).values()) == [first.id]
