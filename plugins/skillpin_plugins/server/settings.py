"""The schema of the section `access` of skillpin.yaml."""

from skillpin_plugins.sdk.remote.settings import SHARED, mapping, text

_ROLE = {"enum": ["caller", "viewer", "reviewer", "admin"], "description": "caller, viewer, reviewer or admin."}
_EXPOSE = {
    "type": ["array", "string"],
    "items": text("A pattern, as for `serve --expose`."),
    "description": 'Those of the exposed tools that a caller may start, such as ["billing/*"]. By default, all.',
}
_SECRET = {"type": "string", "writeOnly": True, "description": "Take it from the environment, as ${{ env.NAME }}."}

_TOKEN = mapping("A bearer token and its role.", ("token", "role"), token=_SECRET, role=_ROLE, expose=_EXPOSE)
_OIDC = mapping(
    "An OpenID Connect provider, such as {issuer: https://id.example.org, audience: skillpin}.",
    ("issuer",),
    issuer=SHARED["url"],
    audience=text("The `aud` that a bearer token must have. Without it, the provider is only for signing in."),
    name_claim=text("The claim that names a person in the record; sub by default."),
    roles_claim=text("The claim that lists their roles, such as realm_access.roles; roles by default."),
    roles={
        "type": "object",
        "additionalProperties": _ROLE,
        "description": "The role that each value of that claim stands for. By default the values are the roles.",
    },
    expose=_EXPOSE,
    client_id=text("The client as which the web view signs people in."),
    client_secret=_SECRET,
    scopes={"type": "array", "items": text("A scope."), "description": "The scopes to ask for, as a list."},
)
SECTION = mapping(
    "Who may use `serve --http`: named `tokens`, and the users of an `oidc` provider.",
    tokens={
        "type": ["object", "null"],
        "description": "Tokens by name.",
        "patternProperties": {"^x-": {}},
        "additionalProperties": _TOKEN,
    },
    oidc={**_OIDC, "dependentRequired": {"client_id": ["client_secret"], "client_secret": ["client_id"]}},
)
