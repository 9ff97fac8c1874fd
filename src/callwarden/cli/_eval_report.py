"""An evaluation's trials as a table, as JSON and as JUnit XML."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from callwarden.cli._common import print_table, printable, say
from callwarden.cli._contracts import counted

if TYPE_CHECKING:
    from callwarden.evals._trials import Trial

_NOT_XML = re.compile("[\ufffe\uffff]")  # all else that XML forbids is unprintable too


def _by_case(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    cases: dict[str, list[Trial]] = {}
    for trial in trials:
        cases.setdefault(trial.case.name, []).append(trial)
    return cases


def _status(trials: Sequence[Trial]) -> str:
    return next(status for status in ("failed", "error", "passed") if any(trial.status == status for trial in trials))


def show_table(trials: Sequence[Trial], *, real_writes: bool) -> None:
    rows, cases = [], _by_case(trials)
    for name, repeats in cases.items():
        passed = sum(trial.status == "passed" for trial in repeats)
        causes = Counter(cause for trial in repeats for cause in dict.fromkeys(trial.causes))
        lines = [f"{times}x {cause}" if len(repeats) > 1 else cause for cause, times in causes.most_common()]
        rows.append((name, _status(repeats), f"{passed}/{len(repeats)}", "\n".join(lines)))
    print_table(("case", "result", "runs", "cause"), rows)
    good = sum(_status(repeats) == "passed" for repeats in cases.values())
    say(f"\n{good} of {counted(len(cases), 'case')} passed. Writes were {'real' if real_writes else 'faked'}.")


def as_json(trials: Sequence[Trial], *, model: str, real_writes: bool) -> dict[str, Any]:
    cases = [
        {"name": name, "status": _status(repeats), "runs": [_trial_json(trial) for trial in repeats]}
        for name, repeats in _by_case(trials).items()
    ]
    totals = {status: sum(case["status"] == status for case in cases) for status in ("passed", "failed", "error")}
    return {"model": model, "real_writes": real_writes, **totals, "cases": cases}


def _trial_json(trial: Trial) -> dict[str, Any]:
    run = trial.run
    return {
        "status": trial.status,
        "causes": trial.causes,
        "seconds": round(trial.seconds, 3),
        "text": run and run.text,
        "revision": run and run.revision,
        "calls": [
            {"tool": r.tool, "arguments": r._sent, "status": r.status, "code": r.code, "output": r.output}
            for r in (run.results if run else ())
        ],
        "usage": run and asdict(run.usage),
    }


def as_junit(trials: Sequence[Trial], *, suite: str) -> bytes:
    statuses, repeated = Counter(trial.status for trial in trials), any(trial.repeat > 1 for trial in trials)
    totals = {"tests": len(trials), "failures": statuses["failed"], "errors": statuses["error"]}
    root = ElementTree.Element("testsuites")
    parent = _add(root, "testsuite", name=suite, time=f"{sum(trial.seconds for trial in trials):.3f}", **totals)
    for trial in trials:
        name = f"{trial.case.name} [{trial.repeat}]" if repeated else trial.case.name
        element = _add(parent, "testcase", classname=suite, name=name, time=f"{trial.seconds:.3f}")
        if trial.causes:
            kind = "failure" if trial.status == "failed" else "error"
            _add(element, kind, message=trial.causes[0]).text = _xml("\n".join(trial.causes))
        if trial.run:
            calls = [f"{r.tool} {r._sent}: {r.code or r.status}" for r in trial.run.results]
            _add(element, "system-out").text = _xml("\n".join([*calls, trial.run.text]))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _xml(value) for name, value in attributes.items()})


def _xml(text: object) -> str:
    return _NOT_XML.sub("\ufffd", printable(text))
