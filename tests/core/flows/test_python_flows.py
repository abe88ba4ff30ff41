"""A Python flow is found, checked, run, drawn and served as any flow is."""

import asyncio
import sys

import pytest

import skillpin
from flowkit import add_shop, calls_of, python_flow
from kit import ended, wait_for

INVOICE = """
number = await ctx.step("number", lambda: uuid.uuid4().hex)
prices = await asyncio.gather(*(price(sku=sku) for sku in skus))
await save(what=number)
return sum(each["cents"] for each in prices)
"""


@pytest.fixture(autouse=True)
def shop(project):
    add_shop(project)


def invoice(project, **options):
    return python_flow(project, INVOICE, signature="skus: list[str], ctx: Context", returns="int", **options)


def test_the_command_runs_shows_and_locks_it(project):
    flow = invoice(project, name="invoice")
    outcome = project("run", flow, "-i", 'skus=["a", "bc"]', "--json")
    assert outcome.json["outputs"] == {"result": 300}
    assert outcome.json["flow"] == "invoice"
    assert project("lock", "--json").json["pins"] == ["shop/price@1.0.0", "shop/save@1.0.0"]
    shown = project("show", flow, "--json").json
    assert list(shown["steps"]) == ["price", "save"]
    assert shown["effects"] == "writes"
    assert "number" in project("runs", outcome.json["id"]).out


def test_its_graph_is_drawn_from_its_calls(project):
    run = project.run(invoice(project), skus=["a", "bc"])
    with skillpin.Project(project.root) as opened:
        graph = opened.get_graphs(run.id)[""]
        assert opened.get_step(run.id, graph["save"]["path"])["uses"] == "shop/save@1.0.0"
    after = {name: step["after"] for name, step in graph.items()}
    assert after == {"number": [], "price": ["number"], "price #2": ["number"], "save": ["price", "price #2"]}


def test_many_calls_of_one_name_share_a_node(project):
    run = project.run(invoice(project), skus=[str(number) for number in range(150)])
    with skillpin.Project(project.root) as opened:
        graph = opened.get_graphs(run.id)[""]
    assert {name: step["calls"] for name, step in graph.items()} == {"number": 1, "price": 150, "save": 1}
    assert graph["save"]["after"] == ["price"]


def test_helpers_are_no_flows_and_are_not_imported_to_look(project):
    project.write("flows/other.py", "import skillpin  # no @skillpin.flow here\nopen('imported', 'w').close()\n")
    project.write("flows/prefect_flow.py", "from prefect import flow\nimport skillpin\n@flow\ndef f(): ...\n")
    invoice(project)
    with skillpin.Project(project.root) as opened:
        assert [path.name for path in opened.flows()] == ["main.py"]
        assert opened.check() == []
    assert not (project.root / "imported").exists()
    assert [fault.code for fault in project.check("flows/other.py")] == ["unknown-flow"]


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("import rates", "rates.VAT"),
        ("from rates import VAT", "VAT"),
        ("from . import rates", "rates.VAT"),
        ("from flows.rates import VAT", "VAT"),
        ("import lib.tax", "lib.tax.VAT"),
        ("from lib import tax as t", "t.VAT"),
    ],
)
def test_it_imports_helpers_from_its_snapshot(project, statement, name):
    project.write("flows/rates.py", "VAT = 19\n")
    project.write("flows/lib/tax.py", "from rates import VAT\n")
    assert project.run(python_flow(project, f"return {name}", above=statement)).outputs == {"result": 19}
    assert "rates" not in sys.modules


def test_a_flow_in_a_subfolder_finds_its_neighbours_and_the_stubs(project):
    project.write("flows/rates.py", "VAT = 19\n")
    project.write("flows/shop/rates.py", "from pins import use\nflat = use('shop/flat@1.0.0')\n")
    flow = python_flow(project, "return await rates.flat(sku='a')", above="import rates", name="shop/My-Flow")
    run = project.run(flow)
    assert run.outputs == {"result": {"cents": 1}}
    assert run.flow == "My-Flow"


@pytest.mark.parametrize(
    ("above", "code", "said"),
    [
        ('PIN = "shop/flat@1.0.0"; flat = use(PIN)', "not-literal", "Write the pin itself"),
        ('flat = use(f"shop/flat@{1}")', "not-literal", "Write the pin itself"),
        ('flat = use("shop/flat")', "inexact-pin", "Write shop/flat@1.0.0"),
        ('flat = use("shop/flta@1.0.0")', "unknown-skill", "flat"),
        ('N = 3; flat = use("shop/flat@1.0.0", retry=N)', "not-literal", "Write the value itself"),
        ('flat = use("shop/flat@1.0.0", retyr=3)', "unknown-key", "retry"),
        ('flat = use("shop/flat@1.0.0", timeout="soon")', "bad-duration", ""),
        ('flat = use("shop/flat@1.0.0", for_each=[1])', "unknown-key", "asyncio.gather"),
        ('flat = use("shop/flat@1.0.0", canary={"uses": "shop/price@1.0.0"})', "unknown-key", "`flow:` skill"),
        ('flat = use("shop/flat@1.0.0", checks=[{"that": "outputs.cent > 0"}])', "unknown-output", "cents"),
        ('flat = use("shop/flat@1.0.0", fallback={"outputs": {"cents": "x"}})', "type-mismatch", ""),
        ('ticket = use("shop/ticket@1.0.0", cache="1d")', "not-cacheable", "Remove `cache`"),
        ("def wrong(): return price(sku='a', quantiy=2)", "unknown-input", "quantity"),
        ("def wrong(): return price(quantity=2)", "missing-input", "sku="),
        ("def wrong(): return price('a')", "unknown-input", "price(sku=...)"),
        ("def wrong(:", "python-syntax", ""),
    ],
)
def test_check_gives_the_place_the_cause_and_the_remedy(project, above, code, said):
    python_flow(project, "return 1", above=above)
    (fault,) = project.check()
    assert (fault.code, fault.line) == (code, 7)
    assert fault.file.endswith("main.py")
    assert said in fault.hint


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("@skillpin.flow\ndef main() -> int: ...", "bad-value"),
        ("@skillpin.flow(retry=3)\nasync def main() -> int: ...", "unknown-key"),
        ("@skillpin.flow('1.0.0')\nasync def main() -> int: ...", "bad-value"),
        ("@skillpin.flow\nasync def a() -> int: ...\n@skillpin.flow\nasync def b() -> int: ...", "duplicate-flow"),
        ("import missing_library\n@skillpin.flow\nasync def main() -> int: ...", "import-failed"),
    ],
)
def test_a_wrong_function_is_a_fault(project, text, code):
    project.write("flows/main.py", f"import skillpin\n{text}\n")
    assert [fault.code for fault in project.check()] == [code]


def test_the_decorator_takes_the_keys_of_a_flow(project):
    keys = '(name="bill", timeout=0.05, on={"event": "order.paid"}, examples=[{"outputs": {"result": 1}}])'
    flow = python_flow(project, '"""Bill it."""\nawait asyncio.sleep(30)', keys=keys)
    with skillpin.Project(project.root) as opened:
        read = opened.flow(flow)
    assert (read.name, read.description, read.on.event, read.skill) == ("bill", "Bill it.", "order.paid", None)
    assert read.examples[0].outputs == {"result": 1}
    assert project.run(flow).error["code"] == "timeout"


def test_retry_checks_and_fallback_apply_to_each_call(project):
    above = """
    retried = use("shop/flaky@1.0.0", retry={"attempts": 2, "backoff": 0})
    covered = use("shop/flaky@1.0.0", fallback={"uses": "shop/price@1.0.0"})
    checked = use("shop/price@1.0.0", checks=[{"that": "outputs.cents < inputs.quantity"}])
    """
    body = """
    try:
        await checked(sku="a")
    except SkillError as error:
        return [await retried(sku="a", fails=1), await covered(sku="abc"), error.code]
    """
    run = project.run(python_flow(project, body, above=above))
    assert run.outputs == {"result": [{"cents": 7}, {"cents": 300}, "check-failed"]}
    assert [warning["code"] for warning in run.warnings] == ["fallback"]


def test_a_call_is_cached_across_runs(project):
    above = 'cached = use("shop/flaky@1.0.0", cache="1d")'
    flow = python_flow(project, 'return await cached(sku="a", fails=0)', above=above)
    first, second = project.run(flow), project.run(flow)
    assert calls_of(second)[0]["reused_from"] == first.id
    assert project.lines() == ["attempt 1"]


def test_a_steps_exception_fails_the_run_and_is_its_cause(project):
    flow = python_flow(project, 'await ctx.step("divide", lambda: 1 / 0)')
    with skillpin.Project(project.root) as opened, pytest.raises(skillpin.RunError) as raised:
        asyncio.run(opened.run(flow))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert "divide" in raised.value.run.error["step"]


@pytest.mark.parametrize(
    ("function", "code"), [("object", "bad-output"), ("lambda: price(sku='a')", "nested-step"), ("3", "exception")]
)
def test_a_wrong_step_fails(project, function, code):
    assert project.run(python_flow(project, f'await ctx.step("x", {function})')).error["code"] == code


def test_a_trial_mocks_calls_and_steps_and_refuses_unmocked_writes(project):
    flow = invoice(project)
    mock = {"shop/save": {"outputs": {"result": ""}}, "number": {"outputs": {"result": "7"}}}
    with skillpin.Project(project.root) as opened:
        mocked = asyncio.run(opened.trial(flow, {"skus": ["a"]}, mock=mock, allow_writes=False))
        refused = asyncio.run(opened.trial(flow, {"skus": ["a"]}, allow_writes=False))
    assert calls_of(mocked)[-1]["inputs"]["what"] == "7"
    assert refused.error["code"] == "unmocked-write"
    assert project.lines() == []


@pytest.mark.parametrize("isolation", ["", "isolation: process\n"])
def test_use_and_steps_serve_a_skill_too(project, isolation):
    code = """
    import uuid, skillpin
    save = skillpin.use("shop/save@1.0.0", approve="Save ${{ inputs.what }}?")
    async def main(ctx: skillpin.Context):
        number = await ctx.step("number", lambda: uuid.uuid4().hex)
        try:
            await ctx.step("fails", lambda: open("log", "a").write("once\\n") / 0)
        except skillpin.SkillError:
            return {"saved": (await save(what=number))["result"]}
    """
    project.skill("order", f"outputs: {{saved: string}}\n{isolation}", code)
    paused = project.run("demo/order@1.0.0")
    run = project.do("answer", paused.id, True)
    assert paused.questions[0]["question"] == f"Save {run.outputs['saved']}?"
    assert project.lines() == ["once", run.outputs["saved"]]


def test_a_skill_requires_only_the_pins_that_its_function_can_reach(project):
    code = """
    import skillpin
    save = skillpin.use("shop/save@1.0.0")
    def helper(): return save(what="x")
    @skillpin.skill(effects="none")
    async def writer() -> None: await helper()
    @skillpin.skill(effects="none")
    async def pure() -> int: return 1
    """
    project.write("skill_packs/mine.py", code)
    with skillpin.Project(project.root) as opened:
        assert opened.effects(opened.skill("mine/writer")) == "writes"
        assert opened.effects(opened.skill("mine/pure")) == "none"


def test_with_a_project_each_call_is_a_run_that_keeps_its_options(project):
    with skillpin.Project(project.root) as opened:
        price = skillpin.use("shop/flaky@1.0.0", project=opened, fallback={"uses": "shop/price@1.0.0"})
        assert asyncio.run(price(sku="ab", fails=0)) == {"cents": 7}
        save = skillpin.use("shop/save@1.0.0", project=opened, approve="Save?", checks=[{"that": "false"}])
        with pytest.raises(skillpin.SkillError) as paused:
            asyncio.run(save(what="x"))
        assert ended(opened.answer(paused.value.data["run_id"], True)).error["code"] == "check-failed"
        assert len(opened.runs()) == 2
        with pytest.raises(skillpin.CheckError, match="has no version"):
            asyncio.run(skillpin.use("shop/price", project=opened)(sku="a"))


def test_outside_a_run_a_use_says_what_it_needs():
    with pytest.raises(skillpin.SkillError, match="project="):
        asyncio.run(skillpin.use("shop/price@1.0.0")(sku="a"))


def test_an_edited_helper_goes_live_and_a_broken_one_does_not(project):
    project.write("flows/rates.py", "VAT = 19\n")
    flow = python_flow(project, "return rates.VAT", above="import rates")
    with skillpin.Project(project.root, watch=True) as opened:

        def result():
            return asyncio.run(opened.run(flow)).outputs["result"]

        assert result() == 19
        project.write("flows/rates.py", "VAT = 7\n")
        wait_for(lambda: result() == 7)
        project.write("flows/rates.py", "VAT = \n")
        wait_for(opened.faults)
        assert result() == 7


def test_a_failed_call_is_reported_by_its_variable_and_its_pin(project):
    flow = python_flow(project, "await save(what='a', needs='nothing')")
    assert '" (save: shop/save@1.0.0): it is down' in project("run", flow).err
    assert '" (save: shop/save@1.0.0): [DOWN]' in str(skillpin.RunError(project.run(flow)))
