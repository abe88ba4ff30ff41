"""What an engine's settings do with no server at hand."""

from kit import add_work


def test_a_server_that_is_down_refuses_the_run(project):
    add_work(project)
    project.write("skillpin.yaml", "engine: {temporal: {address: '127.0.0.1:1'}}")
    refused = project("run", "demo/work", "--json")
    assert (refused.code, refused.codes, project.lines()) == (2, ["engine-down"], [])
    assert refused.json["faults"][0]["message"].startswith("cannot use Temporal at 127.0.0.1:1: ")


def test_detaching_needs_an_engine(project):
    add_work(project)
    refused = project("run", "demo/work", "--detach", "--json")
    assert (refused.code, refused.codes, project.lines()) == (2, ["no-engine"], [])


def test_examples_run_here_whatever_the_engine(project):
    add_work(project, "examples: [{with: {name: a}, outputs: {name: a}}]")
    project.write("skillpin.yaml", "engine: {temporal: {address: '127.0.0.1:1'}}")
    assert project("test", "--json").json["passed"] == 1
