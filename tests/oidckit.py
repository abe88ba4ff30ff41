"""A strict OpenID Connect provider on loopback, and signing in to the web view at it.

with identity_provider() as provider:
    project.write("skillpin.yaml", json.dumps({"access": {"oidc": provider.settings()}}))
    with serving(project) as server, Page(server.url) as page:
        provider.sign_in(page, "rita", "reviewer")
        Caller(server, token=provider.token("carl", "caller"))
"""

import base64
import hashlib
import secrets
import time

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Route

from mcpkit import listening

AUDIENCE = "https://skillpin.test"
CLIENT_ID = "web-view"
CLIENT_SECRET = "the-secret-of-the-client"


def identity_provider():
    return listening(tools=Provider())


class Provider:
    """Whoever comes to sign in is `visitor`. It checks the client's secret, the redirect and PKCE, and a code works once."""

    def __init__(self):
        self.url = None
        self.visitor = None  # Their claims. With None, the sign-in is declined.
        self.is_down = False
        self.login_url = None  # Where browsers reach it, if not at `url`.
        self.key_fetches = 0
        self._codes = {}
        self.rotate()

    def rotate(self):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.key_id = secrets.token_hex(4)

    def settings(self, **more):
        """The section `oidc`."""
        return {
            "issuer": self.url,
            "audience": AUDIENCE,
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            **more,
        }

    def token(self, name, *roles, **claims):
        """An access token. A claim that is None is left out."""
        usual = {"iss": self.url, "aud": AUDIENCE, "exp": time.time() + 3600, "sub": name, "roles": roles}
        payload = {claim: value for claim, value in {**usual, **claims}.items() if value is not None}
        return jwt.encode(payload, self.key, "ES256", {"kid": self.key_id})

    def visit(self, page, name, *roles, origin=None, **claims):
        """Begin to sign in on a `webkit.Page`. Returns the address to which the provider sends the browser back."""
        origin = origin or str(page.base_url).rstrip("/")
        begun = page.post("/ui/login", json={"page": f"{origin}/#/inbox"}, headers={"Origin": origin})
        assert begun.status_code == 200, begun.text
        self.visitor = name and {"sub": name, "roles": roles, **claims}
        return httpx2.get(begun.json()["url"], verify=False).headers["Location"]

    def sign_in(self, page, name, *roles, **claims):
        """Sign in on a `webkit.Page`. Returns the address at which the browser ends."""
        return page.get(self.visit(page, name, *roles, **claims)).headers["Location"]

    def app(self):
        return Starlette(
            routes=[
                Route("/.well-known/openid-configuration", self._describe),
                Route("/keys", self._keys),
                Route("/authorize", self._authorize),
                Route("/token", self._redeem, methods=["POST"]),
            ]
        )

    async def _describe(self, request):
        if self.is_down:
            return JSONResponse({}, 502)
        paths = {"issuer": "", "jwks_uri": "/keys", "token_endpoint": "/token"}
        document = {name: self.url + path for name, path in paths.items()}
        return JSONResponse({**document, "authorization_endpoint": f"{self.login_url or self.url}/authorize"})

    async def _keys(self, request):
        self.key_fetches += 1
        key = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        return JSONResponse({"keys": [{**key, "kid": self.key_id}]})

    async def _authorize(self, request):
        asked = dict(request.query_params)
        assert (asked["client_id"], asked["code_challenge_method"]) == (CLIENT_ID, "S256")
        code = secrets.token_hex(16)
        self._codes[code] = asked, self.visitor
        outcome = {"code": code} if self.visitor else {"error": "access_denied"}
        return RedirectResponse(str(httpx2.URL(asked["redirect_uri"], params={**outcome, "state": asked["state"]})))

    async def _redeem(self, request):
        form = await request.form()
        asked, claims = self._codes.pop(form["code"], (None, None))
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        is_granted = (
            claims
            and request.headers["Authorization"] == f"Basic {_base64(f'{CLIENT_ID}:{CLIENT_SECRET}'.encode())}"
            and form["redirect_uri"] == asked["redirect_uri"]
            and _base64(digest).rstrip("=") == asked["code_challenge"]
        )
        if not is_granted:
            return JSONResponse({"error": "invalid_grant"}, 400)
        return JSONResponse({"id_token": self.token(None, **{"aud": CLIENT_ID, "nonce": asked["nonce"], **claims})})


def _base64(data):
    return base64.urlsafe_b64encode(data).decode()
