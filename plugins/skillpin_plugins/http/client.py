"""Sends an endpoint's request, and turns the reply into outputs or an error."""

from contextlib import ExitStack, aclosing
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import quote

import httpx2

import skillpin
from skillpin_plugins.http.bodies import Payload
from skillpin_plugins.http.endpoint import Endpoint
from skillpin_plugins.sdk.proxies import PROXY_STATUSES, SOCKSError, check_proxies, proxy_note
from skillpin_plugins.sdk.remote.exchange import excerpt
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.remote.statuses import MAX_RETRY_AFTER, parse_retry_after

_SAFE_METHODS = ("GET", "HEAD")
_MAX_REDIRECTS = 10
_MAX_ERROR_BYTES = 100_000  # Of the body of a reply that is no success.


class Client:
    """The HTTP client of all services. Use it on one event loop."""

    def __init__(self) -> None:
        check_proxies()
        self._http = httpx2.AsyncClient(
            headers={"Accept": "application/json, */*;q=0.5", "User-Agent": "skillpin"},
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),  # One run's cookie is not another's.
            timeout=None,  # The attempt has one.
            # Many servers drop an idle connection after 5 s. We drop it sooner, so that it cannot close as we use it.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        )

    async def close(self) -> None:
        """Close the connections."""
        await self._http.aclose()

    async def call(self, endpoint: Endpoint, inputs: Json, idempotency_key: str, trace_headers: dict[str, str]) -> Json:
        """Make one request and return the skill's outputs, or raise `SkillError`."""
        remote = endpoint.exchange.remote
        try:
            with ExitStack() as opened:
                request = self._request(endpoint, inputs, idempotency_key, trace_headers, opened)
                response = await self._send(request)
            async with aclosing(response):
                if not response.is_success:
                    raise _status_error(endpoint, response, await _start_of(response))
                if endpoint.method in _SAFE_METHODS:
                    return await endpoint.reply.outputs(response)
                return await endpoint.reply.outputs_of_write(response)
        except (httpx2.InvalidURL, httpx2.LocalProtocolError, httpx2.UnsupportedProtocol) as error:
            message = f"cannot make a request to {remote}: {error}"
            raise skillpin.SkillError(message, "connection", retry=False) from None
        except (httpx2.ConnectError, httpx2.ProxyError, SOCKSError) as error:
            message = f"cannot connect to {remote} ({remote.origin}): {error}"
            raise skillpin.SkillError(message + proxy_note(remote.url), "connection") from None
        except httpx2.RequestError as error:
            message = f"lost {remote} ({remote.origin}) during a call: {str(error) or type(error).__name__}"
            raise skillpin.SkillError(message + proxy_note(remote.url), "crashed") from None

    def _request(
        self, endpoint: Endpoint, inputs: Json, idempotency_key: str, trace_headers: dict[str, str], opened: ExitStack
    ) -> httpx2.Request:
        """Build a request. What the skill says of a header outranks what its service does."""
        headers = httpx2.Headers(endpoint.exchange.remote.headers, encoding="utf-8")
        headers.update(trace_headers)
        if endpoint.reply.accept:
            headers["Accept"] = endpoint.reply.accept
        payload = endpoint.body.payload(endpoint.given("body", inputs), opened) if endpoint.body else Payload({})
        if endpoint.body and not endpoint.body.is_plain_json:
            headers.pop("Content-Type", None)
        for name, text in payload.headers.items():
            headers.setdefault(name, text)
        for name, text in endpoint.headers(inputs).items():
            headers[name] = text
        if cookies := endpoint.cookies(inputs):
            headers["Cookie"] = "; ".join([*headers.get_list("Cookie"), *cookies])
        if endpoint.method not in _SAFE_METHODS:
            headers.setdefault("Idempotency-Key", quote(idempotency_key))
        url = endpoint.url(inputs)
        return self._http.build_request(
            endpoint.method, url, content=payload.content, files=payload.parts, headers=headers
        )

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        """Send a request and follow its redirects.

        Another origin gets no header and no body. A redirect that would drop a write is not followed.
        """
        response = await self._http.send(request, stream=True)
        for _ in range(_MAX_REDIRECTS):
            sent = response.request
            redirect = response.next_request
            if not redirect:
                break
            if redirect.method != sent.method and response.status_code != 303:  # After a 303 the write is done.
                break
            if (redirect.url.scheme, redirect.url.netloc) != (sent.url.scheme, sent.url.netloc):
                if redirect.method not in _SAFE_METHODS:
                    break
                redirect = self._http.build_request(redirect.method, redirect.url)
            elif "Cookie" in sent.headers:  # The library drops it even within the origin.
                redirect.headers["Cookie"] = sent.headers["Cookie"]
            await response.aclose()
            response = await self._http.send(redirect, stream=True)
        return response


async def _start_of(response: httpx2.Response) -> bytearray:
    """Return as much of a reply's body as an error may show."""
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) >= _MAX_ERROR_BYTES:
            break
    return content[:_MAX_ERROR_BYTES]


def _status_error(endpoint: Endpoint, response: httpx2.Response, content: bytearray) -> skillpin.SkillError:
    """Return the error for a status that is no success, under the code that the skill's `errors` give it."""
    status = response.status_code
    wait = parse_retry_after(response.headers.get("Retry-After", ""))
    body = excerpt(content.decode(errors="replace"))
    status_line = f"{status} {response.reason_phrase}".strip()
    message = f"{endpoint.exchange.remote} answered {endpoint.method} {endpoint.path} with {status_line}"
    if response.next_request:
        message += f", to {response.next_request.url.copy_with(userinfo=b'', query=None)}, which is not followed"
    if wait > MAX_RETRY_AFTER:
        message += f", and asks for a wait of {wait:,.0f} s, which is too long for a retry"
    if body:
        message += f": {body}"
    if status in PROXY_STATUSES:
        message += proxy_note(str(response.url))
    code = endpoint.errors.get(str(status)) or endpoint.errors.get(f"{status // 100}xx") or f"http-{status}"
    retry = (status >= 500 or status in (408, 429)) and wait <= MAX_RETRY_AFTER
    return skillpin.SkillError(message, code, {"status": status, "body": body}, retry=retry, wait=wait if retry else 0)
