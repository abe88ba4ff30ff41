"""The web view's routes, for runs that live on Temporal."""

import pytest

from kit import add_work, serving, wait_for, work
from temporal_kit import OnTemporal
from webkit import Page

pytestmark = pytest.mark.services


def test_runs_are_listed_drawn_approved_resumed_and_cancelled_wherever_they_began(project, tmp_path, temporal):
    here = OnTemporal(project.root, temporal)
    there = OnTemporal(tmp_path / "there", temporal, queue=here.queue)
    for each in (here, there):
        add_work(each)
        each.flow("steps:\n" + work("a") + work("b", "needs: a, approve: 'Go on?'", fails=1))
    with here.worker(), serving(here) as server, Page(server.url) as page:
        run_id = there("run", "flows/main.yaml", "--json").json["id"]
        (question,) = wait_for(lambda: page.read("inbox")["questions"], 60, 0.2)
        assert (question["run"], question["question"]) == (run_id, "Go on?")
        page.act("answer", id=run_id, question=question["id"], filled="true", by="Ada")
        run = page.until(run_id, "failed")
        assert [(node["name"], node["status"]) for node in run["nodes"]] == [("a", "succeeded"), ("b", "failed")]
        assert (run["step"]["error"]["message"], run["answers"][0]["by"]) == ("b is down", "web:Ada")
        page.act("resume", id=run_id)
        page.until(run_id, "succeeded")

        other = page.act("start", name="flow__main", filled={})["id"]
        page.until(other, "paused")
        page.act("cancel", id=other)
        page.until(other, "cancelled")
        assert [each["id"] for each in page.read("runs")["runs"]] == [other, run_id]
