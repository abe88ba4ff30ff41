"""Libraries in the lock: what is recorded, what counts as drift, and who may accept it."""

import asyncio
import json
import sys

import pytest

import skillpin
from kit import build_wheel, distribution, serving, skill_files

OUTPUTS = "outputs: {version: string}"
CODE = "import acme_numbers\ndef main() -> str:\n    return acme_numbers.VERSION"
PLAIN = "def main() -> str:\n    return ''"
DRIFT = 'pack "shop" 1.0.0 has other libraries than in skillpin.lock: acme-numbers 1.0 -> 2.0'


def use(project, pin="shop/number@1.0.0", name="main"):
    return project.flow(
        f"steps: {{it: {{uses: {pin}}}}}\noutputs: {{version: '${{{{ steps.it.outputs.version }}}}'}}", name
    )


def release(site, dependencies=("acme-numbers",), code=CODE, version="1.0.0", **more):
    site.pack("shop", version, skill_files("number", OUTPUTS, code, version), dependencies, **more)


def call(project, method, *arguments, **options):
    with skillpin.Project(project.root) as opened:
        return getattr(opened, method)(*arguments, **options)


def locked(project):
    entries = json.loads(project.read("skillpin.lock"))["libraries"].values()
    return {name: version for entry in entries for name, version in entry["versions"].items()}


def drift(project):
    return [message for code, message in project.faults() if code == "library-drift"]


def move(site, name="numbers", version="2.0", **more):
    site.restart()
    site.library(name, version, **more)


@pytest.fixture
def shop(project, site):
    """A locked release that needs acme-numbers 1.0. Gives its flow."""
    site.library("numbers", "1.0")
    release(site)
    flow = use(project)
    call(project, "lock")
    return flow


def test_the_lock_follows_markers_extras_and_spellings_but_not_skillpin(project, site):
    for name in ("deep", "fast", "slow", "elsewhere", "unused"):
        site.library(name, "3.0")
    extras = "[project.optional-dependencies]\nFast_Way = ['acme-fast']\nslow = ['acme-slow']\n"
    site.library(
        "numbers", "1.0+cpu", dependencies=["ACME_Deep", "acme-elsewhere; sys_platform == 'plan9'"], more=extras
    )
    release(site, ["acme.numbers[fast-way]>=1", "skillpin[llm]"])
    use(project)
    call(project, "lock")
    assert locked(project) == {"acme-numbers": "1.0", "acme-deep": "3.0", "acme-fast": "3.0"}


@pytest.mark.parametrize(("dependencies", "code"), [(["pyyaml"], PLAIN), (["skillpin"], "import yaml\n" + PLAIN)])
def test_a_library_of_skillpin_counts_if_the_pack_needs_it_too(project, site, dependencies, code):
    release(site, dependencies, code)
    use(project)
    call(project, "lock")
    assert list(locked(project)) == ["pyyaml"]


@pytest.mark.parametrize(
    ("code", "expected"), [(PLAIN, []), ("import acme_tax\n" + PLAIN, ["acme-numbers", "acme-tax"])]
)
def test_another_pack_counts_only_if_it_is_imported(project, site, code, expected):
    site.library("numbers", "1.0")
    site.pack("tax", "1.0.0", {}, ["acme-numbers"])
    release(site, ["acme-tax"], code)
    use(project)
    call(project, "lock")
    assert list(locked(project)) == expected


def test_another_package_of_its_own_distribution_drifts_with_a_release_and_is_held(project, site):
    release(site, [], "import acme_beside\n" + PLAIN, beside="")
    use(project)
    call(project, "lock")
    site.restart()
    site.pack("shop", "2.0.0", {}, beside="")
    assert drift(project) == ['pack "shop" 1.0.0 has other libraries than in skillpin.lock: acme-shop 1.0.0 -> 2.0.0']
    reasons = [held["reason"] for held in call(project, "upgrade").data["held"]]
    assert "it imports other packages of acme-shop 1.0.0" in reasons[-1]
    assert locked(project) == {"acme-shop": "1.0.0"}


def test_drift_is_a_fault_of_the_flow_and_a_warning_of_its_run(project, site, shop):
    assert project.run(shop).warnings == []
    move(site)
    assert drift(project) == [DRIFT]
    run = project.run(shop)
    assert run.outputs == {"version": "2.0"}
    assert run.warnings == [{"step": "it", "code": "library-drift", "message": DRIFT}]


@pytest.mark.parametrize("watch", [False, True])
def test_an_open_project_notices_an_install_and_knows_what_it_has_imported(project, site, shop, watch):
    with skillpin.Project(project.root, watch=watch) as opened:
        flow = opened.flow(shop)
        assert asyncio.run(opened.run(flow)).warnings == []
        site.library("numbers", "2.0")
        opened.upgrade()
        (warning,) = asyncio.run(opened.run(flow)).warnings
    assert warning["message"].endswith("-> 1.0 (until a restart, then 2.0)")


@pytest.mark.long
def test_an_mcp_client_gets_the_warning_from_a_server_that_was_already_running(project, env):
    from mcp import Client

    def library(version):
        return build_wheel(
            distribution(env.folder / version, "acme-numbers", version, {"__init__.py": "VERSION = ''"}), env.wheels
        )

    async def results(url):
        async with Client(url) as client:
            before = await client.call_tool("flow__main")
            env.install(library("2.0"))
            return before, await client.call_tool("flow__main")

    env.install(library("1.0"))
    project.skill("number", OUTPUTS, CODE, pack="shop")
    use(project)
    project("lock")
    with serving(project) as server:
        before, after = asyncio.run(results(f"{server.url}/mcp"))
    assert "acme-numbers" not in str(before.content)
    assert "acme-numbers 1.0 -> 1.0 (until a restart, then 2.0)" in str(after.content)


def test_an_editable_library_is_found_by_its_source_folder(project, env):
    env.install("-e", distribution(env.folder / "numbers", "acme-numbers", "1.0", {"__init__.py": "VERSION = ''"}))
    project.skill("number", OUTPUTS, CODE, pack="shop")
    use(project)
    project("lock")
    assert locked(project) == {"acme-numbers": "1.0"}


def test_a_worker_warns_of_its_own_libraries(project, site, shop):
    project.write("skillpin.yaml", "engine: {memory: {}}")
    move(site)
    assert project.run(shop).warnings == [{"step": "it", "code": "library-drift", "message": DRIFT}]


def test_refuse_stops_a_run_but_not_the_commands_that_mend_it(project, site, shop):
    project.write("skillpin.yaml", "libraries: refuse")
    move(site)
    with pytest.raises(skillpin.CheckError) as refused:
        project.run(shop)
    assert [(fault.code, fault.message) for fault in refused.value.faults] == [("library-drift", DRIFT)]
    assert [(fault.code, fault.severity) for fault in call(project, "lock").faults] == [("library-drift", "warning")]
    assert call(project, "upgrade").data["applied"]
    assert project.run(shop).warnings == []


def test_only_upgrade_accepts_a_releases_drift_and_it_names_the_library(project, site, shop):
    before = project.read("skillpin.lock")
    move(site)
    call(project, "lock", force=True)
    call(project, "upgrade", dry_run=True)
    call(project, "upgrade", "std")
    assert project.read("skillpin.lock") == before
    data = call(project, "upgrade").data
    moves = [{"name": "acme-numbers", "from": "1.0", "to": "2.0"}]
    assert data["relocked"] == [{"pin": "shop/number@1.0.0", "from": "1.0.0", "to": "1.0.0", "libraries": moves}]
    assert [change["message"] for change in data["changed"]] == [
        "the code under shop/number@1.0.0 changed: the library acme-numbers 1.0 -> 2.0"
    ]
    assert drift(project) == []


def test_upgrade_names_a_library_that_moves_with_a_pin(project, site, shop):
    move(site)
    release(site, version="1.1.0")
    printed = project("upgrade", env={"PYTHONPATH": str(site.path)}).out
    assert "pack shop: its libraries moved: acme-numbers 1.0 -> 2.0\n" in printed


def test_upgrade_holds_libraries_that_the_locked_release_rules_out(project, site):
    site.library("numbers", "1.0")
    release(site, ["acme-numbers<2"])
    use(project)
    call(project, "lock")
    move(site)
    (held,) = call(project, "upgrade").data["held"]
    assert held["reason"] == "it keeps its locked libraries (acme-numbers 1.0 -> 2.0): it requires acme-numbers<2"
    assert drift(project) == [DRIFT]


def test_upgrade_of_one_flow_leaves_the_libraries_that_another_shares(project, site, shop):
    use(project, name="other")
    move(site)
    assert "leave out --flow" in call(project, "upgrade", flow=shop).data["held"][0]["reason"]
    assert locked(project) == {"acme-numbers": "1.0"}


def test_lock_refreshes_a_folder_pack_whose_edit_does_not_hide_the_drift(project, site):
    site.library("numbers", "1.0")
    project.skill("number", OUTPUTS, CODE, pack="shop")
    project.write("skill_packs/shop/test_number.py", "import pytest")
    use(project)
    assert call(project, "lock").data["libraries"] == [
        {"pack": "shop", "name": "acme-numbers", "from": None, "to": "1.0"}
    ]
    move(site)
    project.skill("number", OUTPUTS, CODE + "\n# Edited.", pack="shop")
    assert drift(project) == [DRIFT]
    report = call(project, "lock")
    assert report.data["libraries"] == [{"pack": "shop", "name": "acme-numbers", "from": "1.0", "to": "2.0"}]
    assert report.faults == []
    project.skill("number", OUTPUTS, PLAIN, pack="shop")
    call(project, "lock")
    assert locked(project) == {}


def test_an_optional_import_that_has_gone_is_drift(project, site):
    site.library("numbers", "1.0")
    project.skill(
        "number", OUTPUTS, "try:\n    import acme_numbers\nexcept ImportError:\n    pass\n" + PLAIN, pack="shop"
    )
    use(project)
    call(project, "lock")
    site.uninstall("acme-numbers")
    assert drift(project) == [DRIFT.replace("2.0", "none")]


def test_a_lock_of_format_1_raises_no_alarm_and_is_filled_in(project, site, shop):
    lock = json.loads(project.read("skillpin.lock"))
    del lock["libraries"], lock["pins"]["shop/number@1.0.0"]["effects"]
    project.write("skillpin.lock", json.dumps({**lock, "format": 1}))
    move(site)
    assert project.faults() == []
    call(project, "lock")
    assert locked(project) == {"acme-numbers": "2.0"}


@pytest.mark.parametrize("is_released", [True, False])
def test_two_platforms_share_a_lock_without_alarm_or_churn(project, site, monkeypatch, is_released):
    def become(platform):
        """Install what the markers ask for there. What they rule out is there too, in another version."""
        monkeypatch.setattr("packaging.markers.default_environment", lambda: {**usual, "sys_platform": platform})
        site.restart()
        needs = ["acme-a; sys_platform == 'a'", "acme-b; sys_platform == 'b'"]
        site.library("numbers", f"1.0+{platform}", dependencies=needs)
        site.library("below", "1.0") if platform == "a" else site.uninstall("acme-below")
        site.library("a", "1.0" if platform == "a" else "9.0", dependencies=["acme-below"] * (platform == "a"))
        site.library("b", "1.0") if platform == "b" else site.uninstall("acme-b")

    from packaging.markers import default_environment

    usual = dict(default_environment())
    become("a")
    release(site) if is_released else project.skill("number", OUTPUTS, CODE, pack="shop")
    use(project)
    call(project, "lock")
    become("b")
    assert drift(project) == []
    assert call(project, "upgrade", dry_run=True).data["relocked"] == []
    call(project, "lock")
    assert locked(project) == dict.fromkeys(["acme-a", "acme-b", "acme-below", "acme-numbers"], "1.0")
    both = project.read("skillpin.lock")
    for platform in "ab":
        become(platform)
        assert drift(project) == []
        call(project, "lock")
        call(project, "upgrade")
        assert project.read("skillpin.lock") == both


def test_a_conditional_import_locked_elsewhere_may_be_missing_but_not_another_version(project, site):
    site.library("numbers", "1.0")
    project.skill(
        "number", OUTPUTS, "import sys\nif sys.platform == 'x':\n    import acme_numbers\n" + PLAIN, pack="shop"
    )
    use(project)
    call(project, "lock")
    elsewhere = project.read("skillpin.lock").replace(f'\\"{sys.platform}\\"', '\\"plan9\\"')
    project.write("skillpin.lock", elsewhere)
    call(project, "lock")
    assert project.read("skillpin.lock") == elsewhere
    move(site)
    assert drift(project) == [DRIFT]
    site.uninstall("acme-numbers")
    assert drift(project) == []
    call(project, "lock")
    assert project.read("skillpin.lock") == elsewhere


@pytest.mark.parametrize("line", ["--index-url=x", "a @ file:///x", "a\n-e ."])
def test_a_lock_names_libraries_and_nothing_else_to_an_installer(project, shop, line):
    project.write("skillpin.lock", project.read("skillpin.lock").replace('"acme-numbers"\n', json.dumps(line) + "\n"))
    with pytest.raises(skillpin.CheckError, match="the lock is damaged: libraries"):
        skillpin.Project(project.root)


@pytest.mark.parametrize("policy", ["warn", "refuse"])
def test_upgrade_with_a_replay_does_not_accept_a_library_that_changes_a_result(project, site, shop, policy):
    project.write("skillpin.yaml", f"effects: {{shop: none}}\nlibraries: {policy}")
    project.run(shop)
    move(site)
    data = call(project, "upgrade", replay="7d").data
    [case] = data["replays"][0]["cases"]
    assert case["differences"] == [{"path": "version", "old": "1.0", "new": "2.0", "change": "changed"}]
    assert "acme-numbers 1.0 -> 2.0" in case["reason"]
    assert (data["held_by_replay"], locked(project)) == (["shop/number@1.0.0"], {"acme-numbers": "1.0"})
    call(project, "upgrade", replay="7d", ignore=["version"])
    assert locked(project) == {"acme-numbers": "2.0"}
