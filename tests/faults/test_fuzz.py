"""Whatever a file or an argument holds, it gives a result or a fault with a place: no traceback, and no hang."""

import asyncio
import json
import math
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

import skillpin
from faults.mutations import TEXTS, spoil, spoil_text
from faults.seeds import FILES

pytestmark = pytest.mark.filterwarnings("error::SyntaxWarning")

PATIENCE = 20
OF_A_PIN = ("unknown-pack", "unknown-skill", "unknown-version", "broken-pack", "disabled")  # That stands in no file.
RANDOM = st.randoms(use_true_random=True)
SKILLS = [name for name in FILES if name.startswith("skill_packs/demo/") and name.count("/") == 3 and name.endswith(".yaml")]  # fmt: skip
PINS = [f"demo/{name}@1.0.0" for name in ("count", "twice", "get", "tool", "agent", "say")]


@pytest.fixture
def seeded(project, monkeypatch):
    """The valid project. Reading files must reach no server and start no program."""

    def forbidden(*arguments, **options):
        pytest.fail(f"it reached out: {arguments}")

    for owner, name in [(socket.socket, "connect"), (socket, "getaddrinfo"), (subprocess.Popen, "_execute_child")]:
        monkeypatch.setattr(owner, name, forbidden)
    for name, text in FILES.items():
        project.write(name, text)
    return project


@pytest.fixture(params=["quick", pytest.param("long", marks=pytest.mark.long)])
def fuzz(request):
    """Runs a property. The long run has a hundred times the cases, and new ones each time."""

    def run(check, strategy, cases):
        is_long = request.param == "long"
        options = settings(
            max_examples=cases * (100 if is_long else 1), derandomize=not is_long, phases=[Phase.generate]
        )

        @options
        @given(strategy)
        def each(case):
            with no_hang():
                check(case)

        each()

    return run


@contextmanager
def no_hang():
    """By processor time, which a busy machine does not stretch."""
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("it hangs"))
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def assert_placed(faults):
    for fault in faults:
        assert fault.file and fault.message and fault.hint, fault  # noqa: PT018
        assert str(fault).encode(errors="backslashreplace")


@contextmanager
def spoilt(project, name, content):
    note(f"{name}:\n{content.decode(errors='backslashreplace')}")
    before = project.read(name)
    project.write(name, content)
    try:
        yield
    except skillpin.CheckError as error:
        assert_placed(error.faults)
    finally:
        project.write(name, before.encode())


def read_all(opened, targets):
    """The flows among `targets` that have no error, having done with each what `show` does."""
    flows = {}
    for target in targets:
        try:
            flow = opened.flow(target)
        except skillpin.CheckError as error:
            assert_placed(fault for fault in error.faults if fault.file or fault.code not in OF_A_PIN)
        else:
            assert_placed(flow.faults)
            json.dumps([flow.graph(), flow.outputs, flow.steps], allow_nan=False)
            flows[target] = flow
    return flows


def try_out(opened, flow):
    """A flow that passed its check runs, or fails as a run. What is still waiting after a second may go on doing so."""

    async def runs():
        examples = [(each.inputs, each.mock, each.answers) for each in flow.examples]
        for inputs, mock, answers in [({"text": "to be"}, {}, [True]), *examples]:
            with suppress(TimeoutError, skillpin.CheckError):
                run = await asyncio.wait_for(opened.trial(flow, inputs, mock=mock, answers=answers), 1)
                assert "core/skillpin/" not in json.dumps(run.error), run.error
                json.dumps(run.to_json(), allow_nan=False, ensure_ascii=False).encode()

    if flow and all(skill.kind in ("python", "flow") for skill in flow.skills):
        asyncio.run(runs())


def use_flow(project, targets=("flows/main.yaml",)):
    with skillpin.Project(project.root) as opened:
        try_out(opened, read_all(opened, targets).get("flows/main.yaml"))
        assert_placed(opened.faults())


def test_the_seeds_are_valid(seeded):
    with skillpin.Project(seeded.root) as opened:
        assert len(read_all(opened, ["flows/main.yaml", "team/notes", *PINS])) == 2 + len(PINS)
        run = asyncio.run(opened.trial("flows/main.yaml", {"text": "to be"}, answers=[True]))
    assert (run.status, run.outputs["words"]) == ("succeeded", 4)


def test_flows(seeded, fuzz):
    def check(random):
        with spoilt(seeded, "flows/main.yaml", spoil(FILES["flows/main.yaml"], random)):
            try_out(opened, read_all(opened, ["flows/main.yaml"]).get("flows/main.yaml"))

    with skillpin.Project(seeded.root) as opened:
        fuzz(check, RANDOM, 200)


@pytest.mark.parametrize("names", [SKILLS, SKILLS[:1], ["skill_packs/demo/pack.yaml"]], ids=["kinds", "python", "pack"])
def test_packs(seeded, fuzz, names):
    def check(random):
        name = random.choice(names)
        with spoilt(seeded, name, spoil(FILES[name], random)):
            use_flow(seeded, ["flows/main.yaml", *PINS])

    fuzz(check, RANDOM, 25)


@pytest.mark.parametrize("name", ["team/notes/SKILL.md", "skill_packs/demo/say/prompt.md"])
def test_markdown(seeded, fuzz, name):
    def check(random):
        content = spoil_text(FILES[name], random)
        if name.endswith("SKILL.md") and random.random() < 0.5:
            content = b"---\n" + spoil(FILES[name].split("---\n")[1], random) + b"\n---\nDo it."
        with spoilt(seeded, name, content):
            use_flow(seeded, ["team/notes" if name.endswith("SKILL.md") else "demo/say"])

    fuzz(check, RANDOM, 15)


def test_settings(seeded, fuzz):
    def check(random):
        content = spoil(FILES["skillpin.yaml"], random)
        with spoilt(seeded, "skillpin.yaml", content):
            if not leaves_the_project(skillpin.load_yaml(content, "skillpin.yaml")):
                with skillpin.Project(seeded.root) as opened:
                    read_all(opened, PINS)
                    assert_placed(opened.faults())
                    opened.flows()

    fuzz(check, RANDOM, 40)


def leaves_the_project(data):
    """Whether these settings might have folders searched that are not the test's own."""
    folders = [data.get(key) for key in ("packs", "flows", "agent_skills", "isolate")] if isinstance(data, dict) else []
    return any(mark in json.dumps(folders) for mark in ('"/', '"~', "..", "env."))


def test_locks(seeded, fuzz):
    def check(random):
        with (
            spoilt(seeded, "skillpin.lock", spoil(text, random)),
            skillpin.Project(seeded.root, locked=random.random() < 0.5) as opened,
        ):
            read_all(opened, ["flows/main.yaml"])
            opened.skills()
            opened.upgrade(dry_run=True)
            opened.lock()

    with skillpin.Project(seeded.root) as opened:
        opened.lock()
    text = seeded.read("skillpin.lock")
    seeded.write(SKILLS[0], FILES[SKILLS[0]].replace("minimum: 1", "minimum: 0"))  # So that contracts are compared.
    fuzz(check, RANDOM, 25)


def pieces(words):
    return st.lists(st.sampled_from(words) | st.text(max_size=2), max_size=8).map("".join)


def test_pins(seeded, fuzz):
    def check(text):
        for method in (opened.skill, opened.flow):
            try:
                assert method(text).inputs
            except skillpin.CheckError as error:
                faults = error.faults
            else:
                faults = []
            assert all(fault.message and fault.hint for fault in faults)

    words = ["demo", "std", "/", "count", "@", "1", ".0", "1.0.0", "-rc.1", "+b", "^", "*", "latest", "v", " ", "\0", ".yaml", "9" * 5000]  # fmt: skip
    with skillpin.Project(seeded.root) as opened:
        fuzz(check, st.builds("{}{}".format, st.sampled_from(["demo", "demo/", "demo/count@"]), pieces(words)), 100)


def test_durations(fuzz):
    def check(value):
        seconds = skillpin.parse_duration(value)
        assert seconds is None or (math.isfinite(seconds) and seconds >= 0)

    words = [*"0159. smhdwe-", "ms", "9" * 9, "٣", "inf", "nan"]
    fuzz(check, pieces(words) | st.floats() | st.integers() | st.sampled_from(TEXTS), 100)


ATOMS = "inputs inputs.text inputs.card inputs.card.tags inputs.size steps steps.first steps.first.outputs steps.first.outputs.words steps.first.error run.id 0 -1 2.5 1e999 10**400 'a' '' '\\ud800' 'tags' null true [] {} (1,2)".split()
FILTERS = "abs capitalize dictsort first items last length list lower map max min reject rejectattr reverse select selectattr sort sum title trim truncate unique urlencode wordcount int float join replace split string tojson round default".split()
FORMS = ["A + B", "A - B", "A * B", "A / B", "A % B", "A ** B", "A ~ B", "A == B", "A < B", "A in B", "A and B", "not A", "-A", "A[B]", "A[B:]", "A[::B]", "A.0", "[A, B]", "{A: B}", "A if B else 1", "A is divisibleby(B)", "A is defined", "A | F", "A | F(B)", "A | F(B, B)", "A | F(attribute=B)", "A | F(*B)", "A | F(**B)", "A | map('F')", "A | F(é=B, é=B)", "A | F(class=B)"]  # fmt: skip


def expression(random, depth):
    if not depth or random.random() < 0.2:
        return random.choice(ATOMS)
    parts = {"A": expression(random, depth - 1), "B": expression(random, depth - 1), "F": random.choice(FILTERS)}
    return f"({''.join(parts.get(each, each) for each in random.choice(FORMS))})"


def test_expressions(seeded, fuzz):
    def check(random):
        text = "${{ " + expression(random, random.randint(1, 3)) + " }}"
        text = spoil_text(text, random).decode(errors="replace") if random.random() < 0.2 else text
        step = random.choice([{"with": {"n": text}}, {"for_each": text}, {"if": text}, {"approve": f"{text}?"}, {}])
        first = {"uses": "demo/count@1.0.0", "with": {"text": "a"}}
        steps = {"first": first, "it": {"uses": "demo/judge@1.0.0", "with": {"n": 1}, **step}}
        content = json.dumps({"inputs": inputs, "steps": steps, "outputs": {"it": text}}, ensure_ascii=False)
        with spoilt(seeded, "flows/main.yaml", content.encode()):
            try_out(opened, read_all(opened, ["flows/main.yaml"]).get("flows/main.yaml"))

    inputs = skillpin.load_yaml(FILES["flows/main.yaml"].encode(), "seed")["inputs"]
    with skillpin.Project(seeded.root) as opened:
        fuzz(check, RANDOM, 200)
