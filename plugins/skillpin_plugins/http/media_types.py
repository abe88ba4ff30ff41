"""Tells the sorts of body apart by their media types."""

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_TEXT_ENDINGS = ("json", "/jsonl", "/xml", "+xml", "yaml", "/javascript", "/graphql", "/sql", "/jwt", "/sdp")


def essence(content_type: str) -> str:
    """Return a media type without its parameters, in lower case."""
    return content_type.partition(";")[0].strip().lower()


def is_json(content_type: str) -> bool:
    """Return whether a body of this type is JSON."""
    return essence(content_type).endswith(("/json", "+json"))


def has_fields(content_type: str) -> bool:
    """Return whether a body of this type is a form, plain or multipart."""
    return essence(content_type) in (FORM, MULTIPART)


def is_text(content_type: str) -> bool:
    """Return whether a body of this type is text, which JSON is too."""
    media_type = essence(content_type)
    is_picture = media_type.startswith("image/")
    return media_type.startswith("text/") or (media_type.endswith(_TEXT_ENDINGS) and not is_picture)
