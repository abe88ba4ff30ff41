"""Data sets as people save them."""

import pytest

import skillpin
from kit import Folder
from skillpin_plugins.evals import cases
from skillpin_plugins.evals.checking import check_cases
from skillpin_plugins.evals.data_sets import read_data_set

CONTRACT = """
effects: none
inputs:
  zip: string
  price: {type: number, default: 0}
  day: {type: string, format: date, optional: true}
outputs:
  size: {enum: [small, large]}
  ok: boolean
  any: {}
  to: {type: object, properties: {city: {type: string}, floor: {type: integer}}, required: [city, floor]}
"""
CLEAN = [({"zip": "007", "price": 1234.5}, {"size": "small", "ok": True}), ({"zip": "1,5\nx"}, {"ok": False})]


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    project = Folder(tmp_path_factory.mktemp("project"))
    project.skill("it", CONTRACT, "def main(zip, price=0, day=None): pass")
    with skillpin.Project(project.root) as opened:
        yield opened.flow("demo/it")


@pytest.fixture
def read(project, flow):
    def read(name, content):
        project.write(name, content if isinstance(content, bytes) else content.encode())
        data_set = read_data_set(name, [flow])
        check_cases(data_set, [flow], has_judge=False, allow_writes=False)
        return [(case.inputs, case.outputs) for case in data_set.cases]

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'with.zip,with.price,outputs.size,outputs.ok\n007,1234.5,small,true\n"1,5\nx",,,false\n'),
        ("a.CSV", '\ufeffWith.ZIP;With.Price;Outputs.Size;Outputs.OK\r\n007;1.234,5;Small;TRUE\r\n"1,5\r\nx";;;FALSCH'),
        ("a.csv", 'sep=,\nMy cases,,\n\n with.zip, with.price,outputs.size,outputs.ok,\n,,,\n007, "1,234.50",small ,1,\n"1,5\nx",,,no'),
        ("a.txt", 'outputs.ok\tx-note\twith.zip\twith.price\toutputs.size\nyes\t?\t007\t1 234,5\tSMALL\n0\t\t"1,5\nx"'),
        ("a.jsonl", '\ufeff{"with": {"zip": "007", "price": 1234.5}, "outputs": {"size": "small", "ok": true}}\r\n\r\n{"with": {"zip": "1,5\\nx"}, "outputs": {"ok": false}, "mock": {}, "answers": null}'),
        ("a.yaml", 'examples:\r\n- with: {zip: "007", price: 1234.5}\r\n  outputs: {size: small, ok: true}\r\n- {with: {zip: "1,5\\nx"}, outputs: {ok: false}}'),
        ("a.json", '[{"with": {"zip": "007", "price": 1234.5}, "outputs": {"size": "small", "ok": true}},\n{"with": {"zip": "1,5\\nx"}, "outputs": {"ok": false}}]'),
    ],
)  # fmt: skip
def test_every_way_to_save_a_data_set_gives_the_same_cases(read, name, content):
    assert read(name, content) == CLEAN


@pytest.mark.parametrize(
    ("rows", "prices"),
    [
        (";a;1,234\n;a;0,5", [1.234, 0.5]),
        (";a;1.234\n;a;0,5", [1234, 0.5]),
        (";a;1.234\n;a;0.5", [1.234, 0.5]),
        (";a;1,5E+03\n;a;\u22122", [1500, -2]),
    ],
)
def test_the_other_numbers_of_a_table_tell_its_decimal_mark(read, rows, prices):
    found = read("a.csv", "outputs.ok;with.zip;with.price\n" + rows.replace(";a", "1;a"))
    assert [inputs["price"] for inputs, _ in found] == prices


def test_a_column_may_be_a_part_of_an_object_or_a_date(read):
    found = read("a.csv", "with.zip,with.day,outputs.to.Floor\n,31.12.2024,3\n,12/31/2024,4\n,31-Dec-2024,5")
    assert found == [({"zip": "", "day": "2024-12-31"}, {"to": {"floor": floor}}) for floor in (3, 4, 5)]


GOOD = '{"with": {"zip": "a"}, "outputs": {}}\n'


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("a.csv", "with.zip;with.price;outputs.ok\na;1.234;1", 2, '"1.234" may be 1.234 or 1234'),
        ("a.csv", 'with.zip,with.price,outputs.ok\na,"1,234",1', 2, '"1,234" may be 1234 or 1.234'),
        ("a.csv", "with.zip,with.day,outputs.ok\na,01/02/2024,1", 2, "may be 2024-01-02 or 2024-02-01"),
        ("a.csv", 'with.zip,outputs.ok\n"a\nb",1\n\nc,perhaps', 5, 'output "ok" does not fit'),
        ("a.csv", "with.zip;outputs.any\na;1,5", 2, "may be a number or a text"),
        ("a.csv", "with.zip,outputs.ok\na,b,1", 2, "a cell below no column's name"),
        ("a.csv", 'with.zip,outputs.ok\na,1\n"b,1\nc,1', 3, "not valid CSV"),
        ("a.csv", "with.zip,outputs.ok\na,", 2, "expects nothing"),
        ("a.csv", "Title\nwith.zap,outputs.ok\na,1", 2, 'there is no input "zap"'),
        ("a.csv", "with.zip,With.Zip\na,b", 1, "given twice"),
        ("a.csv", "zip,ok\na,1", 1, "no header"),
        ("a.csv", "with.zip,outputs.ok\n", None, "no cases"),
        ("a.csv", "with.zip,outputs.ok\na,1".encode("utf-16"), None, "UTF-"),
        ("a.jsonl", GOOD + '\n{"with": ', 3, "not valid JSON"),
        ("a.jsonl", GOOD + '{"with": {"zip": "a", "price": NaN}}', 2, "not a finite number"),
        ("a.jsonl", GOOD + '{"with": {"zip": "a", "zip": "b"}}', 2, "given twice"),
        ("a.jsonl", GOOD + '{"with": {"zip": "\\ud800"}, "outputs": {}}', 2, "not valid Unicode"),
        ("a.jsonl", GOOD + '{"output": {}}', 2, 'unknown key "output"'),
        ("a.jsonl", GOOD + '{"outputs": {"ok": true}}', 2, 'the input "zip" is missing'),
        ("a.jsonl", GOOD + '{"with": {"zip": "a"}, "error": "X", "mock": {"t": {}}}', 2, 'no step "t" to mock'),
        ("a.jsonl", GOOD + '{"with": {"zip": "a"}, "error": "X", "mock": {"it": {"ok": 1}}}', 2, "must give `outputs`"),
        (
            "a.yaml",
            "- {with: {zip: a}, outputs: {}}\n# Next\n- with: {zip: 7}\n  error: X",
            3,
            'input "zip" does not fit',
        ),
    ],
)
def test_a_bad_line_is_named(read, name, content, line, cause):
    with pytest.raises(skillpin.CheckError) as refusal:
        read(name, content)
    (fault,) = refusal.value.faults
    assert cause in fault.message
    assert fault.file == name
    assert line in (None, fault.line)


def test_too_many_cases_or_bytes_are_refused(read, monkeypatch):
    monkeypatch.setattr(cases, "MAX_CASES", 2)
    with pytest.raises(skillpin.CheckError, match=r"a.jsonl:3: error\[limit\]"):
        read("a.jsonl", GOOD * 3)
    with pytest.raises(skillpin.CheckError, match="over 64 MB"):
        read("a.jsonl", bytes(64 * 2**20 + 1))
