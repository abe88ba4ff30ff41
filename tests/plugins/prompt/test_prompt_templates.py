"""Loading the `prompt` kind, and filling its template."""

import pytest

import skillpin
from skillpin_plugins.prompt.templates import Prompt

INPUTS = "inputs: {text: {optional: true}, items: {optional: true}, keys: {optional: true}}\noutputs: {text: string}\n"


def write(project, content, file="prompt.md", more=""):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0\n")
    project.write("skill_packs/demo/ask/skill.yaml", f"name: ask\nversion: 1.0.0\nprompt: {file}\n{INPUTS}{more}")
    project.write(f"skill_packs/demo/ask/{file}", content.encode() if isinstance(content, str) else content)


def render(project, content, **inputs):
    write(project, content)
    with skillpin.Project(project.root) as opened:
        return Prompt(opened.skill("demo/ask")).render(inputs)


@pytest.mark.parametrize(
    ("template", "inputs", "expected"),
    [
        ("Say {{ inputs.text }}.\n", {"text": "<é> & 'x'"}, "Say <é> & 'x'.\n"),
        ("{{ inputs.items }} {{ inputs.keys }}", {"items": ["é", None], "keys": {"a": True}}, '["é", null] {"a": true}'),
        ("{{ inputs.items is defined }} {{ inputs['keys'] | default('none') }}", {}, "false none"),
        ("{{ inputs.text }}", {"text": "{{ 7 * 7 }} {% x %} ${{ y }}"}, "{{ 7 * 7 }} {% x %} ${{ y }}"),
        ("{% for k, v in inputs.keys.items() %}{{ loop.index }}{{ k }}{{ v }}{% endfor %}", {"keys": {"items": None}}, "1itemsnull"),
        ("{{ inputs.items | map(attribute='a') }} {{ inputs.items | join(';') }}", {"items": [{"a": 1}, {"a": True}]}, '[1, true] {"a": 1};{"a": true}'),
        ("{{ 'is ' ~ inputs.text }} {{ inputs.text == null }}{{ '!' if inputs.text }}", {"text": None}, "is null true"),
        ("{{ inputs.text | tojson }}", {"text": "<é>"}, '"<é>"'),
        ("a{# a note #}b{#note#}c{% raw %}{{x}} {#y} {% z %}{% endraw %}{{ '{#' }}", {}, "abc{{x}} {#y} {% z %}{#"),
    ],
)  # fmt: skip
def test_a_template_is_filled_with_data(project, template, inputs, expected):
    assert render(project, template, **inputs) == expected


def test_literal_json_in_a_prompt_is_unchanged(project):
    text = '# Title {#title}\nReply as {"a": {"b": [{}, {"c": "{%d}"}]}} or {"colour": "{#fff}"}, in ${HOME}.\n'
    assert render(project, text + "{{ inputs.text }}{# a note #}", text="x") == text + "x"


def test_a_bom_and_crlf_change_nothing(project):
    assert render(project, b"\xef\xbb\xbfa\r\n{{ inputs.text }}\r\n", text="b") == "a\nb\n"


@pytest.mark.parametrize(
    ("line", "code", "message", "hint"),
    [
        ("{{ inputs.txet }}", "unknown-input", 'demo/ask@1.0.0 has no input "txet"', 'It takes: text, items, keys. Did you mean "text"?'),
        ("{{ text }}", "unknown-name", 'unknown name "text"', "Write `inputs.text`."),
        ("{{x}}", "unknown-name", 'unknown name "x"', "{% raw %}"),
        ("{% if inputs.text %}{{ inputs.text | uper }}{% endif %}", "unknown-name", 'unknown filter "uper"', 'Did you mean "upper"?'),
        ('{{"a": 1}}', "template-syntax", "expected token 'end of print statement', got ':'", "{% raw %}"),
        ("{% fi x %}", "template-syntax", "Encountered unknown tag 'fi'", "{% raw %}"),
        ("{# never closed", "template-syntax", "Missing end of comment tag", "{% raw %}"),
        ("{% include 'x.md' %}", "template-syntax", "a prompt cannot take in another file", "Put that text in this one."),
        ("caf\xe9", "encoding", "the file is not UTF-8 text", "Save it as UTF-8."),
    ],
)  # fmt: skip
def test_check_finds_a_fault_at_its_line(project, line, code, message, hint):
    write(project, f"First\n\n{line}\n".encode("latin-1"))
    [fault] = project.check()
    assert (fault.code, fault.message, fault.line) == (code, message, 3)
    assert fault.file.endswith("ask/prompt.md")
    assert hint in fault.hint


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{{ inputs.items }}", 'there is no "items"'),
        ("{{ [inputs.text.a] }}", 'there is no "a"'),
        ("{{ inputs.text.update(a=1) }}", "access to attribute 'update' of 'dict' object is unsafe."),
        ("{{ ''.__class__ }}", "access to attribute '__class__' of 'str' object is unsafe."),
    ],
)
def test_what_cannot_be_filled_fails_with_its_line(project, line, cause):
    with pytest.raises(skillpin.SkillError) as raised:
        render(project, f"First\n{line}\n", text={})
    assert raised.value.message == f"line 2 of prompt.md cannot be filled: {cause}"


def test_tools_are_pins_that_check_resolves(project):
    write(project, "Go.", more="tools: [std/glob@1.0.0, std/glob@9.0.0]\nmax_turns: 3\nmax_result: 100\n")
    assert project.faults() == [("unknown-version", "std/glob@9.0.0 is not at hand")]


def test_a_skill_md_gives_only_the_files_of_its_own_folder(project):
    write(project, "---\nname: ask\n---\nRead notes/a.md.\n", "SKILL.md")
    for name in ("ask/notes/a.md", "ask/inner/SKILL.md", "ask/inner/b.md", "asking/c.md", "d.md"):
        project.write(f"skill_packs/demo/{name}", name)
    with skillpin.Project(project.root) as opened:
        prompt = Prompt(opened.skill("demo/ask"))
        assert prompt.files() == ["SKILL.md", "notes/a.md"]
        assert prompt.read("notes/a.md") == b"ask/notes/a.md"
        for path in (
            "../d.md",
            "inner/b.md",
            "notes/../../d.md",
            "skill.yaml",
            str(project.root / "skill_packs/demo/d.md"),
        ):
            with pytest.raises(skillpin.SkillError, match="the skill has no file"):
                prompt.read(path)
