"""Puts the results of an evaluation in words, and in JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import skillpin
from skillpin_plugins.evals.cases import Json
from skillpin_plugins.evals.results import CaseResult, TargetResult, Usage, situation_of
from skillpin_plugins.sdk.scores import is_beyond_chance
from skillpin_plugins.sdk.terminal import escape_controls, pluralize, table

_MAX_CASES_SHOWN = 10
_MAX_PROBLEMS_SHOWN = 3


def to_json(results: Sequence[TargetResult]) -> Json:
    """Return what `--json` prints."""
    first = results[0]
    return {
        "targets": [_target_json(result) for result in results],
        "regressions": [_case_json(each, later) for later in results[1:] for each in _regressions(first, later)],
        "failures": [_case_json(each, result) for result in results for each in result.cases if each.failed],
    }


def describe(results: Sequence[TargetResult], file: str) -> str:
    """Return the report for a person: the failures of a sole target or else the regressions, and then the scores."""
    first, *later = results
    paragraphs = []
    if not later:
        paragraphs.append(_list_cases("failed", [each for each in first.cases if each.failed], file))
    for result in later:
        paragraphs.append(_list_cases(f"fails on {result.target.label}", _regressions(first, result), file))
    paragraphs.append(_scores_table(results))
    paragraphs.append("\n".join(_comparison(first, result) for result in later))
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def warnings_of(results: Sequence[TargetResult]) -> list[skillpin.Fault]:
    """Warn of each target whose score counts errors, which may say more of an outage than of the target."""
    faults = []
    for result in results:
        if result.errors:
            codes = ", ".join(f"{code} ({count})" for code, count in Counter(result.errors).most_common(5))
            message = f"{pluralize(len(result.errors), 'run')} of {result.target.label} ended in an error: {codes}"
            faults.append(skillpin.Fault("eval-errors", message, "They count as failed.", severity="warning"))
    return faults


def _regressions(first: TargetResult, later: TargetResult) -> list[CaseResult]:
    """Return the later results of the cases that pass every time on the first target, and not on the later one."""
    return [new for old, new in zip(first.cases, later.cases, strict=True) if new.failed and not old.failed]


def _target_json(result: TargetResult) -> Json:
    return {
        "target": result.target.label,
        "model": result.target.model,
        "passed": result.passed,
        "failed": result.failed,
        "errors": len(result.errors),
        "score": result.score,
        "interval": [round(bound, 4) for bound in result.interval],
        **asdict(result.usage),
        "seconds": result.seconds,
        "judge": asdict(result.judge_usage) if result.judge_usage else None,
    }


def _case_json(each: CaseResult, result: TargetResult) -> Json:
    return {
        "target": result.target.label,
        "name": each.case.title,
        "line": each.case.line,
        "passed": each.passed,
        "failed": each.failed,
        "problems": each.problems,
    }


def _list_cases(verb: str, cases: list[CaseResult], file: str) -> str:
    lines = []
    for each in cases[:_MAX_CASES_SHOWN]:
        how_often = f" in {each.failed} of {each.failed + each.passed} runs" if each.passed else ""
        lines.append(f"{file}:{each.case.line}: {each.case.name or 'the case'} {verb}{how_often}")
        lines += [f"  {problem}" for problem in each.problems[:_MAX_PROBLEMS_SHOWN]]
    if len(cases) > _MAX_CASES_SHOWN:
        lines.append(f"And {len(cases) - _MAX_CASES_SHOWN:,} more, which --json lists.")
    return escape_controls("\n".join(lines))


def _scores_table(results: Sequence[TargetResult]) -> str:
    rows = [["TARGET", "PASSED", "SCORE", "95% INTERVAL", "TOKENS", "COST", "SECONDS"]]
    for result in results:
        low, high = result.interval
        passed = f"{result.passed:,} of {result.passed + result.failed:,}"
        scores = [passed, f"{result.score:.1%}", f"{low:.0%} to {high:.0%}"]
        rows.append([result.target.label, *scores, *_usage_cells(result.usage), f"{result.seconds:.1f}"])
        if result.judge_usage and any(result.judge_usage.tokens.values()):
            rows.append(["  its judge", "", "", "", *_usage_cells(result.judge_usage), ""])
    return table(rows)


def _usage_cells(usage: Usage) -> list[str]:
    tokens = usage.tokens["input"] + usage.tokens["output"]
    return [f"{tokens:,}" if tokens else "-", "-" if usage.cost is None else f"{usage.cost:.4f}"]


def _comparison(first: TargetResult, later: TargetResult) -> str:
    """Say in how many cases the later target does better and worse. Copies of a case count once."""
    gains: Counter[str] = Counter()
    for old, new in zip(first.cases, later.cases, strict=True):
        gains[situation_of(old.case)] += new.passed - old.passed
    better = sum(gain > 0 for gain in gains.values())
    worse = sum(gain < 0 for gain in gains.values())
    if not better and not worse:
        return f"{later.target.label} passes the same cases as the first target."
    counts = f"{later.target.label} is better in {pluralize(better, 'case')} and worse in {worse:,}"
    if is_beyond_chance(better, worse):
        return f"{counts}, which is unlikely to be chance."
    return f"{counts}: too few to say which is better in general."
