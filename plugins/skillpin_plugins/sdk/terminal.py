"""Writes a command's output: the result to stdout, everything else to stderr, and with `--json` one document."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any, NoReturn, TextIO

import typer

import skillpin

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document, whatever the outcome.")]
"""The type of a parameter that gives a command the option `--json`."""

_STDIN, _STDOUT, _STDERR = 0, 1, 2
# Control characters but for tab and newline, and the marks that change the direction of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_JSON_CHUNK_SIZE = 65536
_SEVERITY_COLOURS = {"error": "red", "warning": "yellow"}


class Terminal:
    """The output of one command. A command gets it from `get_terminal`.

    Attributes:
        as_json: Whether `--json` was given.
        is_interactive: Whether a person is watching, so that progress and questions may be shown.
        redirect: If set, it receives the messages in place of stderr.
        plugin_faults: The faults of broken plugins. Every command ends by reporting them as warnings.
    """

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.is_interactive = sys.stderr.isatty() and not as_json
        self.redirect: Callable[[str], None] | None = None
        self.plugin_faults: list[skillpin.Fault] = []
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
        self._results: TextIO = sys.stdout
        self._shown_faults: set[skillpin.Fault] = set()

    def open_project(self, **options: Any) -> skillpin.Project:
        """Open the project that holds the current folder, with the options of `skillpin.Project`.

        From now on only `result` and `finish` write to stdout, and secrets are masked in all logging.
        """
        self.take_stdout()
        return skillpin.Project.find(mask_all_logs=True, **options)

    def result(self, text: str) -> None:
        """Print a part of the result on stdout. With `--json`, print nothing."""
        if self.as_json:
            return
        if self._results.isatty():
            text = escape_controls(text)
        self._write_line(text)

    def message(self, text: str, *, colour: str | None = None) -> None:
        """Print a message on stderr, also with `--json`. `colour` is a name such as "yellow"."""
        self._write_message(_coloured(escape_controls(text), colour))

    def show_faults(self, faults: Iterable[skillpin.Fault]) -> None:
        """Print on stderr those of the faults that have not been shown yet. With `--json`, print nothing."""
        for fault in faults:
            if self.as_json or fault in self._shown_faults:
                continue
            self._shown_faults.add(fault)
            label = f"{fault.severity}[{fault.code}]"
            coloured_label = _coloured(label, _SEVERITY_COLOURS[fault.severity])
            self._write_message(escape_controls(str(fault)).replace(label, coloured_label, 1))

    def forget_shown_faults(self) -> None:
        """Let `show_faults` print every fault again."""
        self._shown_faults.clear()

    def finish(
        self, document: Mapping[str, Any], faults: Iterable[skillpin.Fault] = (), *, exit_code: int = 0
    ) -> NoReturn:
        """End the command: show the faults or, with `--json`, print the document with the faults under `faults`."""
        self.write_outcome(document, faults)
        raise typer.Exit(exit_code)

    def write_outcome(self, document: Mapping[str, Any], faults: Iterable[skillpin.Fault] = ()) -> None:
        """Print what `finish` prints, without ending the command."""
        faults = list(faults)
        # A broken plugin may be why a kind or a command is unknown, but is not itself a reason to fail.
        faults += [replace(fault, severity="warning") for fault in self.plugin_faults if fault not in faults]
        self.show_faults(faults)
        if self.as_json:
            self._write_json({**document, "faults": [fault.to_json() for fault in faults]})

    @contextmanager
    def stdout_to_stderr(self) -> Iterator[None]:
        """Send whatever is printed inside the block to stderr."""
        original = _divert_stdout()
        try:
            yield
        finally:
            sys.stdout.flush()
            os.dup2(original, _STDOUT)
            os.close(original)

    def take_stdout(self) -> None:
        """Reserve stdout for results. From now on, what packs and their child processes print goes to stderr."""
        if self._results is sys.stdout:
            self._results = open(_divert_stdout(), "w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115

    def take_stdio(self) -> tuple[int, int]:
        """Reserve stdin and stdout for a protocol, and return their descriptors.

        Packs and their child processes can then reach neither.
        """
        original_stdin = os.dup(_STDIN)
        empty = os.open(os.devnull, os.O_RDONLY)
        os.dup2(empty, _STDIN)
        os.close(empty)
        self.take_stdout()
        return original_stdin, self._results.fileno()

    def _write_message(self, text: str) -> None:
        if self.redirect:
            without_colours = re.sub("\x1b.*?m", "", text)
            self.redirect(without_colours)
        else:
            typer.echo(text, file=sys.stderr)

    def _write_json(self, document: Mapping[str, Any]) -> None:
        """Write the document in chunks. A value that many steps share is small in memory, and may be huge as text."""
        pieces: list[str] = []
        length = 0
        with suppress(BrokenPipeError):
            for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(document):
                pieces.append(piece)
                length += len(piece)
                if length > _JSON_CHUNK_SIZE:
                    self._results.write(_escape_controls_in_json("".join(pieces)))
                    pieces.clear()
                    length = 0
            self._write_line(_escape_controls_in_json("".join(pieces)))

    def _write_line(self, text: str) -> None:
        with suppress(BrokenPipeError):
            print(text, file=self._results, flush=True)


def get_terminal(context: typer.Context) -> Terminal:
    """Return the terminal of the running command."""
    terminal: Terminal = context.obj
    return terminal


def table(rows: Sequence[Sequence[str]], *, indent: str = "") -> str:
    """Lay out rows of equal length in aligned columns, one line for each row."""
    cells = [[escape_controls(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [indent + "  ".join(map(str.ljust, row, widths)) for row in cells]
    return "\n".join(line.rstrip() for line in lines)


def escape_controls(text: str) -> str:
    """Spell out the control characters of a text, so that it cannot command the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def pluralize(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 run" or "1,200 runs"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def has_errors(faults: Iterable[skillpin.Fault]) -> bool:
    """Tell whether any of the faults is an error."""
    return any(fault.severity == "error" for fault in faults)


def exit_code_for(faults: Iterable[skillpin.Fault]) -> int:
    """Return 2 if any of the faults is an error, and otherwise 0."""
    return 2 if has_errors(faults) else 0


def display_path(path: os.PathLike[str] | str) -> str:
    """Return a path relative to the current folder if it lies in it, and otherwise as it is."""
    return os.fspath(path).removeprefix(os.getcwd() + os.sep)


def _escape_controls_in_json(json_text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", json_text)


def _coloured(text: str, colour: str | None) -> str:
    if not colour or "NO_COLOR" in os.environ:
        return text
    return typer.style(text, fg=colour)


def _divert_stdout() -> int:
    """Point stdout at stderr, and return a descriptor of the original stdout."""
    sys.stdout.flush()
    original = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    return original
