"""The tests of how flows behave, once more on Temporal."""

import pytest

import test_control
import test_flows
import test_questions
from temporal_kit import OnTemporal

pytestmark = pytest.mark.services

LOCAL = set()


def again(module):
    """A class of the module's tests, with its fixture."""
    tests = {
        name: staticmethod(each)
        for name, each in vars(module).items()
        if name.startswith("test_") and name not in LOCAL
    }
    skills = pytest.fixture(autouse=True)(lambda self, project: module.skills.__wrapped__(project))
    return type(module.__name__, (), {"skills": skills, **tests})


TestFlows, TestControl, TestQuestions = map(again, (test_flows, test_control, test_questions))


@pytest.fixture
def project(project, temporal):
    folder = OnTemporal(project.root, temporal)
    with folder.worker():
        yield folder
