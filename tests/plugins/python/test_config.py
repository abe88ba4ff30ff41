"""A pack's config: where it comes from, its faults, its secrets, and what a change of it means."""

import asyncio
import importlib
import json
import logging
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest
from pydantic import SecretStr

import skillpin
from kit import ended, skill_files, wait_for

SECRET = "s3cret-0123456789abcdef"
HEAD = "from pathlib import Path\nfrom typing import *\nimport pydantic, skillpin\nfrom pydantic import *\n"


def code(fields, body="return str(config.rate)"):
    fields = indent(dedent(fields).strip(), "    ")
    return f"{HEAD}class Config(skillpin.Config):\n{fields}\ndef main(config: Config):\n    {body}\n"


def add(project, fields="rate: int", body="return str(config.rate)", more="", **options):
    project.skill("it", f"outputs: {{value: {{}}}}\n{more}", code(fields, body), **options)


def configure(project, values, more=""):
    project.write("skillpin.yaml", f"durability: normal\n{more}config:\n  demo:\n{indent(values, '    ')}\n")


def value(project, **options):
    with skillpin.Project(project.root, **options) as opened:
        return asyncio.run(opened.run("demo/it")).outputs["value"]


def refusal(project, **options):
    with pytest.raises(skillpin.CheckError) as raised:
        value(project, **options)
    return raised.value.faults


both_places = pytest.mark.parametrize("isolation", ["", "isolation: process\n"], ids=["here", "worker"])


@both_places
def test_values_come_from_the_file_the_environment_and_the_program(project, monkeypatch, isolation):
    add(project, "a: int\nb: int\nc: int\nd: int = 4", "return [config.a, config.b, config.c, config.d]", isolation)
    configure(project, "a: 1\nb: ${{ env.B }}\nc: 0")
    monkeypatch.setenv("B", "2")
    assert value(project, config={"demo": {"c": 3}}) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("values", "line", "words"),
    [
        ("rate: many", 4, "config.demo.rate: Input should be a valid integer"),
        ("rate: 1\nrat: 2", 5, 'config.demo.rat: pack "demo" takes no such value'),
        ("rate: 1\nports:\n  - 1\n  - x", 7, "config.demo.ports[1]: Input should be a valid integer"),
        ("ports: []", 3, "config.demo.rate: it is required, and missing"),
    ],
)
def test_a_bad_value_is_refused_with_its_place_by_check_and_before_step_1(project, values, line, words):
    add(project, "rate: int\nports: list[int] | None = None", "open('ran', 'w')")
    configure(project, values)
    (fault,) = refusal(project)
    assert (fault.code, fault.file, fault.line) == ("bad-config", "skillpin.yaml", line)
    assert words in fault.message
    assert fault.hint
    assert project.check() == [fault]
    assert not (project.root / "ran").exists()


def test_a_bad_value_of_the_program_is_named_as_such(project):
    add(project)
    assert "in `Project(config=...)`" in refusal(project, config={"demo": {"rate": "x"}})[0].message
    assert "resources=" in refusal(project, config={"demo": {"rate": object()}})[0].hint
    assert "not a mapping" in refusal(project, config={"demo": 1})[0].message


def test_a_misspelt_pack_is_refused_although_all_values_have_defaults(project):
    add(project, "rate: int = 1")
    (fault,) = refusal(project, config={"demos": {"rate": 2}})
    assert 'Did you mean "demo"?' in fault.hint


def test_config_for_a_pack_that_takes_none_is_a_fault(project):
    project.skill("it", "", "def main(): ...")
    configure(project, "rate: 1")
    assert project.faults() == [("bad-config", 'config.demo.rate: pack "demo" takes no such value')]


def test_a_mock_and_the_lock_need_no_config(project):
    add(project)
    main = project.flow("steps: {it: {uses: demo/it@1.0.0}}")
    with skillpin.Project(project.root) as opened:
        assert asyncio.run(opened.trial(main, mock={"it": {"outputs": {"value": 1}}})).status == "succeeded"
        assert asyncio.run(opened.trial(main)).error["code"] == "bad-config"
        assert opened.lock().data["pins"] == ["demo/it@1.0.0"]


def test_the_missing_config_of_a_released_pack_counts_only_once_it_is_used(project, site):
    site.pack("demo", "1.0.0", skill_files("it", "outputs: {value: {}}", code("rate: int")))
    assert project.faults() == []
    project.flow("steps: {it: {uses: demo/it@1.0.0}}")
    assert [fault.code for fault in project.check()] == ["bad-config"]


def test_relative_paths_count_from_the_root(project, monkeypatch, tmp_path):
    fields = "given: FilePath\nmany: list[Path]\ndefault: Path = Path('d')\nhome: Path\ntext: str"
    add(
        project,
        fields,
        "return [str(p) for p in (config.given, *config.many, config.default, config.home, config.text)]",
    )
    configure(project, "given: data/a\nmany: [b, /c]\nhome: ~/e\ntext: f")
    project.write("data/a", "")
    monkeypatch.chdir(tmp_path)
    root = project.root.resolve()
    assert value(project) == [f"{root}/data/a", f"{root}/b", "/c", f"{root}/d", str(Path.home() / "e"), "f"]


def stored_bytes(project):
    return b"".join(path.read_bytes() for path in (project.root / ".skillpin").rglob("*") if path.is_file())


@both_places
@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("import logging; logging.warning(secret); raise ValueError(secret)", "exception"),
        ("return secret", "secret-in-result"),
    ],
)
def test_a_secret_is_masked_and_never_recorded(project, caplog, isolation, body, code):
    add(project, "tokens: dict[str, SecretStr]", f"secret = config.tokens['a'].get_secret_value(); {body}", isolation)
    configure(project, f"tokens: {{a: {SECRET}}}")
    run = project.run("demo/it")
    assert run.error["code"] == code
    assert SECRET not in json.dumps(run.to_json()) + caplog.text
    assert SECRET.encode() not in stored_bytes(project)


@pytest.mark.parametrize(
    "text",
    [
        f"config: {{demo: {{token: {SECRET}, rate: x}}}}",
        f"config: {{demo: {{token: {SECRET}, rate: '${{{{ env.UNSET }}}}'}}}}",
        f"config:\n  demo:\n    tokn: {SECRET}\n",
        f"config:\n  demo:\n    token: {SECRET}: x\n",
        f"config:\n  demo:\n    token: {SECRET}\n    token: {SECRET}\n",
        f"config:\n  token: {SECRET}\n",
        f"config:\n  demo:\n    token: [{SECRET}]\n",
        f"config:\n  demo:\n    token: bad{SECRET}\n",
    ],
)
def test_no_fault_quotes_a_secret(project, text):
    fields = """
        token: SecretStr = SecretStr("")
        rate: int = 1
        @field_validator("token")
        def valid(cls, token):
            if token.get_secret_value().startswith("bad"):
                raise ValueError(f"{token.get_secret_value()} is revoked")
            return token
    """
    add(project, fields)
    project.write("skillpin.yaml", text)
    assert SECRET not in str(skillpin.CheckError(refusal(project)))


def test_a_secret_that_is_too_short_to_mask_is_warned_of(project):
    add(project, "rate: SecretStr")
    configure(project, "rate: abc")
    assert [(fault.code, fault.severity) for fault in project.check()] == [("short-secret", "warning")]


def test_the_program_may_give_a_model_with_secrets(project):
    class Own(skillpin.Config):
        rate: SecretStr

    add(project, "rate: SecretStr", "return len(config.rate.get_secret_value())")
    assert value(project, config={"demo": Own(rate=SecretStr(SECRET))}) == len(SECRET)


def test_a_change_of_config_is_a_change_of_code_but_for_a_secret(project):
    body = "open('log', 'a').write('ran\\n'); return config.rate"
    add(project, "rate: int\ntoken: SecretStr", body, "effects: none\n")
    main = project.flow("steps: {it: {uses: demo/it@1.0.0, cache: 1h}}\noutputs: {n: '${{ steps.it.outputs.value }}'}")
    configure(project, f"rate: 1\ntoken: {SECRET}")
    first = project.run(main)
    configure(project, "rate: 1\ntoken: another-secret")
    assert project.run(main).steps["it"]["reused_from"] == first.id
    assert project.do("rerun", first.id, cache=False).steps["it"]["reused_from"] == first.id
    configure(project, "rate: 2\ntoken: another-secret")
    assert project.do("rerun", first.id, cache=False).outputs == {"n": 2}
    assert project.run(main).outputs == {"n": 2}
    with skillpin.Project(project.root) as opened:
        assert asyncio.run(opened.replay(main)).data["different"] >= 1


both_engines = pytest.mark.parametrize("engine", ["", "engine: {memory: {}}\n"], ids=["here", "engine"])


@both_engines
def test_a_run_that_is_resumed_with_other_config_says_so(project, engine):
    add(project, body="return 1 // config.rate")
    configure(project, "rate: 0", engine)
    failed = project.run("demo/it")
    assert project.do("resume", failed.id).warnings == []
    configure(project, "rate: 1", engine)
    resumed = project.do("resume", failed.id)
    assert resumed.outputs == {"value": 1}
    assert [warning["code"] for warning in resumed.warnings] == ["config-changed"]


@both_engines
@pytest.mark.parametrize(("latest", "rate"), [(False, 1), (True, 2)])
def test_steps_that_ran_under_two_configs_are_unchanged_under_neither(project, latest, rate, engine):
    add(project, more="effects: none\n")
    main = project.flow("""
        steps:
          a: {uses: demo/it@1.0.0}
          b: {uses: demo/it@1.0.0, needs: [a], approve: Go on}
        outputs: {a: '${{ steps.a.outputs.value }}', b: '${{ steps.b.outputs.value }}'}
    """)
    configure(project, "rate: 1", engine)
    paused = project.run(main)
    configure(project, "rate: 2", engine)
    if latest:
        project.do("resume", paused.id, latest=True)
    assert project.do("answer", paused.id, True).outputs == {"a": "1", "b": "2"}
    configure(project, f"rate: {rate}", engine)
    again = project.do("rerun", paused.id)
    assert project.do("answer", again.id, True).outputs == {"a": str(rate), "b": str(rate)}


def test_a_step_that_ran_only_under_the_mended_config_is_reused_under_it(project):
    add(project, body="return 1 // config.rate")
    configure(project, "rate: 0")
    failed = project.run("demo/it")
    configure(project, "rate: 1")
    project.do("resume", failed.id)
    assert project.do("rerun", failed.id).steps["it"]["reused_from"] == failed.id


# Versions


@pytest.mark.parametrize(
    ("fields", "bump", "message"),
    [
        ("rate: int = 1\nregion: str", "major", 'config "region" is new, and required'),
        ("rate: int = 1\nregion: Annotated[str, Field(min_length=1)]", "major", 'config "region" is new, and required'),
        ("rate: int = 1\nregion: str = Field(..., alias='Region')", "major", 'config "Region" is new, and required'),
        ("rate: int", "major", 'config "rate" is now required'),
        ("other: int = 1", "major", 'config "rate" was removed'),
        ("rate: int = 1\nregion: list = Field(default_factory=list)", "minor", 'config "region" is new'),
    ],
)
def test_diff_and_lock_judge_a_change_of_the_class(project, fields, bump, message):
    add(project, "rate: int = 1", pack="old")
    add(project, "rate: int = 1")
    project.flow("steps: {it: {uses: demo/it@1.0.0}}")
    with skillpin.Project(project.root) as opened:
        opened.lock()
    add(project, fields)
    with skillpin.Project(project.root) as opened:
        data = opened.diff("old/it@1.0.0", "demo/it@1.0.0").data
        assert data["bump"] == bump
        assert message in [change["message"] for change in data["changes"]]
        if bump == "major":
            with pytest.raises(skillpin.CheckError, match="breaking-change"):
                opened.lock()
        else:
            assert opened.lock().data["refreshed"] == ["demo/it@1.0.0"]


def test_an_upgrade_waits_for_a_new_value_which_the_locked_version_tolerates(project, site):
    site.pack("demo", "1.0.0", skill_files("it", "outputs: {value: {}}", code("rate: int")))
    main = project.flow("steps: {it: {uses: demo/it@1.0.0}}\noutputs: {v: '${{ steps.it.outputs.value }}'}")
    configure(project, "rate: 1")
    with skillpin.Project(project.root) as opened:
        opened.lock()
    newer = code("rate: int\nregion: str", "return config.region")
    site.pack("demo", "2.0.0", skill_files("it", "outputs: {value: {}}", newer, "2.0.0"))
    with skillpin.Project(project.root) as opened:
        (flow,) = opened.upgrade().data["flows"]
    assert 'config "region" is new, and required' in flow["blocked"][0]["reasons"][0]["message"]
    configure(project, "rate: 1\nregion: eu")
    assert project.run(main).outputs == {"v": "1"}
    with skillpin.Project(project.root) as opened:
        opened.upgrade()
    assert project.run(main).outputs == {"v": "eu"}


def test_the_source_shows_which_skill_takes_which_values(project):
    project.write("skill_packs/demo/pack.yaml", "name: demo\nversion: 1.0.0")
    project.write("skill_packs/demo/base.py", "from skillpin import Config as Base\nclass Common(Base):\n  url: str")
    project.write(
        "skill_packs/demo/shared.py",
        '''
        from typing import Annotated
        import skillpin as sp
        from pydantic import SecretStr
        from .base import Common
        class Settings(Common):
            token: SecretStr = SecretStr("never-shown")
            """Signs in."""
        @sp.resource
        def client(settings: "Settings"): return settings.url
        Client = Annotated[str, client]
        ''',
    )
    project.skill("aliased", "", "from ..shared import Client as C\ndef main(c: C): ...")
    project.skill("dotted", "", "from demo import shared\ndef main(*, c: shared.Client): ...")
    project.skill("free", "", "from .. import shared\ndef main(): ...")
    main = project.flow(
        "steps: {a: {uses: demo/aliased@1.0.0}, b: {uses: demo/dotted@1.0.0}, c: {uses: demo/free@1.0.0}}"
    )
    with skillpin.Project(project.root) as opened:
        opened.lock()
        assert opened.skill("demo/free").pack.config == {
            "url": {"type": "str", "required": True, "default": "", "description": ""},
            "token": {"type": "SecretStr", "required": False, "default": "", "description": "Signs in."},
        }
    pins = json.loads(project.read("skillpin.lock"))["pins"]
    taken = {"url": True, "token": False}
    assert [entry.get("config") for entry in pins.values()] == [taken, taken, None]
    configure(project, "url: x")
    assert project.run(main).status == "succeeded"


# Reloading


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_change_goes_live_and_a_bad_one_does_not(project, site, is_stored):
    site.pack("demo", "1.0.0", skill_files("it", "outputs: {value: {}}", code("rate: int")))
    project.skill("other", "outputs: {n: {}}", "import time\nN = time.time_ns()\ndef main(): return N", pack="other")
    project.flow("steps: {it: {uses: demo/it@1.0.0}}")
    configure(project, "rate: 1")
    if is_stored:
        with skillpin.Project(project.root) as opened:
            opened.lock()
        site.uninstall("acme-demo")
    with skillpin.Project(project.root, watch=True) as opened:

        def now(target="demo/it@1.0.0"):
            return next(iter(ended(opened.run(target)).outputs.values()))

        imported = now("other/other")
        assert now() == "1"
        configure(project, "rate: 2")
        wait_for(lambda: now() == "2")
        for bad in ("rate: x", "x-nothing: 1"):
            configure(project, bad)
            wait_for(lambda: [fault.code for fault in opened.faults()] == ["bad-config"])
            assert now() == "2"
            configure(project, "rate: 2")
            wait_for(lambda: not opened.faults())
        configure(project, "rate: 3")
        wait_for(lambda: now() == "3")
        assert now("other/other") == imported


# The host's own copy


@pytest.mark.parametrize("name", ["skill_packs.hosted", "hosted"])
def test_a_host_that_imported_the_pack_is_told_once(project, monkeypatch, caplog, name):
    project.write("skill_packs/hosted.py", "import skillpin\nN = 1\n@skillpin.skill\ndef it() -> int: return N")
    assert project.run("hosted/it").outputs == {"result": 1}
    assert caplog.records == []
    monkeypatch.syspath_prepend(project.root if "." in name else project.root / "skill_packs")
    try:
        importlib.import_module(name).N = 2
        assert [project.run("hosted/it").outputs for _ in range(2)] == [{"result": 1}] * 2
    finally:
        sys.modules.pop(name)
        sys.modules.pop("skill_packs", None)
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    assert "share no state" in record.message
    assert "Project(resources=...)" in record.message


@pytest.mark.cold
def test_a_skill_that_uses_neither_imports_none_of_this(project):
    project.skill("it", "outputs: {names: {}}", "import sys\ndef main(): return list(sys.modules)")
    names = project("run", "demo/it", "--json").json["outputs"]["names"]
    ours = ("skillpin.config", ".supplies", ".injection", ".declared_config", ".unknown_names")
    assert [name for name in names if name.endswith(ours)] == []
