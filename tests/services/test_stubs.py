"""With the stubs, real type checkers catch what is wrong with a `use`."""

import json
import re
import subprocess
import sys

import pytest

from flowkit import add_shop
from kit import ENVIRONMENT

pytestmark = pytest.mark.services

PYRIGHT = "pyright@1.1.406"
ODD = """
inputs: {from: string}
outputs:
  rows: {type: array, items: {type: object, properties: {id: {type: integer}}, required: [id]}}
  mode: {enum: [fast, slow]}
"""
RIGHT = """
import skillpin
from pins import use

price = use("shop/price@1.0.0", retry=3)
odd = use("demo/odd@1.0.0")

@skillpin.flow
async def main(sku: str, ctx: skillpin.Context) -> int:
    found = await odd(**{"from": sku})
    priced = await price(sku=sku, quantity=found["rows"][0]["id"])
    return priced["cents"]
"""
WRONG = """
from pins import use

price = use("shop/price@1.0.0")
use("shop/price@1.0.1")  # wrong
use("shop/price@1.0.0", retyr=3)  # wrong

async def main() -> None:
    await price(sku="a", quantiy=1)  # wrong
    await price(sku=1)  # wrong
    await price()  # wrong
    print((await price(sku="a"))["cent"])  # wrong
    print((await use("demo/odd@1.0.0")(**{"from": "a"}))["rows"][0]["di"])  # wrong
"""


def output(project, *command):
    return subprocess.run(command, cwd=project.root, env=ENVIRONMENT, capture_output=True, text=True).stdout


def mypy(project):
    printed = output(project, sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "flows")
    return {(file, int(line)) for file, line in re.findall(r"(\w+\.py):(\d+): error", printed)}


def pyright(project):
    install = ["npm", "install", "--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund", PYRIGHT]
    subprocess.run(install, cwd=project.root, check=True, capture_output=True)
    printed = output(project, "node_modules/.bin/pyright", "--pythonpath", sys.executable, "--outputjson", "flows")
    errors = [each for each in json.loads(printed)["generalDiagnostics"] if each["severity"] == "error"]
    return {(each["file"].rpartition("/")[2], each["range"]["start"]["line"] + 1) for each in errors}


@pytest.mark.parametrize("errors_of", [mypy, pyright])
def test_it_catches_each_wrong_line_and_passes_the_right_file(project, errors_of):
    add_shop(project)
    project.skill("odd", ODD, "def main(**inputs): return {'rows': [{'id': 2}], 'mode': 'fast'}")
    project.write("flows/right.py", RIGHT)
    project.write("flows/wrong.py", WRONG)
    assert project("stubs").code == 0
    assert project.run("flows/right.py", sku="a").outputs == {"result": 200}
    lines = enumerate(project.lines("flows/wrong.py"), 1)
    assert errors_of(project) == {("wrong.py", number) for number, line in lines if line.endswith("# wrong")}
