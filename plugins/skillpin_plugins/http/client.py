"""Sends an endpoint's request, and turns the reply into outputs or an error."""

import json
from contextlib import aclosing
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import quote

import httpx2

import skillpin
from skillpin_plugins.http.endpoint import Endpoint
from skillpin_plugins.sdk.remote.exchange import MAX_REPLY_BYTES, excerpt
from skillpin_plugins.sdk.remote.settings import Json
from skillpin_plugins.sdk.remote.statuses import MAX_RETRY_AFTER, parse_retry_after

_SAFE_METHODS = ("GET", "HEAD")
_MAX_REDIRECTS = 10


class Client:
    """The HTTP client of all services. Use it on one event loop."""

    def __init__(self) -> None:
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
        url, body = endpoint.request(inputs)
        headers = httpx2.Headers(remote.headers, encoding="utf-8")
        headers.update(trace_headers)
        if endpoint.method not in _SAFE_METHODS:
            headers.setdefault("Idempotency-Key", quote(idempotency_key))
        try:
            request = self._http.build_request(endpoint.method, url, json=body, headers=headers)
            async with aclosing(await self._send(request)) as response:
                content = await _read(endpoint, response)
        except (httpx2.InvalidURL, httpx2.LocalProtocolError, httpx2.UnsupportedProtocol) as error:
            message = f"cannot make a request to {remote}: {error}"
            raise skillpin.SkillError(message, "connection", retry=False) from None
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            raise skillpin.SkillError(f"cannot connect to {remote} ({remote.origin}): {error}", "connection") from None
        except httpx2.RequestError as error:
            message = f"lost {remote} ({remote.origin}) during a call: {str(error) or type(error).__name__}"
            raise skillpin.SkillError(message, "crashed") from None
        if not response.is_success:
            raise _status_error(endpoint, response, content)
        return _outputs(endpoint, response, content)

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
            await response.aclose()
            response = await self._http.send(redirect, stream=True)
        return response


async def _read(endpoint: Endpoint, response: httpx2.Response) -> bytearray:
    """Return a reply's body, or raise `SkillError` as soon as it is known to be too long."""
    length = response.headers.get("Content-Length", "")
    announced = int(length) if length.isdecimal() else 0
    content = bytearray()
    chunks = response.aiter_bytes()
    while max(len(content), announced) <= MAX_REPLY_BYTES:
        chunk = await anext(chunks, None)
        if chunk is None:
            return content
        content += chunk
    message = f"the reply of {endpoint.exchange.remote} is over {MAX_REPLY_BYTES // 2**20} MB"
    raise skillpin.SkillError(message, "limit", retry=False)


def _outputs(endpoint: Endpoint, response: httpx2.Response, content: bytearray) -> Json:
    exchange = endpoint.exchange
    if not content.strip() or not exchange.skill.outputs.names:
        return exchange.outputs()
    media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    is_json = media_type.endswith(("/json", "+json"))
    try:
        text = content.decode(response.encoding or "utf-8").removeprefix("\ufeff")
        data = json.loads(text) if is_json else None
    except (ValueError, RecursionError) as error:
        expected = "JSON" if is_json else "text"
        message = f"the reply of {exchange.remote} to {exchange.skill.pin} is not {expected}: {error}"
        raise skillpin.SkillError(message, "bad-output") from None
    return exchange.outputs(data=data) if is_json else exchange.outputs(text=text)


def _status_error(endpoint: Endpoint, response: httpx2.Response, content: bytearray) -> skillpin.SkillError:
    """Return the error for a status that is no success, under the code that the skill's `errors` give it."""
    status = response.status_code
    wait = parse_retry_after(response.headers.get("Retry-After", ""))
    body = excerpt(content[:100_000].decode(errors="replace"))
    status_line = f"{status} {response.reason_phrase}".strip()
    message = f"{endpoint.exchange.remote} answered {endpoint.method} {endpoint.path} with {status_line}"
    if response.next_request:
        message += f", to {response.next_request.url.copy_with(userinfo=b'', query=None)}, which is not followed"
    if wait > MAX_RETRY_AFTER:
        message += f", and asks for a wait of {wait:,.0f} s, which is too long for a retry"
    if body:
        message += f": {body}"
    code = endpoint.errors.get(str(status)) or endpoint.errors.get(f"{status // 100}xx") or f"http-{status}"
    retry = (status >= 500 or status in (408, 429)) and wait <= MAX_RETRY_AFTER
    return skillpin.SkillError(message, code, {"status": status, "body": body}, retry=retry, wait=wait if retry else 0)
