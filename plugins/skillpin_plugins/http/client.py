"""Sends an endpoint's request, and reads the reply or the reason that there is none."""

import json
import time
from contextlib import aclosing, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import quote

import httpx2

import skillpin
from skillpin_plugins.http.endpoint import Endpoint
from skillpin_plugins.sdk.remote.exchange import MOST_BYTES, excerpt
from skillpin_plugins.sdk.remote.settings import Json

_MOST_REDIRECTS = 10
_LONGEST_WAIT = 600


class Client:
    """For all services, on one event loop."""

    def __init__(self) -> None:
        self._http = httpx2.AsyncClient(
            headers={"Accept": "application/json, */*;q=0.5", "User-Agent": "skillpin"},
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),  # One run's cookie is not another's.
            timeout=None,  # The attempt has one.
            # Many servers drop an idle connection at 5 s, which must not be as we use it.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def call(self, endpoint: Endpoint, inputs: Json, key: str, trace: dict[str, str]) -> Json:
        remote, (url, body) = endpoint.exchange.remote, endpoint.request(inputs)
        headers = httpx2.Headers(remote.headers, encoding="utf-8")
        headers.update(trace)
        if endpoint.method not in ("GET", "HEAD"):
            headers.setdefault("Idempotency-Key", quote(key))
        try:
            request = self._http.build_request(endpoint.method, url, json=body, headers=headers)
            async with aclosing(await self._follow(request)) as response:
                content = await _read(endpoint, response)
        except (httpx2.InvalidURL, httpx2.LocalProtocolError, httpx2.UnsupportedProtocol) as error:
            raise skillpin.SkillError(
                f"cannot make a request to {remote}: {error}", "connection", retry=False
            ) from None
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            raise skillpin.SkillError(f"cannot connect to {remote} ({remote.origin}): {error}", "connection") from None
        except httpx2.RequestError as error:
            message = f"lost {remote} ({remote.origin}) during a call: {str(error) or type(error).__name__}"
            raise skillpin.SkillError(message, "crashed") from None
        if not response.is_success:
            raise _refusal(endpoint, response, content)
        return _outputs(endpoint, response, content)

    async def _follow(self, request: httpx2.Request) -> httpx2.Response:
        """Another origin gets no header and no body. A redirect that would drop a write is not followed."""
        response = await self._http.send(request, stream=True)
        for _ in range(_MOST_REDIRECTS):
            sent, following = response.request, response.next_request
            if not following or (following.method != sent.method and response.status_code != 303):
                break
            if (following.url.scheme, following.url.netloc) != (sent.url.scheme, sent.url.netloc):
                if following.method not in ("GET", "HEAD"):
                    break
                following = self._http.build_request(following.method, following.url)
            await response.aclose()
            response = await self._http.send(following, stream=True)
        return response


async def _read(endpoint: Endpoint, response: httpx2.Response) -> bytearray:
    content = bytearray()
    chunks = response.aiter_bytes()
    while not _is_too_long(response, content):
        if (chunk := await anext(chunks, None)) is None:
            return content
        content += chunk
    message = f"the reply of {endpoint.exchange.remote} is over {MOST_BYTES // 2**20} MB"
    raise skillpin.SkillError(message, "limit", retry=False)


def _is_too_long(response: httpx2.Response, so_far: bytearray) -> bool:
    announced = response.headers.get("Content-Length", "")
    return max(len(so_far), int(announced) if announced.isdecimal() else 0) > MOST_BYTES


def _outputs(endpoint: Endpoint, response: httpx2.Response, content: bytearray) -> Json:
    exchange = endpoint.exchange
    if not content.strip() or not exchange.skill.outputs.names:
        return exchange.outputs()
    is_json = response.headers.get("Content-Type", "").partition(";")[0].strip().lower().endswith(("/json", "+json"))
    try:
        text = content.decode(response.encoding or "utf-8").removeprefix("\ufeff")
        data = json.loads(text) if is_json else None
    except (ValueError, RecursionError) as error:
        message = (
            f"the reply of {exchange.remote} to {exchange.skill.pin} is not {'JSON' if is_json else 'text'}: {error}"
        )
        raise skillpin.SkillError(message, "bad-output") from None
    return exchange.outputs(data, None if is_json else text)


def _refusal(endpoint: Endpoint, response: httpx2.Response, content: bytearray) -> skillpin.SkillError:
    status, wait = response.status_code, _wait(response.headers.get("Retry-After", ""))
    body = excerpt(content[:100_000].decode(errors="replace"))
    answer = f"{status} {response.reason_phrase}".strip()
    message = f"{endpoint.exchange.remote} answered {endpoint.method} {endpoint.path} with {answer}"
    if response.next_request:
        message += f", to {response.next_request.url.copy_with(userinfo=b'', query=None)}, which is not followed"
    if wait > _LONGEST_WAIT:
        message += f", and asks for a wait of {wait:,.0f} s, which is too long for a retry"
    code = endpoint.errors.get(str(status)) or endpoint.errors.get(f"{status // 100}xx") or f"http-{status}"
    is_retried = (status >= 500 or status in (408, 429)) and wait <= _LONGEST_WAIT
    data = {"status": status, "body": body}
    return skillpin.SkillError(
        f"{message}: {body}" if body else message, code, data, is_retried, wait if is_retried else 0
    )


def _wait(retry_after: str) -> float:
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        when = parsedate_to_datetime(retry_after)
        return max(0, when.replace(tzinfo=when.tzinfo or UTC).timestamp() - time.time())
    return 0
