"""Decorated functions in an environment with another pydantic, and on Temporal."""

import pytest

from temporal_kit import OnTemporal

pytestmark = pytest.mark.services

CODE = '''
import pydantic, skillpin
class Money(pydantic.BaseModel):
    cents: int
@skillpin.skill("1.0.0", errors={IndexError: "EMPTY"})
def first(amounts: list[Money], extra: int = 1) -> Money:
    """Take the first.

    Args:
        extra: What to add.
    """
    return Money(cents=amounts[0].cents + extra)
'''


def assert_it_runs(project):
    assert project.run("demo/first@1.0.0", amounts=[{"cents": 2}]).outputs == {"cents": 3}
    assert project.run("demo/first@1.0.0", amounts=[]).error["code"] == "EMPTY"


def test_an_isolated_pack_with_pydantic_1(project, env):
    wheel = env.release("demo", "1.0.0", {"skills.py": CODE}, ["pydantic==1.10.22"])
    project.write("skillpin.yaml", f"isolate: {{demo: {wheel}}}")
    assert project.faults() == []
    assert_it_runs(project)


def test_a_one_file_pack_on_temporal(project, temporal):
    project = OnTemporal(project.root, temporal)
    project.write("skill_packs/demo.py", CODE)
    project.write("skillpin.yaml", "")
    with project.worker():
        assert_it_runs(project)
    assert len(project.histories()) == 2
