"""A data set, whichever format it was read from."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import skillpin

Json = dict[str, Any]

MAX_CASES = 100_000
_MAX_FAULTS = 50


@dataclass(frozen=True)
class Case:
    """One example of a data set, which starts on this `line`. Its other fields are those of `skillpin.Example`."""

    line: int
    name: str | None
    inputs: Json
    outputs: Json
    error: str | None
    mock: Json
    answers: Any
    has_expectation: bool
    folder: Path  # That of the data set, from which the paths of its files count.

    @property
    def title(self) -> str:
        """What it is called in a report."""
        return self.name or f"line {self.line}"


@dataclass
class DataSet:
    """The cases of the file `name`, and the faults that have been found in it."""

    name: str
    cases: list[Case] = field(default_factory=list)
    errors: list[skillpin.Fault] = field(default_factory=list)
    warnings: list[skillpin.Fault] = field(default_factory=list)

    def add(self, line: int, example: Json) -> None:
        """Add an example whose keys are known to be valid. Raises `CheckError` past the limit."""
        if len(self.cases) == MAX_CASES:
            message = f"the data set has over {MAX_CASES:,} cases"
            raise skillpin.CheckError(skillpin.Fault("limit", message, "Take a sample, or split it.", self.name, line))
        case = Case(
            line,
            name=example.get("name"),
            inputs=example.get("with") or {},
            outputs=example.get("outputs") or {},
            error=example.get("error"),
            mock={key: value for key, value in (example.get("mock") or {}).items() if not key.startswith("x-")},
            answers=example.get("answers"),
            has_expectation=example.get("outputs") is not None or bool(example.get("error")),
            folder=Path(self.name).absolute().parent,
        )
        self.cases.append(case)

    def refuse(self, line: int | None, code: str, message: str, hint: str) -> None:
        """Note an error. Raises `CheckError` once there are so many that more would not be read."""
        self.errors.append(skillpin.Fault(code, message, hint, self.name, line))
        if len(self.errors) >= _MAX_FAULTS:
            self.raise_errors()

    def raise_errors(self) -> None:
        """Raise `CheckError` if any error has been noted."""
        if self.errors:
            raise skillpin.CheckError([*self.errors, *self.warnings])


def choices(lead: str, name: str, known: list[str]) -> str:
    """Return a hint that lists the known names, and guesses which was meant."""
    guess = "".join(f' Did you mean "{close}"?' for close in get_close_matches(name, known, n=1))
    return f"{lead}: {', '.join(known) or 'none'}.{guess}"
