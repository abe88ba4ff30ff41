"""What somebody types who comes from FastMCP, FastAPI or DBOS gets its place, cause and remedy."""

import pytest

import skillpin
from flowkit import add_shop, python_flow


def test_a_name_in_place_of_the_version(project):
    project.write("skill_packs/tools.py", 'import skillpin\n@skillpin.skill("add_numbers")\ndef add() -> int: ...\n')
    [fault] = project.check()
    assert fault.code == "bad-version"
    assert fault.line == 2
    assert 'name="add_numbers"' in fault.hint


@pytest.mark.parametrize("default", ["database", "Depends(database)"])
def test_a_resource_as_a_default(project, default):
    code = f"""
        import skillpin
        class Depends:
            def __init__(self, dependency): self.dependency = dependency
        @skillpin.resource
        def database(): ...
        @skillpin.skill
        def count(db={default}) -> int: ...
    """
    project.write("skill_packs/tools.py", code)
    [fault] = project.check()
    assert fault.code == "bad-resource"
    assert fault.line == 6
    assert "db: Annotated[Type, database]" in fault.hint


@pytest.mark.parametrize("target", ["tools/add", "skill_packs/tools.py:add"])
def test_a_function_without_the_decorator(project, target):
    project.write("skill_packs/tools.py", "def add() -> int: ...\n")
    with pytest.raises(skillpin.CheckError) as refusal:
        project.run(target)
    assert "`@skillpin.skill`" in refusal.value.faults[0].hint


@pytest.mark.parametrize("call", ['save(what="a")', 'use("shop/save@1.0.0")(what="a")', 'ctx.step("a", lambda: 1)'])
def test_a_call_without_await(project, call):
    add_shop(project)
    python_flow(project, call)
    [fault] = project.check()
    assert fault.code == "not-awaited"
    assert fault.excerpt.strip() == call


def test_a_name_that_hides_a_use_needs_no_await(project):
    add_shop(project)
    python_flow(project, 'save = print\nsave("a")\ntask = asyncio.create_task(price(sku="a"))\nawait task')
    assert project.faults() == []


@pytest.mark.parametrize(
    ("body", "codes"), [("send()", ["direct-call"]), ('await ctx.step("send", lambda: send())', [])]
)
def test_a_skill_beside_the_flow_is_no_step(project, body, codes):
    project.write(
        "flows/main.py",
        "import skillpin\n@skillpin.skill\ndef send() -> None: ...\n"
        f"@skillpin.flow\nasync def main(ctx: skillpin.Context) -> None:\n    {body}\n",
    )
    assert [code for code, _ in project.faults()] == codes
    assert project.run("flows/main.py").status == "succeeded"


@pytest.mark.parametrize("opener", ["def db(): return 1", "def db(config: Config): return 1", "def db(url): yield 1"])
def test_a_resource_without_its_decorator_is_no_input(project, opener):
    code = f"""
        import skillpin
        from typing import Annotated
        class Config(skillpin.Config): ...
        {opener}
        def positive(value): return value > 0
        @skillpin.skill
        def count(n: Annotated[int, positive], connection: Annotated[int, db]) -> int: ...
    """
    project.write("skill_packs/tools.py", code)
    [fault] = project.check()
    assert (fault.code, fault.line) == ("bad-annotation", 7)
    assert 'names the function "db"' in fault.message
    assert "@skillpin.resource" in fault.hint


def test_a_flow_gets_neither_config_nor_a_resource(project):
    add_shop(project)
    above = """
        from typing import Annotated
        class Config(skillpin.Config):
            rate: int = 1
        @skillpin.resource
        def db(): yield 1
    """
    python_flow(project, "return 1", above=above, signature="config: Config, connection: Annotated[int, db]")
    faults = project.check()
    assert [fault.code for fault in faults] == ["bad-resource"] * 2
    assert "into a skill" in faults[0].hint


@pytest.mark.parametrize(
    ("target", "remedy"),
    [("flows/main.py:main", "Write flows/main.py."), ("price", "shop/price."), ("price@1.0.0", "shop/price@1.0.0.")],
)
def test_a_target_that_is_nearly_right(project, target, remedy):
    add_shop(project)
    python_flow(project, "return 1")
    with pytest.raises(skillpin.CheckError) as raised:
        project.run(target)
    assert raised.value.faults[0].hint.endswith(remedy)


def test_the_traceback_of_a_resource_begins_in_the_resource(project):
    code = """
        import skillpin
        from typing import Annotated
        @skillpin.resource
        def db(): yield 1 // 0
        @skillpin.skill
        def count(connection: Annotated[int, db]) -> int: ...
    """
    project.write("skill_packs/tools.py", code)
    assert project.run("tools/count").error["data"]["traceback"].splitlines()[1].endswith("line 4, in db")
