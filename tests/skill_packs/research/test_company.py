"""A company's reports, from the stand-in over HTTP and over MCP."""

import json
import shutil
import socket
import sys
import threading

import pytest
import uvicorn

from kit import CHECKOUT, build_wheel, ended, open_with_pack
from pdfkit import pdf
from scripted import ScriptedModel
from test_docs import BLOCK

PACK = CHECKOUT / "skill_packs/research"
QUOTES = {
    "figures": ["Revenue rose 12%", "The gross margin fell to 31%", "营业收入增长12%"],
    "risks": ["铜材短缺"],
    "opinions": [],
}


def analyst(request):
    prompt = request["messages"][-1]["content"]
    if "<findings>" in prompt:
        return {"points": [{"text": "要点" if "language of the findings" in prompt else "A point", "findings": [1]}]}
    claim = "如报告所述" if "language of the report" in prompt else "So it says."
    (quotes,) = (quotes for kind, quotes in QUOTES.items() if f"List the {kind}" in prompt)
    return {"claims": [{"quote": quote, "claim": claim} for quote in quotes if quote in prompt]}


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    folder = shutil.copytree(PACK / "samples/companies", tmp_path_factory.mktemp("shelf") / "companies")
    (folder / "MKTS Madeup Kettles Supply").mkdir()
    (folder / "MKTS Madeup Kettles Supply/a-gone.md").symlink_to("nowhere")
    (folder / "MKTS Madeup Kettles Supply/b-good.txt").write_text("Revenue rose 12%.")
    (folder / "MKTS Madeup Kettles Supply/c-scan.pdf").write_bytes(pdf(""))
    return folder


@pytest.fixture(scope="module")
def research(tmp_path_factory, shelf):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PACK / "src")
        from skillpin_research.standin import Shelf, http_app
    for name in [name for name in sys.modules if name.startswith("skillpin_research")]:
        del sys.modules[name]
    with socket.create_server(("127.0.0.1", 0)) as listener, ScriptedModel() as model:
        server = uvicorn.Server(uvicorn.Config(http_app(Shelf(shelf)), log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        model.script = analyst
        command = [sys.executable, "-m", "skillpin_research.standin", str(shelf)]
        mcp = {"reports": {"command": command, "env": {"PYTHONPATH": str(PACK / "src")}, "timeout": "120s"}}
        http = {"reports": {"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}}
        settings = f"{model.settings()}mcp: {json.dumps(mcp)}\nhttp: {json.dumps(http)}\n"
        with open_with_pack(tmp_path_factory.mktemp("company"), "research", settings) as project:
            yield project
        server.should_exit = True
        thread.join()
        model.shutdown()


@pytest.fixture
def brief(research):
    return lambda company, source="http", **more: ended(
        research.run(f"research/company_{source}@1.0.0", {"company": company, **more})
    )


def test_a_whole_name_outranks_a_longer_one(brief):
    outputs = brief("madeup kettles").outputs
    assert outputs["markdown"].startswith("# Research brief \u2014 Madeup Kettles (MKTL)\n")
    assert [each["source"] for each in outputs["findings"]] == ["example-securities.md", "placeholder-capital.txt"]
    assert outputs["gaps"] == []


def test_a_chinese_report_in_pdf_gives_a_chinese_brief(brief):
    assert brief("示例水壶").outputs["markdown"].split("\n\n") == [
        "# 研究简报 \u2014 示例水壶 (SLSH)",
        "## 摘要",
        "- 要点 [示例证券.pdf: F1]",
        "## 数据",
        "- **F1** 如报告所述 “营业收入增长12%” [示例证券.pdf]",
        "## 风险",
        "- **F2** 如报告所述 “铜材短缺” [示例证券.pdf]",
        "## 来源",
        "- 示例证券.pdf: 2 条\n",
    ]


@pytest.mark.parametrize("source", ["http", "mcp"])
def test_a_report_that_cannot_be_had_is_named_and_the_rest_keep_their_names(brief, source):
    run = brief("mkts", source)
    assert [each["source"] for each in run.outputs["findings"]] == ["b-good.txt"]
    gone, scan = run.outputs["gaps"]
    assert gone.startswith("a-gone.md: not fetched: ")
    assert scan == "c-scan.pdf: not read: it has no text, so it may be a scan. Run OCR on it."
    assert "The brief has gaps" in str(run.warnings)


def test_reports_over_the_limit_are_a_gap(brief):
    gap = "Only the first 1 of 2 reports were fetched. Raise `limit` for the rest."
    assert brief("MKTL", limit=1).outputs["gaps"] == [gap]


def test_an_ambiguous_name_gets_the_tickers(brief):
    message = '"Madeup" could be Madeup Kettles (MKTL) or Madeup Kettles Supply (MKTS). Give a ticker.'
    assert message in brief("Madeup").error["message"]


def test_an_unknown_company_has_its_code(brief):
    assert brief("Example Toasters").error["code"] == "NO_SUCH_COMPANY"


def test_it_runs_from_its_readme_in_english_and_in_chinese(project, env):
    env.install(build_wheel(PACK, env.wheels))
    shutil.copytree(PACK / "samples", project.root / "skill_packs/research/samples")
    (*_, settings), (*_, commands), *_ = BLOCK.findall((PACK / "README.md").read_text())
    _, english, chinese = (line.split()[1:] for line in commands.splitlines())
    settings = settings.replace("[python,", f"[{env.python},")
    with ScriptedModel() as model:
        model.script = analyst
        project.write("skillpin.yaml", settings.replace("http://localhost:11434/v1", model.url))
        assert "“Revenue rose 12%” [example-securities.md]" in project(*english).out
        assert "“营业收入增长12%” [示例证券.pdf]" in project(*chinese).out
        model.shutdown()
