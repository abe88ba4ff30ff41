"""Names the proxy that the environment puts before a remote or a model, so that its failures are not blamed on those.

The HTTP libraries choose the proxy themselves, by `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`.
"""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2
from socksio import SOCKSError

import skillpin

__all__ = ["PROXY_STATUSES", "SOCKSError", "check_proxies", "proxy_note"]  # No HTTP library wraps a `SOCKSError`.

PROXY_STATUSES = (407, 502, 503, 504)  # What a proxy answers in place of the server.


def check_proxies(code: str = "connection") -> None:
    """Raise `SkillError` if a proxy's address is one for which the libraries would refuse to make a client."""
    proxies = getproxies()
    if "*" in _exemptions(proxies):
        return
    for scheme in ("http", "https", "all"):
        if proxies.get(scheme) and not _is_usable(proxies[scheme]):
            message = (
                f"cannot use the proxy {_shown(proxies[scheme])}, which {_source(scheme)} names. "
                "Write it as http://, https://, socks5:// or socks5h:// with a host and a port, or unset it"
            )
            raise skillpin.SkillError(message, code, retry=False)


def proxy_note(url: str) -> str:
    """Return what to add to the message of a request that failed: the proxy on its way, or nothing if there is none.

    Where the host is not known, `url` may be just `https://`.
    """
    proxies = getproxies()
    address = urlsplit(url)
    scheme = next((scheme for scheme in (address.scheme, "all") if proxies.get(scheme)), None)
    host = address.hostname or ""
    if not scheme or not _is_usable(proxies[scheme]):  # `check_proxies` has then said more.
        return ""
    if proxy_bypass(address.netloc.rpartition("@")[2]) or _is_exempt(host, proxies):
        return ""
    return (
        f". Requests go through the proxy {_shown(proxies[scheme])}, which {_source(scheme)} names. "
        f"Check that proxy, or add {host or 'the host'} to NO_PROXY"
    )


def _is_usable(proxy: str) -> bool:
    try:
        httpx2.Proxy(_with_scheme(proxy))
    except (ValueError, httpx2.InvalidURL):
        return False
    return True


def _exemptions(proxies: dict[str, str]) -> list[str]:
    return [entry.strip() for entry in proxies.get("no", "").split(",")]


def _is_exempt(host: str, proxies: dict[str, str]) -> bool:
    """Return whether `NO_PROXY` covers a host in a way that urllib does not know: by a wildcard or by its network."""
    for entry in _exemptions(proxies):
        if entry.startswith("*") and host.endswith(entry[1:]):
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return True
    return False


def _with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"


def _shown(proxy: str) -> str:
    """Return a proxy's address without its user and password."""
    scheme, _, rest = _with_scheme(proxy).partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].rstrip('/')}"


def _source(scheme: str) -> str:
    """Return where a proxy is set. The variable in lower case wins."""
    names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY")
    return next((name for name in names if os.environ.get(name)), "the system's configuration")
