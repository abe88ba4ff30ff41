"""What somebody types who comes from FastMCP, FastAPI or DBOS gets its place, cause and remedy."""

import pytest

import skillpin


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
