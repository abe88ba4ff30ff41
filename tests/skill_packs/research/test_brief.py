"""From reports to a brief, with a scripted model."""

import pytest
from markdown_it import MarkdownIt

from kit import CHECKOUT

REPORT = {"a.md": "Sales rose 12%. Copper could run out. We say buy."}


def claims(*pairs):
    return {"claims": [{"quote": quote, "claim": claim} for quote, claim in pairs]}


def quotes(run):
    return [finding["quote"] for finding in run.outputs["findings"]]


def test_a_brief_cites_each_finding(brief):
    run = brief({**REPORT, "old/b.TXT": "Costs fell 3%.", ".DS_Store": b"\0"})
    assert (run.warnings, run.outputs["gaps"]) == ([], [])
    assert run.outputs["markdown"] == (
        "# Research brief\n\n## Summary\n\n- Much is afoot. [a.md: F1]\n\n"
        "## Figures\n\n- **F1** So it says. “Sales rose 12%.” [a.md]\n- **F2** So it says. “Costs fell 3%.” [old/b.TXT]\n\n"
        "## Risks\n\n- **F3** So it says. “Copper could run out.” [a.md]\n\n"
        "## Opinions\n\n- **F4** So it says. “We say buy.” [a.md]\n\n"
        "## Sources\n\n- a.md: 3 findings\n- old/b.TXT: 1 finding\n"
    )


def test_all_of_a_long_report_reaches_the_brief_and_the_writer(brief, prompts):
    sentences = [f"Plant {number} made a kettle." for number in range(20)]
    run = brief({"a.md": "\n".join(sentences)}, part_size=200)
    assert (quotes(run), run.outputs["gaps"]) == (sentences, [])
    written = [prompt for prompt in prompts() if prompt.startswith("<findings>")]
    assert len(written) == run.outputs["markdown"].count("Much is afoot.") > 1
    assert all(each in run.outputs["markdown"] and "".join(written).count(each) == 1 for each in sentences)


@pytest.mark.parametrize(("broken_after", "kept"), [("- Plant 3 ", 4), ("never", 40)])
def test_a_search_that_ends_early_keeps_its_findings_and_says_so(brief, broken_after, kept):
    text = " ".join(f"Plant {number} made a kettle." for number in range(41))
    run = brief({"a.md": text}, lambda prompt: broken_after in prompt and 400)
    assert len(quotes(run)) == kept
    assert run.outputs["gaps"] == ["a.md: may have more figures, as the search ended early. Try a lower part_size."]


def test_a_model_that_repeats_itself_is_not_asked_for_more(brief, prompts):
    run = brief(REPORT, lambda prompt: "List the figures" in prompt and claims(*[("Sales rose 12%.", "Up.")] * 4))
    assert (len(quotes(run)), sum("List the figures" in prompt for prompt in prompts())) == (3, 1)


def test_an_invented_quote_goes_back_to_the_model(brief):
    def reply(prompt):
        if "List the figures" in prompt and 'The report does not say "Sales rose 21%."' not in prompt:
            return claims(("Sales rose 21%.", "Up."))
        return None

    run = brief(REPORT, reply)
    assert (quotes(run)[0], run.outputs["gaps"]) == ("Sales rose 12%.", [])


def test_a_figure_that_stays_invented_is_left_out_alone(brief):
    wrong = claims(("Sales rose 12%.", "Up 12%."), ("Sales rose 12%.", "Up 99%."))
    run = brief(REPORT, lambda prompt: "List the figures" in prompt and wrong)
    assert ("Up 12%." in run.outputs["markdown"], "99" in run.outputs["markdown"]) == (True, False)
    assert run.outputs["gaps"] == ["a.md: left out 1 of the model's figures, which the text does not back."]


@pytest.mark.parametrize(
    ("text", "cites", "feedback"),
    [
        ("Invented.", [9], "There is no finding 9."),
        ("Invented: 12%.", [2], "has 12, which the findings that it cites lack."),
        ("Invented [other.pdf].", [1], "has brackets."),
    ],
)
def test_an_unfounded_summary_is_left_out_and_the_findings_stay(brief, prompts, text, cites, feedback):
    run = brief(REPORT, lambda prompt: "<findings>" in prompt and {"points": [{"text": text, "findings": cites}]})
    assert feedback in prompts()[-1]
    assert (len(quotes(run)), "Invented" in run.outputs["markdown"]) == (3, False)
    assert run.outputs["gaps"] == ["F1 to F3: listed, but not summarised, as the writer failed (check-failed)."]


def test_a_bad_report_is_named_and_the_rest_is_used(brief):
    files = {**REPORT, "b.pdf": b"%PDF-1.7 torn", "c.txt": "Nonsense."}
    run = brief(files, lambda prompt: "Nonsense" in prompt and "List the risks" in prompt and "no JSON")
    searched, read = run.outputs["gaps"]
    assert searched == "c.txt: not searched for risks: the model's replies were cut off or malformed."
    assert read.startswith("b.pdf: not read: it is not a valid PDF")
    assert all(each in run.outputs["markdown"] for each in ("**This brief is incomplete.**", searched, "- b.pdf: not"))
    assert (len(quotes(run)), any("The brief has gaps" in each["message"] for each in run.warnings)) == (3, True)


def test_with_no_readable_report_no_model_is_asked(brief, prompts):
    error = brief({"a.txt": " \n"}).error
    assert (error["code"], prompts()) == ("NO_REPORTS", [])
    assert "a.txt: not read: it is empty." in error["message"]


def test_with_the_model_down_it_fails_and_gives_the_cause(brief):
    error = brief(REPORT, lambda prompt: 401).error
    assert (error["code"], "401" in error["message"]) == ("NO_FINDINGS", True)


@pytest.mark.parametrize("text", ["<b>x</b> ![a](b) `c` *d* _e_ ~~f~~ &amp; \\", "1. x", "- x", "# x", "> x", "---"])
def test_the_words_of_models_and_reports_stay_text(skill, text):
    finding = {"id": 1, "kind": "risks", "source": text, "claim": text, "quote": f"{text}\n\n\x1b"}
    summaries = [[{"text": text, "findings": [1]}]]
    run = skill("render", findings=[finding], summaries=summaries, failures=[], sources=[text], gaps=[text])
    tokens = MarkdownIt().enable("strikethrough").parse(run.outputs["markdown"])
    lines = ["".join(child.content for child in token.children) for token in tokens if token.level == 3]
    assert lines == [f"{text} [{text}: F1]", f"F1 {text} “{text} \\x1b” [{text}]", f"{text}: 1 finding", text]


@pytest.mark.parametrize(
    ("text", "quote", "shown"),
    [
        ("A deﬁ-\ncit of $5m isn\u2019t new.", "deficit of $5m isn't", "deﬁ- cit of $5m isn\u2019t"),
        ("It saw -12% growth today.", "2% growth", None),
        ("It saw -12% growth today.", "12% growth", "-12% growth"),
        ("Sales rose 1,200 units.", "Sales rose 1", None),
        ("Sales rose 1.2%. Sales rose 12%.", "Sales rose 12%", "Sales rose 12%."),
        ("今年公司的收入增长了\n12%而成本下降。", "收入增长了12%", "收入增长了 12%"),
        ("Sales rose.", "...", None),
    ],
)
def test_a_quote_is_shown_as_its_report_has_it_or_not_at_all(skill, text, quote, shown):
    run = skill("sift", kind="figures", part={"source": "a", "place": "a", "text": text}, **claims((quote, "So.")))
    assert [claim["quote"] for claim in run.outputs["found"]["claims"]] == ([shown] if shown else [])


def test_the_examples_pass_without_a_model(project):
    outcome = project("test", CHECKOUT / "skill_packs/research")
    assert (outcome.code, outcome.err, outcome.out) == (0, "", "17 passed, 0 failed\n")
