"""On Temporal, a rerun reuses steps, items and calls, workers hold the cache, and the histories replay."""

import pytest

from reusekit import add, add_flow, flow_text, reused, step, take_log
from temporal_kit import OnTemporal, replay

pytestmark = pytest.mark.services

CALLER = 'await ctx.call("put/put", {"x": "x" * 5000})\n    return {"y": x}'


def test_reruns_and_cached_steps(project, temporal):
    project = OnTemporal(project.root, temporal)
    add(project, "calc", "none")
    add(project, "put", "writes")
    add(project, "fn", "none", CALLER, "requires: [put/put@1.0.0]")
    add_flow(project, "sub", flow_text(step("p", "calc", "$inputs.x"), output="p"))
    steps = [
        step("a", "sub", 1, "cache: 1h"),
        step("b", "fn", "$inputs.n", "needs: a"),
        step("c", "put", "$item", "for_each: [1, 2], needs: b, approve: Sure?"),
    ]
    main = project.flow(flow_text(*steps, output="b", inputs="{n: {default: 1}}"))
    with project.worker():
        first = project.do("answer", project.run(main).id, True)
        take_log(project)
        second = project.do("rerun", first.id, {"n": 2})
        assert (second.outputs, take_log(project)) == ({"y": 2}, ["b"])
        assert reused(second) == {"a": first.id, "c": first.id}
        assert [answer["step"] for answer in second.answers] == ["c"]
        assert reused(project.do("answer", project.run(main).id, True)) == {"a": first.id}
    replay(project.histories(), project.root)
