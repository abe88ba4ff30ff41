import pytest

GRADE = "inputs: {mark: number}\noutputs: {ok: boolean, message: string, mark: number}"
FLOW = """
steps:
  a:
    uses: std/template@1.0.0
    for_each: [0.2, 0.4, 0.9]
    min_success: 0
    with: {template: x, values: {mark: "${{ item }}"}}
    checks:
      - uses: demo/grade@1.0.0
        with: {mark: "${{ inputs.values.mark }}"}
"""


@pytest.fixture(autouse=True)
def _graded(project):
    project.skill("grade", GRADE, "def main(mark):\n    return {'ok': mark > 0.3, 'message': 'low', 'mark': mark}\n")
    project.run(project.flow(FLOW))


def stats(project, settings, *arguments):
    project.write("skillpin.yaml", settings)
    return project("stats", *arguments)


def test_every_checks_score_counts_even_of_a_result_that_was_rejected(project):
    (score,) = stats(project, "scores: {demo/grade: {output: mark}}", "--json").json["scores"]
    figures = {"count": 3, "missing": 0, "mean": 0.5, "lowest": 0.2, "highest": 0.9, "min": None, "max": None}
    assert score == {"name": "demo/grade@1.0.0", "output": "mark", **figures}


@pytest.mark.parametrize(
    ("bounds", "min_calls", "alert"),
    [("max: 0.4", 1, "over 0.4"), ("min: 0.6", 3, "under 0.6"), ("min: 0.5, max: 0.5", 1, ""), ("max: 0.4", 4, "")],
)
def test_a_mean_out_of_bounds_is_a_breach(project, bounds, min_calls, alert):
    settings = f"alerts: {{min_calls: {min_calls}}}\nscores: {{demo/grade: {{output: mark, {bounds}}}}}"
    outcome = stats(project, settings, "--check")
    assert outcome.code == (1 if alert else 0)
    assert (f"skill demo/grade@1.0.0: mean mark is 0.5, {alert}" in outcome.out) == bool(alert)


def test_a_misspelt_skill_or_output_shows_in_the_table(project):
    table = stats(project, "scores: {demo/grade: {output: mrak}, demo/graed: {output: mark}}").out
    assert "mrak demo/grade@1.0.0 0 3 - - - mark demo/graed 0 0 - - -" in " ".join(table.split())
