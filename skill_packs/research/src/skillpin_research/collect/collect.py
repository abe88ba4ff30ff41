"""Names the reports that were fetched, and those that were not."""

from typing import NotRequired, TypedDict

from skillpin import File, SkillError

from ..shapes import Failure, Listed

_SUFFIXES = {"application/pdf": ".pdf", "text/markdown": ".md", "text/plain": ".txt"}
_MAX_SHOWN = 10


class Reply(TypedDict):
    """A report as a source gives it: over HTTP as `file`, and over MCP as `files` or `text`."""

    file: NotRequired[File]
    files: NotRequired[list[File]]
    text: NotRequired[str]


class Collected(TypedDict):
    files: list[File]
    gaps: list[str]


def collect(reports: list[Listed], replies: list[Reply], failures: list[Failure]) -> Collected:
    """Give each reply its report's name. `replies` are those of the reports that did not fail, in their order."""
    gaps = [f"{each['item']['name']}: not fetched: {each['error']['message']}" for each in failures]
    failed = {each["item"]["id"] for each in failures}
    fetched = [report for report in reports if report["id"] not in failed]
    files: dict[str, File] = {}
    for report, reply in zip(fetched, replies, strict=True):
        for file in _files_in(reply):
            if _media_type(file) == "text/html":
                gaps.append(f"{report['name']}: not read: the source sent a web page. Check that you are signed in.")
                continue
            named = _rename(file, report["name"])
            if named.name in files:
                named = _rename(file, f"({len(files) + 1}) {named.name}")
            files[named.name] = named
    if not files:
        causes = "".join(f"\n  {gap}" for gap in gaps[:_MAX_SHOWN])
        message = f"no report could be fetched. Check the source, and start a new run.{causes}"
        raise SkillError(message, "NO_REPORTS", {"gaps": gaps}, retry=False)
    return Collected(files=list(files.values()), gaps=gaps)


def _files_in(reply: Reply) -> list[File]:
    if "file" in reply:
        return [reply["file"]]
    return reply.get("files") or [File.from_bytes(reply.get("text", "").encode(), name="report.txt")]


def _rename(file: File, name: str) -> File:
    """Return the file under a name whose suffix tells its format, if that is known."""
    content = file.read_bytes()
    suffix = ".pdf" if content.startswith(b"%PDF-") else _SUFFIXES.get(_media_type(file), "")
    suffixes = (".txt", ".md") if suffix in (".txt", ".md") else (suffix,)
    if not name.lower().endswith(suffixes):
        name += suffix
    return File.from_bytes(content, name=name.replace("/", "-").replace("\\", "-"))


def _media_type(file: File) -> str:
    return file.media_type.partition(";")[0].strip().lower()
