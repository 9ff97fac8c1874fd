"""`callwarden check`: contract tests, generated for each tool of a target."""

from __future__ import annotations

import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from callwarden.cli._common import InputError, load_object, load_runtime, print_json, print_table, reserve_stdout, say

if TYPE_CHECKING:
    from callwarden.contracts.check._checks import Finding

app = typer.Typer()

# Short enough for ten columns in a terminal.
_HEADINGS = ("miss", "null", "enum", "auth", "time", "dupl", "part", "multi", "large", "text")


@app.command()
def check(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="file.py:name or module:name.")],
    samples: Annotated[Path | None, typer.Option(metavar="FILE", help="A caller and sample arguments.")] = None,
    deps: Annotated[str | None, typer.Option(metavar="TARGET", help="ctx.deps, or what makes it.")] = None,
    real: Annotated[bool, typer.Option("--real", help="Run the real handlers too. Writes are made.")] = False,
    effects: Annotated[
        str | None, typer.Option(metavar="TARGET", help="A function of the dependencies that counts their changes.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of results as JSON.")] = False,
) -> None:
    """Test each tool's contract in ten categories, away from the target's ledger."""
    from callwarden.contracts.check._checks import make_checks, untried
    from callwarden.harness._input import Unusable
    from callwarden.runtime._sync import run_sync

    if effects and not real:
        raise InputError("--effects counts what real handlers do; add --real")
    stdout = reserve_stdout() if as_json else None
    logging.getLogger("callwarden").setLevel(logging.ERROR)  # it would warn of each injected fault
    runtime = load_runtime(target)
    try:
        counter = load_object(effects) if effects else None
        checks = make_checks(runtime, samples, deps=deps and load_object(deps), real=real, counter=counter)
        findings = [run_sync(one._find()) for one in checks]
    except Unusable as error:
        raise InputError(str(error)) from None
    if stdout:
        print_json([vars(finding) for finding in findings], file=stdout)
    else:
        _show(findings, real=real)
    if any(finding.status == "failed" for finding in findings):
        raise typer.Exit(1)
    if problems := [f"no sample of {tool} worked: {problem}" for tool, problem in untried(checks).items()]:
        raise InputError(f"{'; '.join(problems)}. Look at the caller, the arguments and --deps.")
    if all(finding.status == "skipped" for finding in findings):
        raise InputError(f"no check could be tried: {findings[-1].reason}")


def _cell(finding: Finding) -> str:
    return {"passed": "ok" if finding.real else "ok*", "failed": "FAIL", "skipped": "skip"}[finding.status]


def _show(findings: list[Finding], *, real: bool) -> None:
    rows: dict[str, list[str]] = {}
    notes: dict[tuple[str, str, str | None], list[str]] = {}
    for finding in findings:
        rows.setdefault(finding.tool, []).append(_cell(finding))
        if finding.reason:
            notes.setdefault((_cell(finding), finding.category, finding.reason), []).append(finding.tool)
    print_table(("tool", *_HEADINGS), [(tool, *cells) for tool, cells in rows.items()])
    say()
    for (cell, category, reason), tools in sorted(notes.items(), key=lambda note: note[0][0] == "FAIL"):
        say(f"{cell}  {category} of {', '.join(tools)}: {reason}".replace("\n", "\\n"))
    cells = Counter(map(_cell, findings))
    say(f"\n{cells['ok'] + cells['ok*']} passed, {cells['FAIL']} failed, {cells['skip']} skipped.")
    if cells["ok*"]:
        advice = "" if real else " --real runs them."
        say(f"* {cells['ok*']} passed with a stand-in: that tests the declaration, not the handlers.{advice}")
