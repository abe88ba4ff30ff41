"""A real FastAPI app on loopback, called through the pack that its own description gives."""

import json
from datetime import datetime
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
from fastapi import Cookie, Depends, FastAPI, Form, Header, HTTPException, Query, Response, UploadFile
from fastapi.security import APIKeyHeader
from pydantic import BaseModel, Field

import skillpin
from kit import Folder, ended
from mcpkit import listening
from openapikit import import_into

app = FastAPI(generate_unique_id_function=lambda route: route.name)


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(9, gt=0)


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    id: int
    post_code: str | None = Field(None, alias="post-code")
    size: int = 1
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = []
    annex: "Home | None" = None


class Clock(BaseModel):
    now: datetime


@app.get("/echo/{id}")
def echo(
    id: str,
    ids: Annotated[list[int], Query(alias="id[]")] = (),
    x_trace: Annotated[str | None, Header()] = None,
    theme: Annotated[str, Cookie()] = "light",
    key: Annotated[str, Depends(APIKeyHeader(name="X-Key"))] = "",
) -> list:
    return [id, ids, x_trace, theme, key]


@app.patch("/homes/{id}")
def change(id: int, home: Home, dry: bool = False) -> dict:
    return {"id": id, "dry": dry, "set": home.model_dump(exclude_unset=True)}


@app.post("/homes", status_code=201)
def add(home: Home) -> Home:
    return home


@app.delete("/homes/{id}", status_code=204)
def remove(id: int) -> None:
    if id != 1:
        raise HTTPException(404, "no such home")


@app.get("/homes/{id}")
def find(id: int) -> Home | None:
    return None


@app.post("/optional")
def optional(home: Home | None = None) -> bool:
    return home is None


@app.post("/sum")
def total(numbers: list[float]) -> float:
    return sum(numbers)


@app.get("/clock")
def clock() -> Clock:
    return Clock(now=datetime(2030, 1, 2))


@app.post("/login")
def login(user: Annotated[str, Form()], scopes: Annotated[list[str], Form()]) -> list:
    return [user, scopes]


@app.post("/upload")
async def upload(docs: list[UploadFile], note: Annotated[str, Form()], cover: UploadFile | None = None) -> list:
    files = [*docs, cover] if cover else docs
    return [note, *[[file.filename, file.content_type, (await file.read()).hex()] for file in files]]


@app.get("/picture", responses={200: {"content": {"image/png": {}}}})
def picture():
    return Response(b"\x89\xff", media_type="image/png", headers={"Content-Disposition": "attachment; filename=a.png"})


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("fastapi"))
    with listening(tools=SimpleNamespace(app=lambda: app)) as server, pytest.MonkeyPatch.context() as patch:
        imported = import_into(folder, json.dumps(app.openapi()).encode(), url=None)
        assert imported.left_out == []
        folder.write("skillpin.yaml", imported.settings.replace("https://HOST", server.url))
        patch.setenv("API_APIKEYHEADER", "open")
        with skillpin.Project(folder.root) as project:
            assert project.check() == []
            yield project


HOME = {"id": 2, "pets": [{"kind": "cat", "lives": 3}, {"kind": "dog"}], "annex": {"id": 3, "post-code": None}}
FULL_ANNEX = {"id": 3, "post-code": None, "size": 1, "pets": [], "annex": None}


@pytest.mark.parametrize(
    ("skill", "inputs", "expected"),
    [
        ("echo", {"id": "a b?é", "query_id": [1, 2], "x_trace": "t", "theme": "a+b="}, {"result": ["a b?é", [1, 2], "t", "a+b=", "open"]}),
        ("echo", {"id": "a", "x_trace": None}, {"result": ["a", [], None, "light", "open"]}),
        ("change", {"id": 1, "body_id": 2, "post_code": None, "dry": True}, {"result": {"id": 1, "dry": True, "set": {"id": 2, "post_code": None}}}),
        ("add", {**HOME, "post_code": "X1"}, {**HOME, "post_code": "X1", "size": 1, "annex": FULL_ANNEX}),
        ("remove", {"id": 1}, {}),
        ("remove", {"id": 2}, "http-404"),
        ("find", {"id": 1}, {"result": None}),
        ("optional", {}, {"result": True}),
        ("optional", {"id": 1}, {"result": False}),
        ("total", {"body": [1, 2.5]}, {"result": 3.5}),
        ("clock", {}, {"now": "2030-01-02T00:00:00"}),
        ("login", {"user": "a+b &é", "scopes": ["x", "y"]}, {"result": ["a+b &é", ["x", "y"]]}),
    ],
)  # fmt: skip
def test_the_app_gets_what_was_given_and_its_answer_comes_back(api, skill, inputs, expected):
    run = ended(api.run(f"api/{skill}", inputs))
    assert (run.error["code"] if run.error else run.outputs) == expected


def test_a_mistake_is_refused_before_it_is_sent(api):
    with pytest.raises(skillpin.CheckError, match="pets"):
        ended(api.run("api/add", {"id": 1, "pets": [{"kind": "cat", "lives": 0}]}))


def test_a_file_is_downloaded_and_uploaded(api):
    file = ended(api.run("api/picture")).outputs["file"]
    text = skillpin.File.from_bytes(b"", name="größe.txt")
    run = ended(api.run("api/upload", {"docs": [file, text], "note": "é", "cover": file}))
    picture = ["a.png", "image/png", "89ff"]
    assert run.outputs == {"result": ["é", picture, ["größe.txt", "text/plain", ""], picture]}
