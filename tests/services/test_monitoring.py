"""A real Prometheus and an OTLP receiver, on a second skillpin that a flow calls over MCP and A2A."""

import json
import socket
import subprocess
from contextlib import suppress

import httpx2
import pytest
import yaml

import debian
from collector import Collector
from kit import CHECKOUT, Folder, add_work, serving, wait_for, work
from scripted import ScriptedModel

pytestmark = pytest.mark.services

EXAMPLES = CHECKOUT / "examples/monitoring"
TOKEN = "a-long-random-text"


@pytest.fixture
def collector():
    with Collector() as server:
        yield server


@pytest.fixture
def far(tmp_path, project, collector):
    """A server with a skill that asks a model and a flow that retries, both of which `flows/main.yaml` calls."""
    far = Folder(tmp_path / "far")
    add_work(far)
    far.write("skill_packs/demo/guess/skill.yaml", "name: guess\nversion: 1.0.0\nprompt: p.md\noutputs: {n: integer}")
    far.write("skill_packs/demo/guess/p.md", "Guess.")
    steps = work("a", "retry: {attempts: 2, backoff: 1ms}, checks: [{that: outputs.attempt > 1}]")
    far.flow(f"steps:\n{steps}outputs: {{n: 1}}", "job")
    env = {**collector.env, "OTEL_SERVICE_NAME": "far", "OTEL_BSP_SCHEDULE_DELAY": "100", "SKILLPIN_TOKEN": TOKEN}
    with ScriptedModel() as model:
        model.script = lambda request: {"n": 1}
        far.write("skillpin.yaml", model.settings("price: {input: 1, output: 1}"))
        with serving(far, env=env) as server:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            urls = {"mcp": f"{server.url}/mcp", "a2a": server.url}
            project.write(
                "skillpin.yaml", json.dumps({k: {"far": {"url": url, "headers": headers}} for k, url in urls.items()})
            )
            project.write("skill_packs/near/pack.yaml", "name: near\nversion: 1.0.0")
            for name, kind in (
                ("tool", "mcp: {server: far, tool: flow__job}"),
                ("agent", "a2a: {agent: far, skill: demo__guess}"),
            ):
                project.write(
                    f"skill_packs/near/{name}/skill.yaml",
                    f"name: {name}\nversion: 1.0.0\n{kind}\noutputs: {{n: integer}}",
                )
            project.flow("steps:\n  tool: {uses: near/tool@1.0.0}\n  agent: {uses: near/agent@1.0.0, needs: [tool]}")
            yield server
        model.shutdown()


def test_a_flow_and_the_skillpin_that_it_calls_over_mcp_and_a2a_make_one_trace(project, far, collector):
    outcome = project("run", "flows/main.yaml", env=collector.env)
    assert outcome.code == 0, outcome.err
    far.terminate()
    far.wait()
    tree = collector.tree()
    assert [line for line in tree if line.strip() not in ("message", "send", "reply")] == [
        "run main",
        "  step tool",
        "    attempt near/tool@1.0.0",
        "      run job",
        "        step a",
        "          attempt demo/work@1.0.0 (failed)",
        "          attempt demo/work@1.0.0",
        "  step agent",
        "    attempt near/agent@1.0.0",
        "      run demo/guess@1.0.0",
        "        step guess",
        "          attempt demo/guess@1.0.0",
        "            chat scripted",
    ]
    assert (len(tree), len({span["trace"] for span in collector.spans})) == (len(collector.spans), 1)
    (chat,) = collector.named("chat scripted")
    assert (chat["service"], chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.output_tokens"]) == (
        "far",
        "100",
        "10",
    )


def test_prometheus_scrapes_the_server_and_answers_the_rules_and_the_dashboard(
    project, far, tmp_path, tmp_path_factory
):
    program, promtool = debian.programs("prometheus", tmp_path_factory, "prometheus", "promtool")
    assert httpx2.get(f"{far.url}/metrics").status_code == 401
    assert project.run("flows/main.yaml").status == "succeeded"
    page = httpx2.get(f"{far.url}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).content
    for arguments in (("check", "metrics"), ("check", "config", "prometheus.yml"), ("test", "rules", "rules.test.yml")):
        subprocess.run([promtool, *arguments], input=page, cwd=EXAMPLES, check=True)

    config = yaml.safe_load((EXAMPLES / "prometheus.yml").read_text())
    config |= {"global": {"scrape_interval": "250ms"}, "rule_files": [str(EXAMPLES / "rules.yml")]}
    targets = [{"targets": [far.url.removeprefix("http://")]}]
    config["scrape_configs"][0] |= {"static_configs": targets, "authorization": {"credentials": TOKEN}}
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = [f"--config.file={project.write('prometheus.yml', json.dumps(config))}", f"--web.listen-address={address}"]
    prometheus = subprocess.Popen([program, *flags, f"--storage.tsdb.path={tmp_path}/data"])

    def values(query):
        assert prometheus.poll() is None
        for name, value in (("$__rate_interval", "1m"), ("$flow", ".+"), ("$skill", ".+")):
            query = query.replace(name, value)
        with suppress(httpx2.ConnectError):
            reply = httpx2.get(f"http://{address}/api/v1/query", params={"query": query}, verify=False)
            assert reply.status_code in (200, 503), reply.text
            return reply.is_success and [float(each["value"][1]) for each in reply.json()["data"]["result"]]

    try:
        wait_for(lambda: values('skillpin_runs_total{flow="job", status="succeeded"}') == [1], 60, pause=0.2)
        assert project.run("flows/main.yaml").status == "succeeded"
        wait_for(lambda: values('skillpin_runs_total{status="succeeded"}') == [2, 2], pause=0.2)
        panels = json.loads((EXAMPLES / "dashboard.json").read_text())["panels"]
        (group,) = yaml.safe_load((EXAMPLES / "rules.yml").read_text())["groups"]
        queries = [target["expr"] for panel in panels for target in panel["targets"]]
        queries += [rule["expr"].rsplit(maxsplit=2)[0] for rule in group["rules"]]  # Without the threshold.
        assert [query for query in queries if not any(value >= 0 for value in values(query))] == []
    finally:
        prometheus.terminate()
        prometheus.wait()
