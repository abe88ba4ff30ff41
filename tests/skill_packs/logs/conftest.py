import asyncio

import pytest

import skillpin
from kit import open_with_pack


@pytest.fixture(scope="session")
def logs_project(tmp_path_factory):
    with open_with_pack(tmp_path_factory.mktemp("logs"), "logs") as project:
        yield project


@pytest.fixture
def skill(logs_project, project):
    """Runs a skill of the pack. Gives its outputs, or its error with `fails=True`."""

    def run(name, fails=False, version="1.0.0", **inputs):
        running = logs_project.run(f"logs/{name}@{version}", inputs)
        if not fails:
            return asyncio.run(running).outputs
        with pytest.raises(skillpin.RunError) as caught:
            asyncio.run(running)
        return caught.value.run.error

    return run


@pytest.fixture
def report(skill, project):
    """Saves a log exactly as given, and reports on it."""

    def run(content, name="app.log", **options):
        project.write(name, content.encode() if isinstance(content, str) else content)
        return skill("report", path=name, **options)

    return run
