"""What a new user meets on straying from the tutorial."""

import pytest

SHOP = """
import skillpin
@skillpin.skill("1.0.0", effects="none", examples=[{"outputs": {"result": 1}}])
def price() -> int:
    return 1
"""
FLOW = "steps: {a: {uses: shop/price@1.0.0}}"


@pytest.fixture
def shop(project):
    project.write("skill_packs/shop.py", SHOP)
    project.flow(FLOW)
    return project


def test_a_run_from_a_subfolder_of_an_unmarked_project_says_where_the_pack_is(shop):
    refused = shop("run", "main.yaml", cwd=shop.root / "flows")
    assert refused.code == 2
    assert f"Run the command in {shop.root}. A skillpin.yaml there" in refused.err
    shop.write("skillpin.yaml", "")
    assert shop("run", "main.yaml", cwd=shop.root / "flows").code == 0
    assert "Install it with pip" in shop("run", "other/price").err


def test_an_input_without_its_flag_is_told_the_flag(shop):
    assert "Put -i before each input" in shop("run", "shop/price", "amount=80").err
    assert "Put -i" not in shop("lock", "amount=80").err


def test_a_misspelt_annotation_is_told_to_check_the_spelling(shop):
    shop.write("skill_packs/shop.py", SHOP.replace("-> int", "-> itn"))
    fault = next(fault for fault in shop.check() if "itn" in fault.message)
    assert fault.line == 3
    assert fault.code == "bad-annotation" or "spelling" in fault.hint  # Python 3.14 evaluates it after the import.


def test_a_repeated_id_says_that_nothing_ran(shop):
    assert shop("run", "shop/price", "--id", "a").err == ""
    shop.write("skill_packs/shop.py", SHOP.replace("return 1", "return 2"))
    again = shop("run", "shop/price", "--id", "a")
    assert again.out == "result: 1\n"
    assert "Run a had already succeeded, so nothing ran." in again.err


def test_upgrade_names_an_edit_under_the_same_pack_version(shop):
    shop("lock")
    shop.write("skill_packs/shop.py", SHOP.replace("return 1", "return 2"))
    assert "its code moved to today's files of pack version 0.1.0" in shop("upgrade").out


@pytest.mark.parametrize("command", ["test", "check"])
def test_yaml_of_other_tools_beside_a_pack_is_no_flow(project, command):
    project("new", "pack", "greet", "--python")
    project.write("skill_packs/greet/mkdocs.yml", "site_name: Greet")
    assert project(command, "skill_packs/greet", "--json").codes == []
    assert project(command, "skill_packs/greet/mkdocs.yml").code == 2
    project.write("skill_packs/greet/demo.yaml", "steps: {a: {uses: greet/nothing@1.0.0}}\nexamples: [{with: {}}]")
    assert project(command, "skill_packs/greet", "--json").codes == ["unknown-skill"]


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (FLOW.encode("utf-16"), "encoding"),
        (FLOW.replace("steps", "Steps").encode(), "unknown-key"),
        (FLOW.replace("steps", "stesp").encode(), "unknown-key"),
    ],
    ids=["UTF-16", "capital", "misspelt"],
)
def test_a_broken_flow_beside_a_pack_is_not_taken_for_another_tools_file(project, content, fault):
    project("new", "pack", "greet", "--python")
    project.write("skill_packs/greet/demo.yaml", content)
    assert fault in project("check", "skill_packs/greet", "--json").codes


def test_a_misspelt_flow_of_the_project_is_not_taken_for_another_tools_file(shop):
    shop.write("compose.yaml", "services: {}")
    assert shop("test", ".").code == 0
    shop.flow(FLOW.replace("steps", "stesp"))
    assert shop("test", ".", "--json").codes == ["unknown-key"]
