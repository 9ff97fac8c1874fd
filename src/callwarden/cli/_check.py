"""`callwarden check`: runs the contract tests that are generated for each tool, and prints them as a table."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from callwarden.cli._errors import InputError
from callwarden.cli._output import print_json, print_one_line, print_table, print_text, reserve_stdout
from callwarden.cli._target_options import DepsOption, TargetArgument
from callwarden.cli._targets import load_object, load_runtime

if TYPE_CHECKING:
    from callwarden.contracts.check._checks import CheckResult

app = typer.Typer()

# The ten categories in their order, under names short enough for ten columns in a terminal.
_HEADINGS = ("miss", "null", "enum", "auth", "time", "dupl", "part", "multi", "large", "text")


@app.command()
def check(
    target: TargetArgument,
    samples: Annotated[Path | None, typer.Option(metavar="FILE", help="A caller and sample arguments.")] = None,
    deps: DepsOption = None,
    real: Annotated[bool, typer.Option("--real", help="Run the real handlers too. Writes are made.")] = False,
    effects: Annotated[
        str | None, typer.Option(metavar="TARGET", help="A function of the dependencies that counts their changes.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of results as JSON.")] = False,
) -> None:
    """Test each tool's contract in ten categories, away from the target's ledger."""
    from callwarden.contracts.check._checks import make_checks, tools_with_no_working_sample

    if effects and not real:
        raise InputError("--effects counts what real handlers do; add --real")
    json_output = reserve_stdout() if as_json else None
    logging.getLogger("callwarden").setLevel(
        logging.ERROR
    )  # The runtime would warn of each fault that a check injects.
    runtime = load_runtime(target)
    count_effects = load_object(effects) if effects else None
    deps_or_factory = load_object(deps) if deps else None
    checks = make_checks(runtime, samples, deps=deps_or_factory, real=real, count_effects=count_effects)
    results = [one.run() for one in checks]

    if json_output:
        print_json([vars(result) for result in results], file=json_output)
    else:
        _print_report(results, real=real)
    if any(result.status == "failed" for result in results):
        raise typer.Exit(1)
    # Nothing failed. But if little or nothing could be tried, exit status 0 would claim too much.
    untried = tools_with_no_working_sample(checks)
    if untried:
        problems = "; ".join(f"no sample of {tool} worked: {problem}" for tool, problem in untried.items())
        raise InputError(f"{problems}. Look at the caller, the arguments and --deps.")
    if all(result.status == "skipped" for result in results):
        raise InputError(f"no check could be tried: {results[-1].reason}")


def _mark(result: CheckResult) -> str:
    """What a cell of the table says."""
    if result.status == "passed":
        return "ok" if result.real else "ok*"
    return "FAIL" if result.status == "failed" else "skip"


def _print_report(results: list[CheckResult], *, real: bool) -> None:
    marks_by_tool = defaultdict(list)
    for result in results:
        marks_by_tool[result.tool].append(_mark(result))
    print_table(("tool", *_HEADINGS), [(tool, *marks) for tool, marks in marks_by_tool.items()])
    print_text()
    # The failures come last, where they are still on the screen.
    _print_reasons([result for result in results if result.status == "skipped"])
    _print_reasons([result for result in results if result.status == "failed"])

    totals = Counter(_mark(result) for result in results)
    print_text(f"\n{totals['ok'] + totals['ok*']} passed, {totals['FAIL']} failed, {totals['skip']} skipped.")
    if totals["ok*"]:
        advice = "" if real else " --real runs them."
        print_text(f"* {totals['ok*']} passed with a stand-in: that tests the declaration, not the handlers.{advice}")


def _print_reasons(results: list[CheckResult]) -> None:
    """One line for each reason, with all the tools that share it."""
    tools_by_reason = defaultdict(list)
    for result in results:
        tools_by_reason[_mark(result), result.category, result.reason].append(result.tool)
    for (mark, category, reason), tools in tools_by_reason.items():
        print_one_line(f"{mark}  {category} of {', '.join(tools)}: {reason}")
