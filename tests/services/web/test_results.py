"""Values: how they are shown, copied and downloaded."""

import json

import pytest
from playwright.sync_api import expect

from browserkit import MARKUP, button, link, step
from filekit import add_docs

pytestmark = pytest.mark.services

REPORT = f"""# Sales

| Town | Total |
|---|--:|
| **Oslo** | 12 |

{MARKUP}

![chart](http://127.0.0.1:9/chart.png) [more](https://example.org/more) [run](javascript:alert(1)) [here](#/inbox)
"""
DRAWING = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"><script>document.title = "ran"</script></svg>'


def give(project, **outputs):
    """The address of the step of a run that gives these outputs."""
    project.write("outputs.json", json.dumps(outputs))
    contract = "outputs: {" + ", ".join(f"{name}: {{}}" for name in outputs) + "}"
    project.skill("give", contract, "import json\ndef main():\n    return json.load(open('outputs.json'))")
    assert project("run", "demo/give", "--id", "r").code == 0
    return "run?id=r&step=give"


def downloaded(page, target):
    with page.expect_download() as download:
        target.click()
    return download.value.suggested_filename, download.value.path().read_text()


def test_markdown_is_rendered_and_its_html_and_pictures_stay_inert(visit, project):
    page = visit(give(project, report=REPORT, id=9007199254740993))
    shown = step(page).locator(".markdown")
    expect(shown.get_by_role("cell")).to_have_text(["Oslo", "12"])
    expect(shown).to_contain_text(MARKUP)
    expect(shown).to_contain_text("[Picture: chart http://127.0.0.1:9/chart.png]")
    expect(shown.get_by_role("link")).to_have_text(["more"])
    expect(page.locator("main script, main img")).to_have_count(0)

    button(step(page), "Copy report").click()
    expect(step(page).get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == REPORT
    assert downloaded(page, button(step(page), "Download report")) == ("report.md", REPORT)
    name, text = downloaded(page, button(step(page), "Download outputs"))
    assert (name, json.loads(text)) == ("outputs.json", {"report": REPORT, "id": 9007199254740993})


def test_the_outputs_after_a_very_long_one_are_shown(visit, project):
    text = "word " * 50_000
    page = visit(give(project, text=text, total=42))
    expect(step(page).locator("[data-key=Outputs] dd").last).to_have_text("42")
    expect(step(page).locator(".cut")).to_have_count(1)
    assert downloaded(page, button(step(page), "Download text")) == ("text.txt", text)


@pytest.mark.parametrize(("name", "content"), [("chart.svg", DRAWING), ("page.html", MARKUP)], ids=["svg", "html"])
def test_a_file_is_never_run_as_a_page(visit, project, name, content):
    add_docs(project)
    project("run", "docs/make", "--id", "r", "-i", f"name={name}", "-i", f"text={content}")
    page = visit("run?id=r")
    if name == "chart.svg":
        page.get_by_role("img", name=name).scroll_into_view_if_needed()
        expect(page.get_by_role("img", name=name)).to_have_js_property("naturalWidth", 40)
    else:
        page.get_by_text("Preview").click()
        expect(page.locator(".file pre")).to_have_text(content)
    with page.expect_download():  # Even if its address is opened.
        link(page, name).evaluate("link => location.assign(link.href)")
    assert page.title().startswith("docs/make@0.1.0 r · Run")
