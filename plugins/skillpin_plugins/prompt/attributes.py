"""Describes a request to a model by OpenTelemetry's conventions for generative AI. No message is part of that."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from skillpin_plugins.prompt.messages import Reply

Json = dict[str, Any]

# pydantic-ai's prefixes, where the conventions have another name for the provider.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-gla": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "grok": "x_ai",
    "mistral": "mistral_ai",
    "openai-chat": "openai",
    "openai-responses": "openai",
    "xai": "x_ai",
}


def of_request(settings: Mapping[str, Any], qualified_name: str) -> Json:
    """Return the attributes of any request to a model, given its name as `provider:name`."""
    provider, _, name = qualified_name.partition(":")
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": name or qualified_name,
        "gen_ai.request.max_tokens": settings.get("max_tokens"),
        "gen_ai.request.temperature": float(settings["temperature"]) if "temperature" in settings else None,
    }
    with suppress(KeyError, ValueError):  # There is no address, or its port is no number.
        url = urlsplit(settings["base_url"])
        attributes |= {
            "server.address": url.hostname,
            "server.port": url.port or (443 if url.scheme == "https" else 80),
        }
    return {key: value for key, value in attributes.items() if value is not None}


def of_reply(reply: Reply) -> Json:
    """Return what a reply adds to them. Its tokens and its model are in its step's record."""
    raw = reply["raw"] or {}
    attributes = {}
    if "provider_response_id" in raw:
        attributes["gen_ai.response.id"] = raw["provider_response_id"]
    if "finish_reason" in raw:
        attributes["gen_ai.response.finish_reasons"] = [raw["finish_reason"]]
    return attributes
