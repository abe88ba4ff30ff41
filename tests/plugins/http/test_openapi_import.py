"""`import openapi`: the file, the choice of operations, the settings, and a second import."""

import json

import pytest
import yaml

import skillpin
from openapikit import TEXT, body, describe, gives, import_into, obj, one, parameter, ref, written
from skillpin_plugins.http.openapi import description as reading
from skillpin_plugins.http.openapi import writing

PACK = "skill_packs/api/pack.yaml"
SHOP = describe(
    {
        "/pets": {
            "get": {"operationId": "listPets", "tags": ["Pets"], **gives({"type": "array", "items": ref("Pet")})},
            "post": {"operationId": "addPet", "tags": ["Pets"], **body(obj(owner=ref("Owner")))},
        },
        "/orders": {"get": {"operationId": "orders", "tags": ["store"], **gives(obj(pet=ref("Pet")))}},
        "/ping": {"head": {}},
    },
    {"Pet": obj(["name"], name=TEXT, home=ref("Home")), "Home": obj(["city"], city=TEXT), "Owner": obj(name=TEXT)},
)


def pins(imported):
    return {skill["pin"].removeprefix("api/"): skill["status"] for skill in imported.written.skills}


def refusal(project, description, **options):
    with pytest.raises(skillpin.CheckError) as refused:
        import_into(project, description, **options)
    return refused.value.faults[0]


def changed(path, value):
    """The shop with another value at a path of keys."""
    description = json.loads(json.dumps(SHOP))
    *way, last = path.split()
    node = description
    for key in way:
        node = node[key]
    node[last] = value
    return description


def test_the_command_reports_what_it_wrote_and_what_the_settings_need(project):
    project.write("shop.json", json.dumps({**SHOP, "servers": [{"url": "https://shop.example.org/v1"}]}))
    done = project("import", "openapi", "shop.json", "--pack", "shop", "--tag", "store", "--tag", "pets", "--json")
    assert (done.code, done.codes) == (0, ["unknown-remote"])
    assert done.json["pack"] == "shop"
    assert done.json["skills"] == [
        {"pin": f"shop/{name}@1.0.0", "file": f"skill_packs/shop/{name}/skill.yaml", "status": "created"}
        for name in ("list_pets", "add_pet", "orders")
    ]
    assert not (project.root / "skillpin.yaml").exists()
    project.write("skillpin.yaml", done.json["settings"])
    with skillpin.Project(project.root) as opened:
        assert opened.check() == []
        assert [opened.flow(f"shop/{name}").effects for name in ("list_pets", "add_pet")] == ["reads", "writes"]


def test_an_unknown_tag_is_refused_with_those_that_there_are(project):
    fault = refusal(project, SHOP, tags=["pet"])
    assert (fault.code, fault.hint) == ("unknown-name", 'Did you mean "Pets"? Its tags are: Pets, store.')


def test_operations_of_one_name_get_names_that_no_tag_changes(project):
    paths = {path: {"get": {"operationId": "get", "tags": [path]}} for path in ("/a", "/b")}
    (first,) = pins(import_into(project, describe(paths), tags=["/a"]))
    assert sorted(pins(import_into(project, describe(paths))).values()) == ["created", "unchanged"]
    assert written(project, first.partition("@")[0])["http"]["path"] == "/a"


def test_the_operations_of_another_server_can_be_chosen(project):
    paths = {**one(servers=[{"url": "https://up.example.org/"}]), "/y": {"get": {}}}
    imported = import_into(project, describe(paths), server="https://up.example.org")
    assert (pins(imported), imported.left_out) == ({"x@1.0.0": "created"}, [])
    assert '"https://up.example.org"' in imported.settings
    assert pins(import_into(project, describe(paths))) == {"x@1.0.0": "unchanged"}


def test_a_pack_never_gets_the_operations_of_a_second_server(project):
    paths = {**one(servers=[{"url": "https://up.example.org"}], tags=["up"]), "/y": {"get": {}}}
    import_into(project, describe(paths))
    assert pins(import_into(project, describe(paths), tags=["up"])) == {"get_y@1.0.0": "unchanged"}
    assert refusal(project, describe(paths), server="https://up.example.org").hint.startswith("A pack calls one server")


def test_more_than_a_pack_can_hold_is_refused(project, monkeypatch):
    monkeypatch.setattr(writing, "_MAX_SKILLS", 3)
    assert refusal(project, SHOP).code == "limit"
    assert len(pins(import_into(project, SHOP, tags=["pets"]))) == 2


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ({"type": "http", "scheme": "bearer"}, {"headers": {"Authorization": "Bearer 12345678"}}),
        ({"type": "http", "scheme": "basic"}, {"headers": {"Authorization": "Basic 12345678"}}),
        ({"type": "oauth2"}, {"headers": {"Authorization": "Bearer 12345678"}}),
        ({"type": "apiKey", "in": "header", "name": "Key"}, {"headers": {"Key": "12345678"}}),
        ({"type": "apiKey", "in": "cookie", "name": "key"}, {"headers": {"Cookie": "key=12345678"}}),
        ({"type": "apiKey", "in": "query", "name": "key"}, {"url": "https://eu.example.org/v1?key=12345678"}),
    ],
)
def test_the_settings_take_each_credential_from_the_environment_and_no_input_does(
    project, monkeypatch, scheme, expected
):
    monkeypatch.setenv("API_MAIN_KEY", "12345678")
    server = {"url": "https://me:hunter2@{zone}.example.org/v1", "variables": {"zone": {"default": "eu"}}}
    twin = parameter(scheme.get("name", "Authorization"), scheme.get("in", "header"), required=True)
    description = describe(one(parameters=[twin]), servers=[server], security=[{}, {"main-key": []}])
    description["components"]["securitySchemes"] = {"main-key": scheme}
    project.write("skillpin.yaml", import_into(project, description, url=None).settings)
    with skillpin.Project(project.root) as opened:
        assert opened.settings["http"]["api"] == {"url": "https://eu.example.org/v1", **expected}
    assert "inputs" not in written(project)


def test_yaml_is_read_by_version_1_2_and_past_the_limit_of_other_files(project):
    text = """
        openapi: 3.1
        paths:
          /x:
            get:
              operationId: x
              parameters: [{name: on, in: query, required: true, schema: {enum: [NO, 2024-01-01, 12:30]}}]
              responses: {200: {content: {text/plain: {}}}}
    """
    import_into(project, f"{text}\n#{'.' * 9 * 2**20}\n".replace("\n", "\r\n").encode("utf-8-sig"))
    assert written(project)["inputs"] == {"on": {"enum": ["NO", "2024-01-01", "12:30"]}}
    assert written(project)["outputs"] == {"result": "string"}


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("swagger: '2.0'", "wrong-format", "this is a Swagger 2.0 description"),
        ("openapi: 3.2.0", "wrong-format", "this is OpenAPI 3.2.0"),
        ("<html>Swagger UI</html>", "wrong-format", "this is no OpenAPI description"),
        ("", "wrong-format", "this is no OpenAPI description"),
        ('{"openapi": "3.1.0",\n"paths": {', "yaml-syntax", "api.json:2: error[yaml-syntax] this is not valid JSON"),
        ('{"openapi": "3.1.0", "paths": {"/a": 1, "/a": 2}}', "duplicate-key", '"/a" is given twice'),
        ("openapi: 3.1.0", "nothing-there", "it has no operation that can be imported"),
        ("#" * 1001, "limit", "the description is over"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "limit", "nodes"),
    ],
)
def test_a_file_that_is_no_description_is_refused_with_the_cause(project, monkeypatch, text, code, words):
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    fault = refusal(project, text.encode())
    assert fault.code == code
    assert words in str(fault)
    assert not (project.root / "skill_packs").exists()


@pytest.mark.parametrize(
    ("path", "value", "updated", "pack_version"),
    [
        ("info", {"version": "2"}, [], "1.0.0"),
        ("paths /pets get summary", "All pets.", ["list_pets@1.0.0"], "1.0.1"),
        ("components schemas Home description", "Where it lives.", [], "1.0.1"),
        ("paths /pets post requestBody content", {"application/vnd.a+json": {"schema": obj(owner=ref("Owner"))}}, ["add_pet@1.0.1"], "1.0.1"),
        ("paths /pets get parameters", [parameter("q")], ["list_pets@1.1.0"], "1.1.0"),
        ("paths /pets get parameters", [parameter("q", required=True)], ["list_pets@2.0.0"], "2.0.0"),
        ("components schemas Home properties zip", TEXT, ["list_pets@1.1.0", "orders@1.1.0"], "1.1.0"),
        ("components schemas Home required", [], ["list_pets@2.0.0", "orders@2.0.0"], "2.0.0"),
        ("components schemas Home nullable", True, ["list_pets@2.0.0", "orders@2.0.0"], "2.0.0"),
        ("components schemas Owner required", ["name"], ["add_pet@2.0.0"], "2.0.0"),
        ("components schemas Owner properties name nullable", True, ["add_pet@1.1.0"], "1.1.0"),
        ("paths /new", {"get": {}}, [], "1.1.0"),
    ],
)  # fmt: skip
def test_a_second_import_raises_each_version_by_what_changed(project, path, value, updated, pack_version):
    import_into(project, SHOP)
    description = changed(path, value)
    second = import_into(project, description)
    assert [pin for pin, status in pins(second).items() if status == "updated"] == updated
    assert len(second.written.faults) == sum(not pin.endswith("1.0.0") for pin in updated)
    assert yaml.safe_load(project.read(PACK))["version"] == pack_version
    assert set(pins(import_into(project, description)).values()) == {"unchanged"}


def test_another_tag_also_renews_the_skills_that_share_its_types(project):
    import_into(project, SHOP, tags=["pets"])
    second = import_into(project, changed("components schemas Home required", []), tags=["store"])
    assert pins(second) == {"list_pets@2.0.0": "updated", "add_pet@1.0.0": "unchanged", "orders@1.0.0": "created"}


def test_what_was_edited_is_kept_and_named_unless_forced(project):
    import_into(project, SHOP)
    skill = "skill_packs/api/orders/skill.yaml"
    project.write(skill, project.read(skill) + "retry: 3\n")
    mine = (
        "# Ours.\n"
        + project.read(PACK).replace("city: string", "city: {}")
        + "  Mine: string  # Ours too.\nx-team: a\n"
    )
    project.write(PACK, mine.replace("\n", "\r\n").encode("utf-8-sig"))
    description = changed("components schemas Owner required", ["name"])

    second = import_into(project, description)
    assert [fault.message for fault in second.written.faults if fault.code == "edited"] == [
        'the type "Home" was edited, so it is kept',
        "this file was edited, so it is kept",
    ]
    assert written(project, "orders")["retry"] == 3
    assert all(line in project.read(PACK) for line in ("# Ours.", "city: {}", "# Ours too.", "x-team: a"))
    assert yaml.safe_load(project.read(PACK))["types"]["Owner"]["required"] == ["name"]

    assert pins(import_into(project, description, force=True))["orders@1.1.0"] == "updated"
    assert "retry" not in written(project, "orders")
    assert [line in project.read(PACK) for line in ("city: {}", "# Ours too.")] == [False, True]
    assert project.faults() == []


def test_a_change_that_cannot_be_compared_counts_as_major(project):
    import_into(project, SHOP)
    project.write(PACK, project.read(PACK) + "  Mine: {type: Owner, default: {}}\n")
    second = import_into(project, changed("paths /pets get parameters", [parameter("q")]))
    assert pins(second)["list_pets@2.0.0"] == "updated"


def test_a_pack_file_that_cannot_take_the_types_is_left_as_it_is(project):
    text = "name: api\nversion: 1.0.0\ntypes: {Mine: string}\n"
    project.write(PACK, text)
    assert refusal(project, SHOP).message.startswith("cannot add the types, so nothing was written")
    assert [path.read_text() for path in project.root.glob("skill_packs/**/*.yaml")] == [text]


def test_a_skill_whose_operation_is_gone_stays_with_its_types_and_a_warning(project):
    import_into(project, SHOP)
    (fault,) = import_into(project, changed("paths /pets", {"get": SHOP["paths"]["/pets"]["get"]})).written.faults
    assert (fault.code, fault.message) == ("remote-drift", "the description has no api/add_pet@1.0.0")
    assert project.faults() == []
