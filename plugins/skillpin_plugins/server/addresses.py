"""Tells addresses from names, and loopback from the rest."""

import ipaddress
from urllib.parse import urlsplit


def is_protected(url: str) -> bool:
    """Return whether no other machine can read or change what is sent to a URL: it has TLS, or is on loopback."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def is_loopback(host: str) -> bool:
    """Return whether only this machine can reach that name or address."""
    address = parse_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return the address that a host is, or None if it is a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
