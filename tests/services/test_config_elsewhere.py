"""Config and resources in an environment with another pydantic, and on Temporal."""

import base64
import json

import pytest

from kit import skill_files
from temporal_kit import OnTemporal

pytestmark = pytest.mark.services

SECRET = "s3cret-0123456789abcdef"
CODE = """
from pathlib import Path
from typing import Annotated
import pydantic, skillpin
class Config(skillpin.Config):
    file: Path
    rate: int
    token: pydantic.SecretStr
@skillpin.resource
async def client(config: Config):
    yield config.token.get_secret_value()
    config.file.write_text("closed")
def main(config: Config, token: Annotated[str, client], fail: bool = False):
    if fail:
        raise ValueError(token)
    return [pydantic.VERSION, config.rate, len(token)]
"""
CONTRACT = "inputs: {fail: {default: false}}\noutputs: {facts: array}"


def config(rate=7, token=SECRET):
    return f"config: {{demo: {{file: log, rate: {rate}, token: {token}}}}}\n"


def test_an_isolated_pack_with_pydantic_1(project, env):
    wheel = env.release("demo", "1.0.0", skill_files("it", CONTRACT, CODE), ["pydantic==1.10.22"])
    project.write("skillpin.yaml", f"isolate: {{demo: {wheel}}}\n{config()}")
    assert project.run("demo/it").outputs == {"facts": ["1.10.22", 7, len(SECRET)]}
    assert project.lines() == ["closed"]
    assert project.run("demo/it", fail=True).error["message"] == "ValueError: ***"
    project.write("skillpin.yaml", f"isolate: {{demo: {wheel}}}\n{config(rate='many')}")
    assert project.faults() == [("bad-config", "config.demo.rate: value is not a valid integer (in acme-demo 1.0.0)")]


def texts_in(data):
    """Every text of a history, with its payloads decoded."""
    if isinstance(data, dict):
        if "metadata" in data and "data" in data:
            yield base64.b64decode(data["data"]).decode(errors="replace")
        data = list(data.values())
    if isinstance(data, list):
        for part in data:
            yield from texts_in(part)
    else:
        yield str(data)


def test_a_worker_uses_its_own_config_and_no_history_has_the_secret(project, temporal):
    project = OnTemporal(project.root, temporal)
    project.skill("it", CONTRACT, CODE)
    project.write("skillpin.yaml", config())
    with project.worker():
        project.write("skillpin.yaml", config(rate=1, token="only-a-placeholder"))
        assert project.run("demo/it").outputs["facts"][1:] == [7, len(SECRET)]
        assert project.run("demo/it", fail=True).error["message"] == "ValueError: ***"
    assert project.lines() == ["closed"]
    texts = "".join(text for history in project.histories() for text in texts_in(json.loads(history.to_json())))
    assert "ValueError: ***" in texts
    assert SECRET not in texts
    assert "only-a-placeholder" not in texts
