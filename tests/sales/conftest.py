import asyncio
import json

import pytest

import skillpin
from kit import CHECKOUT, Folder


@pytest.fixture(scope="session")
def sales_project(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("sales"))
    folder.write("skillpin.yaml", json.dumps({"packs": [str(CHECKOUT / "skill_packs/sales")], "durability": "normal"}))
    with skillpin.Project(folder.root) as project:
        yield project


@pytest.fixture
def report(sales_project, project):
    """Saves a file exactly as given, and runs a skill on it. Gives the outputs, or else the error."""

    def run(content, skill="report", **inputs):
        project.write("sales.csv", content.encode() if isinstance(content, str) else content)
        try:
            return asyncio.run(sales_project.run(f"sales/{skill}@1.0.0", {"path": "sales.csv", **inputs})).outputs
        except skillpin.RunError as error:
            return error.run.error

    return run
