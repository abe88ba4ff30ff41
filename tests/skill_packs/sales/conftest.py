import pytest

from kit import ended, open_with_pack


@pytest.fixture(scope="session")
def sales_project(tmp_path_factory):
    with open_with_pack(tmp_path_factory.mktemp("sales"), "sales") as project:
        yield project


@pytest.fixture
def report(sales_project, project):
    """Saves a file exactly as given, and runs a skill on it. Gives the outputs, or else the error."""

    def run(content, skill="report", **inputs):
        project.write("sales.csv", content.encode() if isinstance(content, str) else content)
        run = ended(sales_project.run(f"sales/{skill}@1.0.0", {"path": "sales.csv", **inputs}))
        return run.error or run.outputs

    return run
