"""The agent frameworks beside skillpin, with scripted models."""

import sys
from pathlib import Path

import pytest

from kit import CHECKOUT, uv

pytestmark = pytest.mark.services


def test_the_frameworks_can_share_an_environment_with_skillpin(frameworks, tmp_path):
    wanted = [CHECKOUT / "pyproject.toml", Path(__file__).with_name("frameworks.txt")]
    uv("pip", "compile", "-p", sys.executable, *wanted, "-c", CHECKOUT / "constraints.txt", "-o", tmp_path / "all.txt")
    assert frameworks.run("import agents, fastmcp, langchain.agents, pydantic_ai, skillpin; print(1)") == 1
