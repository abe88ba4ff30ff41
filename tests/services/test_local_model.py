"""Prompt skills against a real model. It is weak, so only the shape of its answers is asserted."""

import pytest

pytestmark = pytest.mark.services


def test_a_real_model_fits_the_schema_and_is_held_to_a_budget(project, local_model):
    project.write("skillpin.yaml", local_model)
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write("skill_packs/demo/prompt.md", "Is this review good or bad? {{ inputs.text }}")
    contracts = {
        "mood": "outputs: {mood: {enum: [good, bad]}, stars: {enum: [1, 2, 3]}}",
        "talk": "outputs: {text: string}\nbudget: {tokens: 5}",
    }
    for name, more in contracts.items():
        project.write(
            f"skill_packs/demo/{name}/skill.yaml",
            f"name: {name}\nversion: 1.0.0\nprompt: ../prompt.md\ninputs: {{text: string}}\n{more}",
        )
    run = project.run("demo/mood", text="I love it.")
    (turn,) = run.steps["mood"]["steps"].values()
    assert (run.status, set(run.outputs), min(turn["tokens"].values()) > 0, turn["cost"]) == (
        "succeeded",
        {"mood", "stars"},
        True,
        None,
    )
    stopped = project.run("demo/talk", text="I love it.")
    (turn,) = stopped.steps["talk"]["steps"].values()
    assert (stopped.error["code"], turn["tokens"]["output"] <= 5) == ("budget", True)
