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
