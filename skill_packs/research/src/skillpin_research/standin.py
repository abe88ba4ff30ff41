"""A stand-in for a source of reports. It serves a folder that has a folder "TICKER Name" for each company."""

import argparse
import base64
import hashlib
from pathlib import Path
from typing import TypedDict

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import BlobResourceContents, EmbeddedResource, ToolAnnotations
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .shapes import Listed

_MEDIA_TYPES = {".pdf": "application/pdf", ".md": "text/markdown", ".txt": "text/plain"}


class Reports(TypedDict):
    reports: list[Listed]


class Shelf:
    """The reports in a folder."""

    def __init__(self, folder: Path) -> None:
        self._paths = {hashlib.sha256(bytes(path)).hexdigest()[:12]: path for path in sorted(folder.glob("*/*.*"))}

    def search(self, company: str) -> Reports:
        """List the reports on each company whose ticker or name contains the text."""
        reports = []
        for id, path in self._paths.items():
            if company.casefold() in path.parent.name.casefold():
                ticker, _, name = path.parent.name.partition(" ")
                reports.append(Listed(id=id, name=path.name, company=name, ticker=ticker))
        return Reports(reports=reports)

    def read(self, id: str) -> tuple[bytes, str]:
        """Return a report's bytes and media type. Raises `KeyError` or `OSError` if it is not there."""
        path = self._paths[id]
        return path.read_bytes(), _MEDIA_TYPES.get(path.suffix.lower(), "application/octet-stream")


def http_app(shelf: Shelf) -> Starlette:
    """Return the source as an HTTP service."""

    def list_reports(request: Request) -> Response:
        return JSONResponse(shelf.search(request.query_params.get("company", "")))

    def get_report(request: Request) -> Response:
        try:
            content, media_type = shelf.read(request.path_params["id"])
        except (KeyError, OSError):
            return JSONResponse({"error": "There is no such report."}, 404)
        return Response(content, media_type=media_type)

    return Starlette(routes=[Route("/reports", list_reports), Route("/reports/{id}", get_report)])


def mcp_server(shelf: Shelf) -> MCPServer:
    """Return the source as an MCP server."""
    server = MCPServer("reports")
    read_only = ToolAnnotations(read_only_hint=True)

    @server.tool(annotations=read_only)
    def list_reports(company: str) -> Reports:
        """List the reports on each company whose ticker or name contains the text."""
        return shelf.search(company)

    @server.tool(annotations=read_only, structured_output=False)
    def get_report(id: str) -> EmbeddedResource:
        """Give one report."""
        content, media_type = shelf.read(id)
        blob = BlobResourceContents(uri=f"report:{id}", mime_type=media_type, blob=base64.b64encode(content).decode())
        return EmbeddedResource(type="resource", resource=blob)

    return server


def main() -> None:
    """Serve until stopped."""
    parser = argparse.ArgumentParser("python -m skillpin_research.standin", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--http", type=int, metavar="PORT", help="serve HTTP on loopback, and not MCP on stdio")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"there is no folder {options.folder}")
    shelf = Shelf(options.folder)
    if options.http is None:
        mcp_server(shelf).run()
    else:
        uvicorn.run(http_app(shelf), host="127.0.0.1", port=options.http)


if __name__ == "__main__":
    main()
