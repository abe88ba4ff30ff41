"""The tests of how flows behave, once more on Temporal. What each leaves there must replay."""

import pytest

from core.execution import test_control, test_flows, test_questions, test_repeats, test_resume
from scripted import ScriptedModel
from temporal_kit import OnTemporal

pytestmark = pytest.mark.services

# These look for the skill's files, environment, log or children in the process that starts the run. test_temporal.py
# looks in the worker's.
LOCAL = {
    "test_a_warm_process_ends_with_the_project_that_started_it",
    "test_a_skills_exception_shows_its_own_frames_and_none_of_ours",
    "test_a_secret_is_masked_everywhere_and_a_result_that_holds_one_fails",
    "test_json_logs_are_one_line_an_event_with_the_run_the_step_and_the_pin",
}
# The others there kill that process, which does not stop a run on Temporal.
RESUMES = [
    "test_only_the_unfinished_items_of_a_loop_run_again_in_order_and_with_the_same_key",
    "test_a_tolerated_failure_stays_and_a_value_is_the_same_when_resumed",
    "test_latest_moves_the_unfinished_steps_to_todays_code_and_records_that",
    "test_latest_refuses_a_loop_whose_finished_items_have_moved",
    "test_an_at_most_once_step_whose_process_crashed_is_not_retried_unasked",
    "test_an_always_step_that_saw_the_failure_is_flagged_after_a_resume",
    "test_a_known_id_continues_or_returns_its_run_and_refuses_other_inputs",
]


def again(module, names=None):
    """A class of the module's tests, with its fixture."""
    names = names or [name for name in vars(module) if name.startswith("test_") and name not in LOCAL]
    skills = pytest.fixture(autouse=True)(lambda self, project: module.skills.__wrapped__(project))
    return type(module.__name__, (), {"skills": skills, **{name: staticmethod(vars(module)[name]) for name in names}})


TestFlows, TestControl, TestQuestions = map(again, (test_flows, test_control, test_questions))
TestRepeats = again(test_repeats)
TestResume = again(test_resume, RESUMES)


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted
        scripted.shutdown()


@pytest.fixture
def project(project, temporal, request):
    folder = OnTemporal(project.root, temporal)
    if "model" in request.fixturenames:  # The worker reads its settings once, as it starts.
        folder.write("skillpin.yaml", request.getfixturevalue("model").settings())
    with folder.worker():
        yield folder
    if folder.histories():  # A flow that is refused leaves none.
        folder.replay()
