"""A function gets and gives what its annotations say, as the definition check read them."""

import sys
from textwrap import dedent

import pytest

import skillpin
from kit import ended

HEAD = """\
import dataclasses, datetime, functools
from typing import TYPE_CHECKING, Annotated, Any, Generic, Iterator, NotRequired, Optional, TypedDict, TypeVar, Union, Unpack
import pydantic
from pydantic import AliasChoices, Base64Bytes, BaseModel, Field, PlainSerializer
from typing_extensions import TypeAliasType
"""
GUARDED = "if TYPE_CHECKING:\n    from decimal import Decimal\n"
POSTPONED = "from __future__ import annotations\n"
PRICE = "inputs: {price: string}\noutputs: {total: string}\n"
ORDER = "inputs: {order: object}\noutputs: {total: string}\n"
PNG = "b'\\x89PNG\\r\\n'"

everywhere = pytest.mark.parametrize("isolation", ["", "isolation: process\n"], ids=["in process", "in a worker"])
# From Python 3.14 on, annotations are evaluated late without being asked to.
lazily = pytest.mark.parametrize("future", [POSTPONED, ""] if sys.version_info >= (3, 14) else [POSTPONED], ids=len)


def outputs(project, contract, code, future="", **inputs):
    """The outputs of a skill that `check` has nothing to say about."""
    project.skill("it", contract, future + HEAD + dedent(code))
    with skillpin.Project(project.root) as opened:
        assert opened.check() == []
        run = ended(opened.run("demo/it", inputs))
    assert run.error is None
    return run.outputs


def error(project, contract, code, **inputs):
    project.skill("it", contract, HEAD + dedent(code))
    return project.run("demo/it", **inputs).error


TRIPLED = "def triple(price: Decimal, times: int = 3) -> str: return str(price * times)\n"
TRIPLER = "class Tripler:\n    def __call__(self, price: Decimal) -> str: return str(price * 3)\n"
CALLABLES = {
    "function": "def main(price: Decimal) -> str: return str(price * 3)",
    "optional": "def main(price: Decimal | None) -> str: return str(price * 3)",
    "annotated": "def main(price: Annotated[Decimal, Field(decimal_places=2)]) -> str: return str(price * 3)",
    "result": "def main(price: Decimal) -> Decimal: return price * 3",
    "kwargs": "def main(**given: Decimal) -> str: return str(given['price'] * 3)",
    "unpack": "class Keys(TypedDict):\n    price: Decimal\ndef main(**given: Unpack[Keys]) -> str: return str(given['price'] * 3)",
    "decorated elsewhere": "from ..other import passing\n@passing\ndef main(price: Decimal) -> str: return str(price * 3)",
    "cached": "@functools.cache\ndef main(price: Decimal) -> str: return str(price * 3)",
    "partial": "from ..other import triple\nmain = functools.partial(triple, times=3)",
    "object": "from ..other import Tripler\nmain = Tripler()",
    "inherited call": "from ..other import Tripler\nclass Mine(Tripler): ...\nDecimal = str\nmain = Mine()",
    "method": "from ..other import Tripler\nmain = Tripler().__call__",
    "class's own name": "class Tool:\n    Money = pydantic.condecimal()\n    def run(self, price: Money) -> str: return str(price * 3)\nmain = Tool().run",
    "alias for type checkers": "if TYPE_CHECKING:\n    import decimal as d\n    Money = Optional[d.Decimal]\ndef main(price: Money) -> str: return str(price * 3)",
    "the pack's own name": "if TYPE_CHECKING:\n    from demo.other import Money\ndef main(price: Money) -> str: return str(price * 3)",
}  # fmt: skip
OTHER = """
import decimal
Money = decimal.Decimal
def passing(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
"""


@lazily
@pytest.mark.parametrize("case", CALLABLES)
def test_a_name_under_type_checking_is_resolved_in_its_authors_module(project, case, future):
    project.write("skill_packs/demo/other.py", future + HEAD + GUARDED + OTHER + TRIPLED + TRIPLER)
    contract = PRICE if case != "partial" else PRICE.replace("string}", "string, times: {default: 3}}", 1)
    assert outputs(project, contract, GUARDED + CALLABLES[case], future, price="1.10") == {"total": "3.30"}


HOLDERS = {
    "model": ("class Order(BaseModel):\n    price: Decimal", "order.price"),
    "dataclass": ("@dataclasses.dataclass\nclass Order:\n    price: Decimal", "order.price"),
    "pydantic dataclass": ("@pydantic.dataclasses.dataclass\nclass Order:\n    price: Decimal", "order.price"),
    "typed dict": ("class Order(TypedDict):\n    price: Decimal\n    note: NotRequired[str]", "order['price']"),
    "generic": ("T = TypeVar('T')\nclass Box(TypedDict, Generic[T]):\n    price: T\nimport decimal\nOrder = Box[decimal.Decimal]", "order['price']"),
    "generic within a model": ("T = TypeVar('T')\n@pydantic.dataclasses.dataclass\nclass Box(Generic[T]):\n    it: T\n    fee: Decimal = 0\nimport decimal\nclass Holder(BaseModel):\n    box: Box[decimal.Decimal]\nOrder = dict[str, Annotated[Holder, pydantic.BeforeValidator(lambda text: {'box': {'it': text}})]]", "order['price'].box.it"),
    "alias": ("Order = TypeAliasType('Order', dict[str, 'Decimal'])", "order['price']"),
}  # fmt: skip


@lazily
@pytest.mark.parametrize("case", HOLDERS)
def test_the_fields_of_a_class_are_resolved_in_the_module_of_that_class(project, case, future):
    definition, price = HOLDERS[case]
    project.write("skill_packs/demo/orders.py", future + HEAD + GUARDED + definition)
    code = f"from ..orders import Order\nDecimal = str\ndef main(order: Order) -> str: return str({price} * 3)"
    assert outputs(project, ORDER, code, future, order={"price": "1.10"}) == {"total": "3.30"}


@lazily
def test_a_worker_resolves_names_under_type_checking(project, future):
    code = GUARDED + "class Out(TypedDict):\n    total: Decimal\n"
    code += "def main(price: Decimal) -> Out: return {'total': price * 3}"
    assert outputs(project, PRICE + "isolation: process", code, future, price="1.10") == {"total": "3.30"}


def test_a_name_of_ours_never_stands_in_for_the_authors(project):
    code = """
        Json = Union[datetime.date, list["Json"]]
        def main(days: Json) -> int: return days[0][0].year
    """
    assert outputs(project, "inputs: {days: {}}\noutputs: {y: integer}", code, days=[["2026-01-02"]]) == {"y": 2026}


@everywhere
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def main(price: 'Money') -> str: return 'ran'", '"Money" is not defined in its module'),
        ("if TYPE_CHECKING:\n    from acme_absent import Money\ndef main(price: 'Money') -> str: return 'ran'", "No module named 'acme_absent'"),
        ("@dataclasses.dataclass\nclass P:\n    x: 'Json'\ndef main(price: P | str) -> str: return 'ran'", 'in P.x, "Json" is not defined'),
        ("def main(price: str) -> 'Money': return 'ran'", '"Money" is not defined in its module'),
        ("Tree = list['Tree']\n@dataclasses.dataclass\nclass P:\n    x: Tree\ndef main(price: str) -> P | str: return 'ran'", '"Tree" holds itself'),
        ("def main(price: str) -> Annotated[str, PlainSerializer(lambda: 1)]: return 'ran'", "Unrecognized"),
    ],
    ids=["undefined", "not installed", "in a field", "result", "nameless recursion", "bad serializer"],
)  # fmt: skip
def test_an_annotation_that_cannot_be_resolved_is_a_warning_with_its_cause(project, isolation, code, cause):
    project.skill("it", PRICE + isolation, HEAD + code)
    (fault,) = project.check()
    assert (fault.severity, fault.code) == ("warning", "unresolved-annotation")
    assert cause in fault.message
    ran = project("run", "demo/it@1.0.0", "-i", "price=1.10")
    assert ran.out == "ran\n"
    assert "unresolved-annotation" in ran.err


def test_a_doubt_about_a_type_under_type_checking_does_not_stop_a_skill(project):
    project.skill("it", PRICE, POSTPONED + HEAD + GUARDED + "def main(price: str) -> Decimal | None: return price")
    assert [(fault.severity, fault.code) for fault in project.check()] == [("warning", "type-mismatch")]
    assert project.run("demo/it", price="1").outputs == {"total": "1"}


CITY = "inputs: {city: {type: string, optional: true}}\noutputs: {city: string}\n"


@everywhere
@pytest.mark.parametrize(
    "parameter",
    [
        "city: str = Field(default='Oslo')",
        "city: str = Field(default_factory=lambda: 'Oslo')",
        "city: Annotated[str, Field(default='Oslo')]",
        "city: Annotated[str, Field(default_factory=lambda: 'Oslo', min_length=1)]",
        "town: str = Field('Oslo', alias='city')",
        "town: Annotated[str, Field(validation_alias=AliasChoices('ville', 'city'))] = 'Oslo'",
        "city: str = Field('Oslo', alias='City')",
        "city = Field('Oslo')",
    ],
)
def test_the_default_of_a_field_is_filled_in(project, isolation, parameter):
    code = f"def main({parameter}) -> str: return {parameter[:4]}"
    assert outputs(project, CITY + isolation, code) == {"city": "Oslo"}
    assert project.run("demo/it", city="Rome").outputs == {"city": "Rome"}


def test_each_call_gets_a_fresh_default_and_check_makes_none(project):
    project.skill("it", "inputs: {a: {optional: true}, b: {optional: true}}\noutputs: {y: array}", HEAD + dedent("""
        made = []
        def main(a: list = Field([]), b: int = Field(default_factory=lambda: made.append(1) or len(made))) -> list:
            a.append(b)
            return a
    """))  # fmt: skip
    flow = project.flow("""
        steps:
          a: {uses: demo/it@1.0.0}
          b: {uses: demo/it@1.0.0, needs: [a]}
        outputs:
          y: ${{ steps.b.outputs.y }}
    """)
    assert project.run(flow).outputs == {"y": [2]}


def test_the_constraints_of_a_field_hold(project):
    found = error(project, "inputs: {n: integer}", "def main(n: int = Field(gt=0)): ...", n=0)
    assert found["code"] == "bad-input"
    assert "greater than 0" in found["message"]


def test_a_function_under_validate_call_has_its_input_converted_once(project):
    code = """
        @pydantic.validate_call
        def main(data: Base64Bytes, town: str = Field("Oslo", alias="City")) -> str: return data.decode() + town
    """
    contract = "inputs: {data: string, town: {optional: true, type: string}}\noutputs: {y: string}"
    assert outputs(project, contract, code, data="aGk=", town="Rome") == {"y": "hiRome"}


def test_a_written_contract_has_the_aliases_and_defaults_of_fields(project):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write("tools.py", HEAD + dedent("""
        import uuid
        def work(start: str = Field("a", alias="from"), key: uuid.UUID = Field(default_factory=uuid.uuid4), data: Base64Bytes = b"hi") -> str:
            return start + data.decode()
    """))  # fmt: skip
    assert project("new", "skill", "it", "--from", "tools.py:work").code == 0
    assert "  key: {type: string, format: uuid, optional: true}" in project.lines("skill_packs/demo/it/skill.yaml")
    assert project.faults() == []
    assert project.run("demo/it", **{"from": "b"}).outputs == {"result": "bhi"}


MONEY = "from decimal import Decimal\nMoney = Annotated[Decimal, PlainSerializer(float, return_type=float)]\n"
# The outputs of the contract, the code, and what it gives.
RESULTS = {
    "base64": ("{y: string}", "def main() -> Base64Bytes: return b'hi'", {"y": "aGk="}),
    "binary": ("{y: string}", f"async def main() -> Base64Bytes: return {PNG}", {"y": "iVBORw0K"}),
    "generator": ("{y: array}", "def main() -> Iterator[Base64Bytes]: yield b'hi'", {"y": ["aGk="]}),
    "mapping": ("{y: string}", "def main() -> dict[str, Base64Bytes]: return {'y': b'hi'}", {"y": "aGk="}),
    "typed dict": ("{y: number}", "class Out(TypedDict):\n    y: Annotated[Decimal, PlainSerializer(float)]\ndef main() -> Out: return {'y': Decimal('1.5')}", {"y": 1.5}),
    "dataclass": ("{y: 'number[]'}", "@dataclasses.dataclass\nclass Out:\n    y: list[Money]\ndef main() -> Out: return Out([Decimal(2)])", {"y": [2]}),
    "alias": ("{userId: integer}", "class Out(TypedDict):\n    id: Annotated[int, Field(serialization_alias='userId')]\ndef main() -> Out: return {'id': 1}", {"userId": 1}),
    "setting": ("{y: string}", "@pydantic.with_config(ser_json_bytes='hex')\n@dataclasses.dataclass\nclass Out:\n    y: bytes\ndef main() -> Out: return Out(b'hi')", {"y": "6869"}),
    "setting for any value": ("{y: string}", "@pydantic.dataclasses.dataclass(config={'ser_json_bytes': 'hex'})\nclass Out:\n    y: Any\ndef main() -> Out: return Out(b'hi')", {"y": "6869"}),
    "a model as text": ("{y: string}", "class M(BaseModel):\n    n: int\ndef main() -> Annotated[M, PlainSerializer(lambda m: f'#{m.n}', return_type=str)]: return M(n=1)", {"y": "#1"}),
    "beside what is dropped": ("{y: number}", f"class Out(TypedDict):\n    y: Money\ndef main() -> Out: return {{'y': Decimal(1), 'a': object(), 'b': {PNG}}}", {"y": 1}),
    "beside an unknown class": ("{y: number}", "class Link: ...\n@dataclasses.dataclass\nclass Out:\n    y: Money\n    link: Link\ndef main() -> Out: return Out(Decimal(1), Link())", {"y": 1}),
    "other keys": ("{y: array}", "class Row(TypedDict):\n    a: Money\ndef main() -> list[Row]: return [{'a': Decimal(1), 'b': 2}]", {"y": [{"a": 1, "b": 2}]}),
    "a dataclass's subclass": ("{y: array}", "@dataclasses.dataclass\nclass A:\n    a: Money\n@dataclasses.dataclass\nclass B(A):\n    b: int\ndef main() -> list[A]: return [B(Decimal(1), 2)]", {"y": [{"a": 1, "b": 2}]}),
    "a model's subclass": ("{y: array}", "class A(BaseModel):\n    a: int\nclass B(A):\n    b: int\ndef main() -> tuple[A, Money]: return B(a=1, b=2), Decimal(3)", {"y": [{"a": 1, "b": 2}, 3]}),
}  # fmt: skip


@everywhere
@pytest.mark.parametrize("case", RESULTS)
def test_a_result_is_written_by_its_annotation_and_nothing_is_lost(project, isolation, case):
    fields, code, expected = RESULTS[case]
    assert outputs(project, f"{isolation}outputs: {fields}", MONEY + code) == expected


@everywhere
def test_base64_is_echoed(project, isolation):
    contract = "inputs: {x: string}\noutputs: {y: string}\n" + isolation
    assert outputs(project, contract, "def main(x: Base64Bytes) -> Base64Bytes: return x", x="aGk=") == {"y": "aGk="}


@everywhere
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("{'a': Decimal(1), 'b': float('nan')}", "y[0].b is NaN"),
        ("{'a': Decimal(1), 'b': object()}", "y[0].b is a Python object"),
        ("{'a': 'much', 'b': 1}", "could not convert string to float"),
    ],
)
def test_a_result_that_its_annotation_cannot_write_is_refused_with_the_cause(project, isolation, value, cause):
    code = f"class Row(TypedDict):\n    a: Money\n    b: Any\ndef main() -> list[Row]: return [{value}]"
    found = error(project, isolation + "outputs: {y: array}", MONEY + code)
    assert found["code"] == "bad-output"
    assert cause in found["message"]


DURATION = "inputs: {x: {type: string, format: duration}}\noutputs: {y: {type: string, format: duration}, s: number}\n"
ECHO = "def main(x: datetime.timedelta): return {'y': x, 's': x.total_seconds()}"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("PT1H5S", 3605), ("PT0.25S", 0.25), ("-PT1M30S", -90), ("P2DT5S", 172805), ("P1Y35D", 34560000), ("-P1DT0.000001S", -86400.000001)],
)  # fmt: skip
def test_a_duration_goes_in_and_out(project, text, seconds):
    assert outputs(project, DURATION, ECHO, x=text) == {"y": text, "s": seconds}


def test_a_duration_goes_from_the_command_line_through_a_worker(project):
    project.skill("it", DURATION + "isolation: process", HEAD + ECHO)
    assert project("run", "demo/it", "-i", "x=PT1H5S", "--json").json["outputs"] == {"y": "PT1H5S", "s": 3605}


@pytest.mark.parametrize("text", ["P", "PT", "P1DT", "1h", "PT5S1H", "P1.5DT1H", "PT1S\n", "PT.5S"])
def test_what_is_no_duration_is_refused_with_an_example(project, text):
    code = f"def main(): return {text!r}"
    assert "such as PT1H30M" in error(project, "outputs: {y: {format: duration}}", code)["message"]


@everywhere
@pytest.mark.parametrize(
    ("form", "code"),
    [
        ("date-time", "def main() -> datetime.datetime: return datetime.datetime(2026, 1, 2, 3, 4, 5, 6)"),
        ("time", "def main() -> datetime.time | None: return datetime.time(3, 4)"),
    ],
    ids=["datetime", "time"],
)
def test_a_time_without_a_zone_is_refused_with_the_cause_and_the_remedy(project, isolation, form, code):
    found = error(project, f"{isolation}outputs: {{y: {{type: [string, null], format: {form}}}}}", code)
    assert found["code"] == "bad-output"
    assert "has no time zone" in found["message"]
    assert "tzinfo=datetime.UTC" in found["message"]


@everywhere
@pytest.mark.parametrize(
    ("code", "place"),
    [
        (f"def main() -> bytes: return {PNG}", "y"),
        (f"def main(): return {{'y': {{'pages': [b'text', {PNG}]}}}}", "y.pages[1]"),
        (f"class Out(BaseModel):\n    y: bytes\ndef main() -> Out: return Out(y={PNG})", "y"),
        (f"def main() -> tuple[Base64Bytes, bytes]: return {PNG}, {PNG}", "y[1]"),
    ],
    ids=["bare", "nested", "model", "beside base64"],
)
def test_binary_bytes_are_refused_with_the_place_and_the_remedy(project, isolation, code, place):
    found = error(project, isolation + "outputs: {y: {}}", code)
    assert found["code"] == "bad-output"
    assert f": {place} is binary data" in found["message"]
    assert "base64" in found["message"]


def test_a_workers_error_keeps_its_code_beside_binary_data(project):
    code = f"import skillpin\ndef main(): raise skillpin.SkillError('no', 'MINE', {{'page': {PNG}, 'n': 1}})"
    found = error(project, "isolation: process", code)
    assert (found["code"], found["data"]) == ("MINE", {"page": PNG, "n": 1})


def test_a_long_input_is_not_cut_in_a_refusal_where_it_could_not_be_masked(project):
    found = error(project, "inputs: {x: string}", "def main(x: datetime.date): ...", x="s3cret" * 20)
    assert "valid date" in found["message"]
    assert "s3cret" not in found["message"]


def test_the_worker_of_a_skill_of_plain_values_does_not_import_pydantic(project):
    code = "import sys\ndef main(n: int = 1): return 'pydantic' in sys.modules"
    project.skill("it", "inputs: {n: {type: integer, default: 1}}\noutputs: {has: boolean}\nisolation: process", code)
    assert project.run("demo/it").outputs == {"has": False}


def test_a_default_of_a_decorated_function_does_not_go_through_its_validator(project):
    project.write(
        "skill_packs/demo.py",
        """
import skillpin
from typing import Annotated
from pydantic import AfterValidator

@skillpin.skill
def cents(amount: Annotated[int, AfterValidator(lambda euros: euros * 100)] = 250, tags: list[str] = ()) -> int:
    return amount
""",
    )
    omitted, given = project.run("demo/cents"), project.run("demo/cents", amount=3)
    assert (omitted.outputs, given.outputs) == ({"result": 250}, {"result": 300})
    assert omitted.inputs == {"tags": []}
