import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from kit import ENVIRONMENT, Environment, Folder
from scripted import ScriptedModel
from sites import Site
from warm import Starter

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOW_TIMEOUTS = {"long": 3600, "services": 1200}


def pytest_configure(config):
    config.addinivalue_line("markers", "disk: its folder is on a disk, even where other tests have theirs in memory")
    config.addinivalue_line("markers", "cold: each of its commands starts a new Python. See warm.py")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from searching, again and again, all that the test files import."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """Give more time to the tests that soak, or that first install a server."""
    for item in items:
        for mark, seconds in SLOW_TIMEOUTS.items():
            if item.get_closest_marker(mark):
                item.add_marker(pytest.mark.timeout(seconds))
                break


@pytest.fixture(scope="session")
def starter():
    starter = Starter(ENVIRONMENT)
    yield starter
    starter.close()


@pytest.fixture(autouse=True)
def warm_commands(starter, request):
    """Spare the test's commands their imports, unless it has the mark `cold` or SKILLPIN_TEST_COLD is set."""
    is_cold = request.node.get_closest_marker("cold") or os.environ.get("SKILLPIN_TEST_COLD")
    Folder.starter = None if is_cold else starter
    yield
    Folder.starter = None


@pytest.fixture
def tmp_path(tmp_path, request):
    """pytest's own, except that a test with the mark `disk` gets one in the folder that SKILLPIN_TEST_DISK names."""
    disk = os.environ.get("SKILLPIN_TEST_DISK")
    if disk and request.node.get_closest_marker("disk"):
        with tempfile.TemporaryDirectory(dir=disk, ignore_cleanup_errors=True) as folder:
            yield Path(folder).resolve()
    else:
        yield tmp_path


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, which is also the current folder."""
    folder = Folder(tmp_path / "project")
    monkeypatch.chdir(folder.root)
    monkeypatch.delenv("SKILLPIN_HOME", raising=False)
    monkeypatch.delenv("SKILLPIN_STORE", raising=False)
    return folder


@pytest.fixture
def env(tmp_path, project):
    """A new environment, in which the project's commands then run."""
    environment = Environment(tmp_path / "env")
    project.python = environment.python
    return environment


@pytest.fixture
def model(project):
    """A scripted model, which is the project's default one."""
    with ScriptedModel() as server:
        project.write("skillpin.yaml", server.settings())
        yield server
        server.shutdown()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed distributions, on the path of this process."""
    folder = Site(tmp_path / "site")
    monkeypatch.syspath_prepend(folder.path)
    yield folder
    folder.restart()
