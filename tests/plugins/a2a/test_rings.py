"""`check` finds a ring of agents from their cards: `home` calls `shop`, which calls `depot`, which calls `home`."""

import asyncio
import json
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

import skillpin
from kit import Folder, serving
from plain_agent import plain_agent
from skillpin_plugins.a2a.extension import URI, identity

TEXT = "inputs: {text: string}\noutputs: {text: string}\n"
SECRET = "hunter2-hunter2"


def token(name):
    return f"token-of-{name}-{'x' * 32}"


def agent(name, port):
    return {"url": f"http://127.0.0.1:{port}", "headers": {"Authorization": f"Bearer {token(name)}"}}


def add_call(folder, name, to, skill):
    folder.write("skill_packs/far/pack.yaml", "name: far\nversion: 1.0.0\n")
    definition = f"name: {name}\nversion: 1.0.0\na2a: {{agent: {to}, skill: {skill}}}\n{TEXT}"
    folder.write(f"skill_packs/far/{name}/skill.yaml", definition)


def step(name, more=""):
    return f"{{uses: far/{name}@1.0.0, with: {{text: hi}}, {more}}}"


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    """Three servers, each with a token that only its caller has. `home` learns of `shop` once all are up."""
    home, shop, depot = (Folder(tmp_path_factory.mktemp("ring") / name) for name in ("home", "shop", "depot"))
    for folder in (home, depot):
        folder.skill("echo", TEXT, "def main(text) -> str:\n    return text")
    with ExitStack() as stack:

        def serve(folder):
            name = folder.root.name
            url = stack.enter_context(serving(folder, env={"SKILLPIN_TOKEN": token(name), "HIDDEN": "localhost"})).url
            return agent(name, httpx.URL(url).port)

        closed = stack.enter_context(socket.socket())  # It keeps a port at which nothing listens.
        closed.bind(("127.0.0.1", 0))
        down = f"127.0.0.1:{closed.getsockname()[1]}"
        plain = stack.enter_context(plain_agent())

        depot.write("skillpin.yaml", json.dumps({"a2a": {"home": serve(home)}}))
        add_call(depot, "back", "home", "demo__echo")
        agents = {
            "depot": serve(depot),
            "plain": {"url": plain.url},
            "down": {"url": f"http://ada:{SECRET}@{down}/{SECRET}?key={SECRET}#{SECRET}"},
            "slash": {"url": f"http://{down}/{SECRET}@{down}"},
            "hidden": {"url": "http://${{ env.HIDDEN }}:" + down.partition(":")[2]},
        }
        secret = {"x-note": {"api_key": "${{ env.HIDDEN }}"}}
        shop.write("skillpin.yaml", json.dumps({"a2a": agents, **secret}))
        add_call(shop, "on", "depot", "far__back")
        add_call(shop, "echo", "depot", "demo__echo")
        for name in ("plain", "down", "slash", "hidden"):
            add_call(shop, name, name, "Forecast")
        shop.flow(f"steps: {{a: {step('down')}, b: {step('echo')}, c: {step('on')}}}", "always")
        condition = "if: '${{ inputs.go }}'"
        shop.flow(f"inputs: {{go: {{default: false}}}}\nsteps: {{a: {step('on', condition)}}}", "maybe")
        shop.flow(f"steps: {{a: {step('down')}, b: {step('echo')}, c: {step('plain')}}}", "never")
        to_shop = serve(shop)
        home.write("skillpin.yaml", json.dumps({"a2a": {"shop": to_shop}}))
        names = [identity(folder.root) for folder in (home, shop, depot, home)]
        with httpx.Client(base_url=to_shop["url"], headers=to_shop["headers"], timeout=60) as http:
            yield SimpleNamespace(home=home, http=http, names=names, down=down, to_shop=to_shop)


def rings_of(folder, skill):
    add_call(folder, "ask", "shop", skill)
    return [(fault.severity, fault.message) for fault in folder.check("far/ask@1.0.0") if fault.code == "call-cycle"]


def test_a_card_declares_the_calls_of_each_skill_and_no_secret(ring):
    reply = ring.http.get("/.well-known/agent-card.json")
    (declared,) = [each["params"] for each in reply.json()["capabilities"]["extensions"] if each["uri"] == URI]
    assert declared["project"] == ring.names[1]
    assert declared["calls"]["far__down"] == [
        {"agent": "down", "host": ring.down, "skill": "Forecast", "is_certain": True}
    ]
    assert [(each["skill"], each["is_certain"]) for each in declared["calls"]["flow__maybe"]] == [("far__back", False)]
    assert [declared["calls"][name][0]["host"] for name in ("far__slash", "far__hidden")] == [None, None]
    assert [word for word in (SECRET, "ada:", "token-of", "localhost") if word in reply.text] == []


@pytest.mark.parametrize("skill", ["far__on", "flow__always"])
def test_check_finds_a_ring_through_agents_whose_tokens_it_does_not_have(ring, skill):
    message = f"far/ask@1.0.0 leads into a ring of agents: {' → '.join(ring.names)}"
    assert rings_of(ring.home, skill) == [("error", message)]


def test_the_command_fails_on_a_ring_and_a_run_that_skips_it_is_warned(ring):
    add_call(ring.home, "ask", "shop", "far__on")
    done = ring.home("check", "--json")
    assert (done.code, done.codes) == (2, ["call-cycle"])
    with skillpin.Project(ring.home.root) as opened:
        flow = ring.home.flow("steps: {ask: {uses: far/ask@1.0.0, if: 'false', with: {text: hi}}}", "skips")
        run = asyncio.run(opened.run(ring.home.root / flow))
    (ring.home.root / flow).unlink()
    assert (run.status, [warning["code"] for warning in run.warnings]) == ("succeeded", ["call-cycle"])


def test_a_ring_behind_a_condition_is_a_warning(ring):
    message = f"far/ask@1.0.0 may lead into a ring of agents: {' → '.join(ring.names)}"
    assert rings_of(ring.home, "flow__maybe") == [("warning", message)]


def test_an_agent_that_is_down_or_declares_nothing_or_has_its_ring_in_another_skill_is_no_ring(ring):
    assert rings_of(ring.home, "flow__never") == []


def test_the_same_calls_are_no_ring_for_another_project(ring, project):
    project.write("skillpin.yaml", json.dumps({"a2a": {"shop": ring.to_shop}}))
    assert rings_of(project, "far__on") == []


def test_a_search_ends_when_its_visits_its_time_or_its_depth_are_used_up(ring):
    def search(**more):
        return ring.http.post("/a2a/ring", json={"skill": "far__on", "chain": ring.names[:1], **more})

    assert search(visits=2).json() == {"chain": ring.names, "is_certain": True}
    assert search(visits=1).json() is None
    assert search(seconds=0.2).json() is None
    assert search(chain=[ring.names[0], *"abcdefghijklmno"]).json() is None
    assert search(skill="no__such").json() is None
    for too_much in ({"visits": 257}, {"seconds": 9}, {"chain": ["a"] * 17}, {"chain": "a"}):
        assert search(**too_much).status_code == 400
