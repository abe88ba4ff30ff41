"""Writes small OpenAPI descriptions, and imports them."""

import json

import skillpin
from skillpin_plugins.http.openapi.importing import import_description

TEXT = {"type": "string"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def obj(required=(), /, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def content(schema, content_type="application/json", **more):
    return {"content": {content_type: {"schema": schema, **more}}}


def body(schema, content_type="application/json", **more):
    return {"requestBody": {"required": True, **content(schema, content_type, **more)}}


def gives(schema, content_type="application/json"):
    return {"responses": {"200": content(schema, content_type)}}


def parameter(name, place="query", schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def describe(paths, schemas=None, version="3.0.3", **more):
    return {"openapi": version, "paths": paths, "components": {"schemas": schemas or {}}, **more}


def one(method="post", path="/x", **operation):
    """The paths of a description whose one skill is `api/x`."""
    return {path: {method: {"operationId": "x", "responses": {"204": {}}, **operation}}}


def import_into(project, description, url="http://127.0.0.1", **options):
    """Import a description, given as data or as the bytes of its file, into the pack `api`."""
    if url:
        project.write("skillpin.yaml", json.dumps({"http": {"api": {"url": url}}}))
    file = project.write("api.json", description if isinstance(description, bytes) else json.dumps(description))
    with skillpin.Project(project.root) as opened:
        return import_description(opened, file, "api", **options)


def written(project, name="x"):
    return skillpin.load_yaml(project.read(f"skill_packs/api/{name}/skill.yaml").encode(), name)
