"""Makes files into the parts of a request: pictures, PDFs and audio as media, and text files as text."""

from email.message import Message as Header
from typing import get_args

from pydantic_ai.messages import AudioMediaType, BinaryContent, DocumentMediaType, ImageMediaType, VideoMediaType
from pydantic_ai.profiles import ModelProfile

import skillpin
from skillpin_plugins.prompt.messages import dumps
from skillpin_plugins.sdk.files import describe_file

_MB = 1024 * 1024
_MAX_BYTES = 50 * _MB  # Of all the files in one request.
_MAX_TEXT_BYTES = _MB
_TEXT_ENDINGS = ("/json", "+json", "/xml", "+xml", "/yaml", "/x-yaml", "/toml", "/x-ndjson", "/jsonl", "/rfc822")
_ALIASES = {"image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg", "audio/x-wav": "audio/wav"}
# For each sort of media: the profile's flag, its list of types, and the types to assume if it has no list.
_MEDIA = (
    ("supports_image_input", "supported_image_media_types", get_args(ImageMediaType)),
    ("supports_document_input", "supported_document_media_types", get_args(DocumentMediaType)),
    ("supports_audio_file_input", "supported_audio_media_types", get_args(AudioMediaType)),
    ("supports_video_input", "supported_video_media_types", get_args(VideoMediaType)),
)


class _UnreadableError(Exception):
    """Says why a model cannot be given a file's content."""


class Attachments:
    """The files of one request to the model with this name.

    Attributes:
        sent: The files whose content the request has, by their hashes.
        unread: For each of the others, a sentence that says why.
    """

    def __init__(self, model: str) -> None:
        self.sent: dict[str, skillpin.File] = {}
        self.unread: list[str] = []
        self._model = model
        self._media_types: set[str] = set()

    def fit_to(self, profile: ModelProfile) -> None:
        """Accept the media types that the model takes, as far as pydantic-ai knows."""
        facts: dict[str, object] = dict(profile)
        for flag, listing, usual in _MEDIA:
            if facts.get(flag, True):
                listed = facts.get(listing)
                self._media_types.update(listed if isinstance(listed, frozenset) else usual)

    def parts(self, files: list[skillpin.File], *, are_needed: bool) -> list[str | BinaryContent]:
        """Return the parts for these files, each after a line that names it. This blocks.

        Raises:
            SkillError: The files `are_needed`, and the model cannot take one.
        """
        parts: list[str | BinaryContent] = []
        for file in files:
            label = f"The file {dumps(file)}"
            if file.sha256 in self.sent:
                parts.append(f"{label} is shown above.")
                continue
            try:
                parts += [f"{label}:", self._content(file)]
                self.sent[file.sha256] = file
            except _UnreadableError as reason:
                message = f'model "{self._model}" cannot take the file {describe_file(file)}: {reason}'
                if are_needed:
                    raise skillpin.SkillError(message, "unsupported-file", retry=False) from None
                self.unread.append(message)
                parts.append(f"{label} cannot be shown to you. Do not guess what it holds.")
        return parts

    def _content(self, file: skillpin.File) -> str | BinaryContent:
        header = Header()
        header["Content-Type"] = file.media_type
        media_type = _ALIASES.get(header.get_content_type(), header.get_content_type())
        is_text = media_type.startswith("text/") or media_type.endswith(_TEXT_ENDINGS)
        if not is_text and media_type not in self._media_types:
            raise _UnreadableError("it does not read that media type. Convert the file, or use another model")
        if file.size + sum(each.size for each in self.sent.values()) > _MAX_BYTES:
            raise _UnreadableError(f"the files of one conversation may have {_MAX_BYTES // _MB} MB. Send fewer")
        if is_text:
            return _text_of(file, header.get_content_charset("utf-8"))
        return BinaryContent(file.read_bytes(), media_type=media_type, identifier=file.sha256)


def _text_of(file: skillpin.File, charset: str) -> str:
    if file.size > _MAX_TEXT_BYTES:
        raise _UnreadableError(f"a text may have {_MAX_TEXT_BYTES // _MB} MB. Split it, as with std/chunk")
    try:
        return file.read_bytes().decode(charset).removeprefix("\ufeff") or "(It is empty.)"
    except (UnicodeError, LookupError):
        raise _UnreadableError(f"it is not {charset} text. Save it as UTF-8") from None
