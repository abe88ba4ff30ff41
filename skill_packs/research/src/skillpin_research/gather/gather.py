"""Joins what the searches found."""

from collections.abc import Iterator
from typing import TypedDict

from skillpin import SkillError

from ..shapes import Failure, Finding, Found


class Gathered(TypedDict):
    findings: list[Finding]
    batches: list[list[Finding]]
    gaps: list[str]


def gather(found: list[Found], failures: dict[str, list[Failure]], gaps: list[str], size: int) -> Gathered:
    claims = dict.fromkeys(
        (each["kind"], each["source"], claim["claim"], claim["quote"]) for each in found for claim in each["claims"]
    )
    findings: list[Finding] = [
        {"id": number, "kind": kind, "source": source, "claim": claim, "quote": quote}
        for number, (kind, source, claim, quote) in enumerate(claims, 1)
    ]
    gaps = [*_shortfalls(found, failures), *gaps]
    if not findings:
        causes = "".join(f"\n  {gap}" for gap in gaps[:10])
        message = f"no finding is borne out by the reports. Check them and the model, and start a new run.{causes}"
        raise SkillError(message, "NO_FINDINGS", {"gaps": gaps}, retry=False)
    return {"findings": findings, "batches": _batches(findings, size), "gaps": gaps}


def _shortfalls(found: list[Found], failures: dict[str, list[Failure]]) -> Iterator[str]:
    for kind, failed in failures.items():
        for failure in failed:
            # That message would bring the model's unchecked words into the brief.
            is_unfit = failure["error"]["code"] == "bad-output"
            cause = "the model's replies were cut off or malformed." if is_unfit else failure["error"]["message"]
            yield f"{failure['item']['place']}: not searched for {kind}: {cause}"
    for each in found:
        if dropped := each["dropped"]:
            yield f"{each['place']}: left out {dropped} of the model's {each['kind']}, which the text does not back."
        if not each["done"]:
            yield f"{each['place']}: may have more {each['kind']}, as the search ended early. Try a lower part_size."


def _batches(findings: list[Finding], size: int) -> list[list[Finding]]:
    batches: list[list[Finding]] = []
    room = 0
    for finding in findings:
        length = len(finding["source"]) + len(finding["quote"]) + 20  # As a line of the writer's prompt.
        if length > room:
            batches.append([])
            room = size
        batches[-1].append(finding)
        room -= length
    return batches
