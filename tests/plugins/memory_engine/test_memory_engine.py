"""The engine `memory` as a plugin. tests/core/engines runs flows on it."""

import threading

import pytest

import skillpin
from kit import add_work, ended, wait_for, work


def test_it_is_used_only_when_the_settings_name_it(project):
    with skillpin.Project() as opened:
        assert opened.engine is None
        assert {"memory", "temporal"} <= opened.schema("project")["properties"]["engine"]["properties"].keys()


def test_two_engines_are_refused(project):
    project.write("skillpin.yaml", "engine: {memory: {}, temporal: {address: '127.0.0.1:1'}}")
    with pytest.raises(skillpin.CheckError, match="duplicate-engine"):
        skillpin.Project()


def test_closing_ends_its_thread_and_leaves_a_run_under_way_interrupted(project):
    add_work(project)
    project.write("skillpin.yaml", "engine: {memory: {}}")
    flow = project.flow("steps:\n" + work("a", gate="gate"))
    with skillpin.Project() as opened:
        ended(opened.run(flow, id="r", detach=True))
        wait_for(project.lines)
    assert "skillpin-memory-engine" not in [thread.name for thread in threading.enumerate()]
    with skillpin.Project() as later:
        assert later.get_run("r").status == "interrupted"


def test_a_step_that_finished_after_a_detach_is_not_repeated_by_the_next_project(project):
    add_work(project)
    project.write("skillpin.yaml", "engine: {memory: {}}")
    flow = project.flow("steps:\n" + work("a") + work("b", "needs: a", gate="gate"))
    with skillpin.Project() as opened:
        ended(opened.run(flow, id="r", detach=True))
        wait_for(lambda: "b" in project.lines())
    project.write("gate", "")
    assert project.do("resume", "r").status == "succeeded"
    assert project.lines() == ["a", "b", "b"]
