"""Compares two prompts on SmolLM2-360M-Instruct. docs/eval.md has the figures, which `pytest -s` prints."""

from pathlib import Path

import pytest

from kit import finish

pytestmark = pytest.mark.long

DATA = Path(__file__).parent / "eval/tickets.csv"
CONTRACT = "prompt: prompt.md\ninputs: {text: string}\noutputs: {team: {enum: [billing, shipping, technical]}}\n"
PROMPTS = {
    "1.0.0": "{{ inputs.text }}",
    "1.1.0": (
        "Choose the team for a support ticket.\n"
        "billing: payments, invoices and prices.\n"
        "shipping: parcels and delivery.\n"
        "technical: apps, devices and errors.\n\n"
        "Ticket: {{ inputs.text }}\nWhich team?"
    ),
}


def test_two_prompts_on_a_real_model(project, larger_local_model):
    project.write("skillpin.yaml", larger_local_model)
    project.write("skill_packs/desk/pack.yaml", "name: desk\nversion: 1.1.0")
    for number, (version, prompt) in enumerate(PROMPTS.items()):
        project.write(f"skill_packs/desk/route{number}/skill.yaml", f"name: route\nversion: {version}\n{CONTRACT}")
        project.write(f"skill_packs/desk/route{number}/prompt.md", prompt)
    process = project.start("eval", "desk/route@1.0.0", "desk/route@1.1.0", "--data", DATA, "--json")
    outcome = finish(process, seconds=1800)
    print(outcome.out)
    assert outcome.code == 0, outcome.err
    for target in outcome.json["targets"]:
        assert target["passed"] + target["failed"] == 20
        assert target["errors"] == 0
        assert target["interval"][0] <= target["score"] <= target["interval"][1]
        assert min(target["tokens"]["input"], target["tokens"]["output"]) >= 20
