"""Random graphs against a plain model of what a flow means."""

import json
import tempfile

from hypothesis import given, settings
from hypothesis import strategies as st

from kit import Folder

CODE = """
import asyncio, skillpin
async def main(xs: list[int], turns: int, fails: bool) -> int:
    for _ in range(turns):
        await asyncio.sleep(0)
    if fails:
        raise skillpin.SkillError("no")
    return sum(xs) + 1
"""


@st.composite
def graphs(draw):
    return [
        {
            "reads": draw(st.lists(st.integers(0, index - 1), max_size=3)) if index else [],
            "needs": draw(st.lists(st.integers(0, index - 1), max_size=2)) if index else [],
            "joins": draw(st.booleans()),
            "turns": draw(st.integers(0, 5)),
            "fate": draw(st.sampled_from(["runs"] * 4 + ["skips", "fails"])),
        }
        for index in range(draw(st.integers(1, 12)))
    ]


def model(graph):
    values, statuses = [], []
    for step in graph:
        read = [values[index] for index in step["reads"]]
        is_skipped = step["fate"] == "skips" or (None in read and not step["joins"])
        statuses.append("skipped" if is_skipped else "failed" if step["fate"] == "fails" else "succeeded")
        values.append(sum(value or 0 for value in read) + 1 if statuses[-1] == "succeeded" else None)
    return values, statuses


def step_of(step):
    join = " | default(0)" if step["joins"] else ""
    xs = [f"${{{{ steps.s{index}.outputs.y{join} }}}}" for index in step["reads"]]
    return {
        "uses": "demo/add@1.0.0",
        "with": {"xs": xs, "turns": step["turns"], "fails": step["fate"] == "fails"},
        "needs": [f"s{index}" for index in step["needs"]],
        "if": step["fate"] != "skips",
        "on_failure": "continue",
    }


@settings(max_examples=60)
@given(graphs(), st.integers(1, 4), st.randoms())
def test_any_graph_in_any_order_gives_the_models_result(graph, concurrency, random):
    order = random.sample(range(len(graph)), len(graph))
    flow = {
        "concurrency": concurrency,
        "steps": {f"s{index}": step_of(graph[index]) for index in order},
        "outputs": {"ys": [f"${{{{ steps.s{index}.outputs.y }}}}" for index in range(len(graph))]},
    }
    with tempfile.TemporaryDirectory() as root:
        project = Folder(root)
        project.write("skillpin.yaml", "durability: normal")
        project.skill("add", "inputs: {xs: 'integer[]', turns: integer, fails: boolean}\noutputs: {y: integer}", CODE)
        run = project.run(project.flow(json.dumps(flow)))
    steps = [run.steps[f"s{index}"] for index in range(len(graph))]
    assert (run.outputs["ys"], [step["status"] for step in steps]) == model(graph)
    for step, planned in zip(steps, graph, strict=True):
        assert all(steps[index]["started_at"] <= step["started_at"] for index in planned["needs"])
