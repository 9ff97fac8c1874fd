"""The report of `callwarden eval` in its three forms: a table, JSON and JUnit XML.

A trial is one run of one case. With `--repeat` a case has several, and it passes only if they all do.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from callwarden._internals import sent_arguments
from callwarden.cli._output import counted, print_table, print_text, printable

if TYPE_CHECKING:
    from callwarden import Result
    from callwarden.evals._trials import Trial

_FORBIDDEN_IN_XML = re.compile("[\ufffe\uffff]")  # `printable` spells out every other character that XML forbids.


def print_report(trials: Sequence[Trial], *, real_writes: bool) -> None:
    trials_by_case = _group_by_case(trials)
    rows = []
    for name, repeats in trials_by_case.items():
        passed = sum(trial.status == "passed" for trial in repeats)
        rows.append((name, _case_status(repeats), f"{passed}/{len(repeats)}", _summarize_causes(repeats)))
    print_table(("case", "result", "runs", "cause"), rows)
    passed_cases = sum(_case_status(repeats) == "passed" for repeats in trials_by_case.values())
    writes = "real" if real_writes else "faked"
    print_text(f"\n{passed_cases} of {counted(len(trials_by_case), 'case')} passed. Writes were {writes}.")


def _summarize_causes(repeats: Sequence[Trial]) -> str:
    """One line for each cause, the commonest first. With several trials, each says how many of them had it."""
    trial_counts = Counter(cause for trial in repeats for cause in dict.fromkeys(trial.causes))
    if len(repeats) == 1:
        return "\n".join(trial_counts)
    return "\n".join(f"{count}x {cause}" for cause, count in trial_counts.most_common())


def json_report(trials: Sequence[Trial], *, model: str, real_writes: bool) -> dict[str, Any]:
    cases = [
        {"name": name, "status": _case_status(repeats), "runs": [_trial_json(trial) for trial in repeats]}
        for name, repeats in _group_by_case(trials).items()
    ]
    totals = {status: sum(case["status"] == status for case in cases) for status in ("passed", "failed", "error")}
    return {"model": model, "real_writes": real_writes, **totals, "cases": cases}


def _trial_json(trial: Trial) -> dict[str, Any]:
    run = trial.run
    return {
        "status": trial.status,
        "causes": trial.causes,
        "seconds": round(trial.seconds, 3),
        "text": run.text if run else None,
        "revision": run.revision if run else None,
        "calls": [_call_json(result) for result in run.results] if run else [],
        "usage": asdict(run.usage) if run else None,
    }


def _call_json(result: Result) -> dict[str, Any]:
    return {
        "tool": result.tool,
        "arguments": sent_arguments(result),
        "status": result.status,
        "code": result.code,
        "output": result.output,
    }


def junit_report(trials: Sequence[Trial], *, suite: str) -> bytes:
    """One test suite, with a test case for each trial."""
    statuses = Counter(trial.status for trial in trials)
    root = ElementTree.Element("testsuites")
    suite_element = _add_element(
        root,
        "testsuite",
        name=suite,
        time=f"{sum(trial.seconds for trial in trials):.3f}",
        tests=len(trials),
        failures=statuses["failed"],
        errors=statuses["error"],
    )
    has_repeats = any(trial.repeat > 1 for trial in trials)
    for trial in trials:
        name = f"{trial.case.name} [{trial.repeat}]" if has_repeats else trial.case.name
        testcase = _add_element(suite_element, "testcase", classname=suite, name=name, time=f"{trial.seconds:.3f}")
        if trial.causes:
            tag = "failure" if trial.status == "failed" else "error"
            problem = _add_element(testcase, tag, message=trial.causes[0])
            problem.text = _xml_safe("\n".join(trial.causes))
        if trial.run:
            calls = [f"{r.tool} {sent_arguments(r)}: {r.code or r.status}" for r in trial.run.results]
            output = _add_element(testcase, "system-out")
            output.text = _xml_safe("\n".join([*calls, trial.run.text]))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _add_element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _xml_safe(value) for name, value in attributes.items()})


def _xml_safe(text: object) -> str:
    return _FORBIDDEN_IN_XML.sub("\ufffd", printable(text))


def _group_by_case(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    trials_by_case: dict[str, list[Trial]] = {}
    for trial in trials:
        trials_by_case.setdefault(trial.case.name, []).append(trial)
    return trials_by_case


def _case_status(repeats: Sequence[Trial]) -> str:
    """A failure outweighs an error, since it does show something of the model."""
    statuses = {trial.status for trial in repeats}
    if "failed" in statuses:
        return "failed"
    return "error" if "error" in statuses else "passed"
