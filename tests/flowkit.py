"""A pack for Python flows to call, and a way to write those flows."""

import shutil
from textwrap import dedent

SHOP = """
import asyncio, os
from typing import TypedDict
import skillpin

__version__ = "{version}"

class Priced(TypedDict):
    cents: int

def log(line):
    with open("log", "a") as file:
        print(line, file=file)

@skillpin.skill(effects="none")
async def price(sku: str, quantity: int = 1) -> Priced:
    return {{"cents": {unit} * len(sku) * quantity}}

@skillpin.skill(effects="writes")
async def save(what: str, seconds: float = 0, needs: str = "") -> str:
    await asyncio.sleep(seconds)
    if needs and not os.path.exists(needs):
        raise skillpin.SkillError("it is down", "DOWN")
    log(what)
    return what

@skillpin.skill(effects="writes")
async def ticket() -> int:
    log("ticket")
    return open("log").read().count("ticket")

@skillpin.skill(effects="none")
async def flat(sku: str, quantity: int = 1) -> Priced:
    return {{"cents": 1}}

@skillpin.skill(effects="reads")
async def flaky(ctx: skillpin.Context, sku: str, fails: int = 9) -> Priced:
    log(f"attempt {{ctx.attempt}}")
    if ctx.attempt <= fails:
        raise skillpin.SkillError("it is down", "DOWN")
    return {{"cents": 7}}
"""
HEAD = """\
import asyncio, os, uuid
import skillpin
from skillpin import Context, SkillError, use

price = use("shop/price@1.0.0")
save = use("shop/save@1.0.0")
"""


def add_shop(project, version="1.0.0", unit=100):
    project.write("skillpin.yaml", "durability: normal\n")
    project.write("skill_packs/shop.py", SHOP.format(version=version, unit=unit))


def python_flow(project, body, *, above="", signature="ctx: Context", returns="object", name="main", keys=""):
    """A flow whose function has this body, and can call `price` and `save`."""
    lines = "".join(f"    {line}\n" for line in dedent(body).strip("\n").splitlines())
    function = f"@skillpin.flow{keys}\nasync def main({signature}) -> {returns}:\n{lines}"
    project.write(f"flows/{name}.py", f"{HEAD}{dedent(above)}\n{function}")
    return f"flows/{name}.py"


def calls_of(run):
    """The calls and steps of a Python flow's run, in order."""
    (function,) = run.steps.values()
    return list(function.get("steps", {}).values())


BODY = """
number = await ctx.step("number", lambda: uuid.uuid4().hex)
await asyncio.gather(save(what=number), approved(what=words.LAST))
return await covered(sku="ab")
"""
ABOVE = """
import words
approved = use("shop/save@1.0.0", approve="Save?")
covered = use("shop/flaky@1.0.0", fallback={"uses": "shop/flat@1.0.0"})
"""


def pause_and_finish_without_its_files(project):
    project.write("flows/words.py", "LAST = 'old'\n")
    paused = project.run(python_flow(project, BODY, above=ABOVE))
    shutil.rmtree(project.root / "flows")
    run = project.do("answer", paused.id, True)
    assert run.outputs == {"result": {"cents": 1}}
    assert project.lines()[1:] == ["old", "attempt 1"]
