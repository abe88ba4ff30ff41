"""`replay` and `upgrade --replay` on the command line, with real wheels."""

import re

import pytest
from markdown_it import MarkdownIt

import skillpin
from kit import Folder, build_wheel, pack_distribution, skill_files
from skillpin_plugins.sdk.replay_report import as_markdown, as_text

PRICE = """
from acme_billing.rates import DISCOUNT
def main(amount: float) -> float:
    return round(amount * (1 - DISCOUNT * (amount > 50)), 2)
"""
SAVE = "def main(total: float): print(total, file=open('log', 'a'))"
FLOW = """
inputs: {amount: number}
steps:
  price: {uses: billing/price@1.0.0, with: {amount: "${{ inputs.amount }}"}}
  label: {uses: billing/label@1.0.0, with: {total: "${{ steps.price.outputs.total }}"}}
  save: {uses: billing/save@1.0.0, with: {total: "${{ steps.price.outputs.total }}"}}
outputs: {total: "${{ steps.price.outputs.total }}", label: "${{ steps.label.outputs.text }}"}
"""


def billing(version, discount, label="f'{total} EUR'"):
    """The files of a release, in which `price` and `label` have this version."""
    return {
        "rates.py": f"DISCOUNT = {discount}",
        **skill_files("price", "effects: none\ninputs: {amount: number}\noutputs: {total: number}", PRICE, version),
        **skill_files(
            "label",
            "effects: none\ninputs: {total: number}\noutputs: {text: string}",
            f"def main(total: float) -> str: return {label}",
            version,
        ),
        **skill_files("save", "effects: writes\ninputs: {total: number}", SAVE),
    }


@pytest.fixture
def flow(project, env):
    env.install(env.release("billing", "1.0.0", billing("1.0.0", 0.1)))
    path = project.flow(FLOW)
    assert project("lock").code == 0
    for run_id, amount in (("small", 20), ("large", 66.02)):
        assert project("run", path, "--id", run_id, "-i", f"amount={amount}").code == 0
    return path


def test_a_changed_discount_is_shown_and_blocks_its_pin_and_the_harmless_pins_move(project, env, flow):
    wheel = env.release("billing", "1.1.0", billing("1.1.0", 0.15, label="str(total) + ' EUR'"))
    tried = project("replay", flow, "--with", wheel)
    assert tried.code == 1
    assert "1 same, 1 different, 0 failed, 0 skipped." in tried.out
    assert "total differs in 1 case:\n  59.42  ->  56.12  run large" in tried.out

    env.install(wheel)
    upgraded = project("upgrade", "--replay", "7d")
    assert upgraded.code == 1
    assert "59.42  ->  56.12" in upgraded.out
    assert (
        "billing/price@1.0.0 cannot move to billing/price@1.1.0\n  the replay of flows/main.yaml gives other results in 1 of 2 runs"
        in upgraded.out
    )
    assert re.findall(r"billing/(\S+),", project.read(flow)) == ["price@1.0.0", "label@1.1.0", "save@1.0.0"]
    assert project.lines() == ["20.0", "59.42"]
    assert project("run", flow, "--locked", "-i", "amount=66.02", "--json").json["outputs"]["total"] == 59.42

    ignored = [f"--ignore={path}" for path in ("total", "label", "steps.save")]
    accepted = project("upgrade", "--replay", "7d", *ignored, "--format", "github")
    assert (accepted.code, accepted.out.splitlines()[0]) == (0, "### Replay of `flows/main.yaml`: the same results")
    assert "billing/price@1.1.0" in project.read(flow)


def test_other_code_under_the_same_pin_is_tried_and_held_back(project, env, flow):
    env.install(env.release("billing", "1.0.1", billing("1.0.0", 0.15)))
    calls = project("replay", "billing/price@1.0.0", "--json")
    assert (calls.code, calls.json["same"], calls.json["different"]) == (1, 1, 1)
    upgraded = project("upgrade", "--replay", "7d", "--json").json
    assert upgraded["held_by_replay"] == [held["pin"] for held in upgraded["held"]] == ["billing/price@1.0.0"]
    assert [each["pin"] for each in upgraded["relocked"]] == ["billing/label@1.0.0", "billing/save@1.0.0"]
    assert project("replay", flow).code == 0
    assert project("replay", "billing/save@1.0.0", "--since", "1ms").code == 2


@pytest.mark.parametrize(
    ("effects", "has_runs", "reason"),
    [("none", False, "has no recorded run in that period"), ("writes", True, "could not judge 1 of 1 runs")],
)
@pytest.mark.parametrize("canary", [None, "10%"])
def test_no_evidence_blocks_an_upgrade(project, effects, has_runs, reason, canary):
    project.skill("it", f"effects: {effects}", "def main(): pass")
    flow = project.flow("steps: {a: {uses: demo/it@1.0.0}}")
    if has_runs:
        project.run(flow)
    project.skill("it", f"effects: {effects}", "def main(): return None", version="1.1.0", folder="next")
    with skillpin.Project() as opened:
        [blocked] = opened.upgrade(replay="7d", canary=canary).data["flows"][0]["blocked"]
    assert reason in blocked["reasons"][0]["message"]
    assert "1.1.0" not in project.read(flow)


def test_pins_that_differ_only_together_both_stay(project):
    for name in ("a", "b"):
        for version, value in (("1.0.0", 0), ("1.1.0", 1)):
            code = f"def main() -> int: return {value}"
            project.skill(name, "effects: none\noutputs: {y: integer}", code, version=version, folder=name + str(value))
    steps = "steps: {a: {uses: demo/a@1.0.0}, b: {uses: demo/b@1.0.0}}\n"
    flow = project.flow(steps + "outputs: {y: '${{ steps.a.outputs.y * steps.b.outputs.y }}'}")
    project.run(flow)
    with skillpin.Project() as opened:
        assert opened.upgrade(replay="7d").data["held_by_replay"] == ["demo/a@1.0.0", "demo/b@1.0.0"]


def test_a_change_that_an_install_would_make_outside_the_pack_is_never_called_the_same(project, env):
    def release(version, rate):
        code = "from acme_rates import RATE\ndef main() -> int: return RATE"
        files = skill_files("rate", "effects: none\noutputs: {rate: integer}", code)
        source = Folder(pack_distribution(env.folder / version, "tax", version, files))
        source.write("src/acme_rates/__init__.py", f"RATE = {rate}")
        packages = "[tool.hatch.build.targets.wheel]\npackages = ['src/acme_tax', 'src/acme_rates']\n"
        source.write("pyproject.toml", source.read("pyproject.toml") + packages)
        return source.root, build_wheel(source.root, env.wheels)

    env.install(release("1.0.0", 7)[1])
    flow = project.flow("steps: {a: {uses: tax/rate@1.0.0}}")
    assert project("run", flow).code == 0
    harmless = project("replay", flow, "--with", release("1.0.1", 7)[1], "--json")
    assert (harmless.code, harmless.json["same"], "not-replayed" in harmless.codes) == (0, 1, False)
    for code in release("1.0.2", 19):
        tried = project("replay", flow, "--with", code, "--format", "github")
        assert tried.code == 2
        assert "0 same, 0 different, 0 failed, 1 skipped" in tried.out
        assert "acme_rates/__init__.py" in tried.out.partition("**Not tried**")[2]


def test_a_pull_request_is_not_told_the_same_results_of_a_version_that_was_not_tried():
    report = {**report_of(1, 1), "same": 1, "different": 0}
    report["cases"][0].update(status="same", reason=None, differences=[])
    shown = as_markdown(report, untried=["demo/it@1.1.0 was not tried"])
    assert shown.splitlines()[0].endswith(": not all was tried")
    assert shown.endswith("- `demo/it@1.1.0 was not tried`")


def report_of(old, new):
    difference = {"path": "lines[3].text", "old": old, "new": new, "change": "changed"}
    case = {"run_id": "r", "step": None, "status": "different", "reason": old, "differences": [difference]}
    return {"target": "f.yaml", "code": [], "same": 0, "different": 1, "failed": 0, "skipped": 0, "cases": [case]}


@pytest.mark.parametrize("text", ["<b>a</b> | [b](c)", "`` @team #1 `", "a\n\n# b", "\\| *a*"])
def test_what_comes_from_a_run_stays_text_in_a_pull_request(text):
    html = MarkdownIt().enable("table").render(as_markdown(report_of(text, "x")))
    outside_code = re.sub(r"<code>.*?</code>", "", html)
    assert set(re.findall(r"<(\w+)", outside_code)) == {
        "h3",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "strong",
        "ul",
        "li",
    }
    assert not {"@", "#", "*", "|"} & set(outside_code)
    assert "<td><code>&quot;x&quot;</code></td>\n<td><code>run r</code></td>" in html


def test_long_texts_are_shown_where_they_differ_and_cannot_command_the_terminal():
    shown = as_text(report_of("a" * 500 + "old\x1b[2J", "a" * 500 + "new"))
    assert "lines[*].text differs in 1 case:\n  …aaaaaaaaaaaaold" in shown
    assert "\x1b" not in shown
