import pytest

import skillpin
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


@pytest.fixture(scope="session")
def chinese_project(tmp_path_factory):
    settings = "config: {sales: {language: zh, code_page: gbk}}\n"
    with open_with_pack(tmp_path_factory.mktemp("sales-zh"), "sales", settings) as project:
        yield project


@pytest.fixture
def report_on_file(sales_project):
    """Runs version 2 on some bytes. Gives the outputs, or else the error."""

    def run(data, name="sales.xlsx", within=sales_project, **inputs):
        file = skillpin.File.from_bytes(data, name=name)
        run = ended(within.run("sales/report@2.0.0", {"file": file, **inputs}))
        return run.error or run.outputs

    return run
