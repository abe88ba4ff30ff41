"""Where output goes: results to stdout, everything else to stderr, and with `--json` one document."""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any, NoReturn, TextIO

import typer

import skillpin

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document, whatever the outcome.")]

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_JSON_PART = 65536
_COLOURS = {"error": "red", "warning": "yellow"}


class Terminal:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.is_interactive = sys.stderr.isatty() and not as_json
        self.redirect: Callable[[str], None] | None = None  # Takes what would be said on stderr.
        self.plugin_faults: list[skillpin.Fault] = []
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
        self._out: TextIO = sys.stdout
        self._shown: set[skillpin.Fault] = set()

    @contextmanager
    def guarding_stdout(self) -> Iterator[None]:
        saved = _divert_stdout()
        try:
            yield
        finally:
            sys.stdout.flush()
            os.dup2(saved, 1)
            os.close(saved)

    def take_stdout(self) -> None:
        """From now on only results reach stdout. What packs and their children print goes to stderr."""
        if self._out is sys.stdout:
            self._out = open(_divert_stdout(), "w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115

    def take_stdio(self) -> tuple[int, int]:
        """Descriptors of stdin and stdout, for a protocol. Packs and their children can then reach neither."""
        reading, nothing = os.dup(0), os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        self.take_stdout()
        return reading, self._out.fileno()

    def project(self, **options: Any) -> skillpin.Project:
        self.take_stdout()
        return skillpin.Project.find(mask_all_logs=True, **options)

    def result(self, text: str) -> None:
        """Part of the result for people; nothing with `--json`."""
        if not self.as_json:
            self._write(safe(text) if self._out.isatty() else text)

    def say(self, text: str, colour: str | None = None) -> None:
        self._to_stderr(_styled(safe(text), colour))

    def _to_stderr(self, text: str) -> None:
        if self.redirect:
            self.redirect(re.sub("\x1b.*?m", "", text))
        else:
            typer.echo(text, file=sys.stderr)

    def show_faults(self, faults: Iterable[skillpin.Fault], again: bool = False) -> None:
        """Each is shown once, unless `again`."""
        if again:
            self._shown.clear()
        for fault in faults:
            if fault not in self._shown and not self.as_json:
                self._shown.add(fault)
                label = f"{fault.severity}[{fault.code}]"
                self._to_stderr(safe(str(fault)).replace(label, _styled(label, _COLOURS[fault.severity]), 1))

    def refuse(self, faults: Iterable[skillpin.Fault], run: skillpin.Run | None = None) -> int:
        self.conclude(run.to_json() if run else {}, faults)
        return 2

    def finish(self, document: dict[str, Any], faults: Iterable[skillpin.Fault] = (), code: int = 0) -> NoReturn:
        self.conclude(document, faults)
        raise typer.Exit(code)

    def conclude(self, document: dict[str, Any], faults: Iterable[skillpin.Fault]) -> None:
        faults = list(faults)
        # A broken plugin may be why a kind or a command is unknown, but is not itself a reason to fail.
        faults += [replace(fault, severity="warning") for fault in self.plugin_faults if fault not in faults]
        self.show_faults(faults)
        if self.as_json:
            self._write_json({**document, "faults": [fault.to_json() for fault in faults]})

    def _write_json(self, document: dict[str, Any]) -> None:
        """Write it a part at a time. A value that many steps share is small in memory, and may be huge as text."""
        pieces: list[str] = []
        length = 0
        with suppress(BrokenPipeError):
            for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(document):
                pieces.append(piece)
                length += len(piece)
                if length > _JSON_PART:
                    self._out.write(_escape_controls("".join(pieces)))
                    pieces, length = [], 0
            self._write(_escape_controls("".join(pieces)))

    def _write(self, text: str) -> None:
        with suppress(BrokenPipeError):
            print(text, file=self._out, flush=True)


def _escape_controls(json_text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", json_text)


def _styled(text: str, colour: str | None) -> str:
    return typer.style(text, fg=colour) if colour and "NO_COLOR" not in os.environ else text


def _divert_stdout() -> int:
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    return saved


def terminal_of(context: typer.Context) -> Terminal:
    terminal: Terminal = context.obj
    return terminal


def safe(text: str) -> str:
    """Text that cannot command the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    cells = [[" ".join(safe(cell).split("\n")) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def has_errors(faults: Iterable[skillpin.Fault]) -> bool:
    return any(fault.severity == "error" for fault in faults)


def shown(path: os.PathLike[str] | str) -> str:
    """A path from the current folder, if it is below it."""
    return os.fspath(path).removeprefix(os.getcwd() + os.sep)
