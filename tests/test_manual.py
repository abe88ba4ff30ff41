"""The pages of the manual that list things are complete."""

import ast
import re

from kit import CHECKOUT
from promises import reference

SOURCES = [*CHECKOUT.glob("core/**/*.py"), *CHECKOUT.glob("plugins/**/*.py")]
CODE = re.compile(r"[a-z]+(-[a-z]+)*")
# What takes a code as its first argument, or as its second.
CODE_FIRST = re.compile(r"Fault|_?fault|make_fault|_?warn|RefusalError|_refusal|LoadFailure")
CODE_SECOND = re.compile(r"SkillError|_fault|_warn|refuse|error_response|leave_out|_Finding")
NO_CODES = {"name", "description"}  # Fields of a SKILL.md, which are warned of.


def codes_in(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        candidates = []
        if isinstance(node, ast.Call):
            function = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            candidates += node.args[:1] if CODE_FIRST.fullmatch(function) else []
            candidates += node.args[1:2] if CODE_SECOND.fullmatch(function) else []
            candidates += [keyword.value for keyword in node.keywords if keyword.arg == "code"]
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            candidates += [value for key, value in pairs if getattr(key, "value", None) == "code"]
        texts = (each.value for each in candidates if isinstance(each, ast.Constant) and isinstance(each.value, str))
        yield from filter(CODE.fullmatch, texts)


def indexed_codes():
    rows = re.findall(r"^\| (`.*?`) \|", (CHECKOUT / "docs/faults.md").read_text(encoding="utf-8"), re.MULTILINE)
    return {code for row in rows for code in re.findall(r"`(.*?)`", row)}


def test_every_code_in_the_source_is_in_the_index():
    used = {code for path in SOURCES for code in codes_in(path)} - NO_CODES
    assert len(used) > 100
    assert sorted(used - indexed_codes()) == []


def test_every_code_in_the_index_is_in_the_source():
    source = "".join(path.read_text(encoding="utf-8") for path in SOURCES)
    put_together = {"bad-default", "http-404"}
    assert sorted(code for code in indexed_codes() - put_together if f'"{code}"' not in source) == []


def test_the_reference_is_that_of_todays_source():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.generate(), "Run `make reference`."


def test_the_readme_links_to_every_page():
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in CHECKOUT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
