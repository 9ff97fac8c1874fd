"""`callwarden lint`: reviews the tools of targets and definition files, and prints one line for each finding."""

from pathlib import Path
from typing import Annotated

import typer

from callwarden.cli._model_options import ApiOption
from callwarden.cli._output import counted, print_json, print_one_line, print_text, reserve_stdout

app = typer.Typer()


@app.command()
def lint(
    sources: Annotated[list[str], typer.Argument(metavar="TARGET|FILE...", help="Targets, definition files or locks.")],
    api: ApiOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on warnings too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of findings as JSON.")] = False,
) -> None:
    """Review tools' names, descriptions, schemas and write policies."""
    from callwarden.cli._contracts import errors_naming, load_each
    from callwarden.contracts import _lint
    from callwarden.contracts._ignored_rules import read_ignored_rules

    json_output = reserve_stdout() if as_json else None
    ignored = read_ignored_rules(Path.cwd(), _lint.RULES)
    tool_count = 0
    findings = []
    for source, contracts in zip(sources, load_each(sources), strict=True):
        tool_count += len(contracts)
        with errors_naming(source):
            found = _lint.lint(contracts, api=api.value if api else contracts[0].api)
        findings += [(source, finding) for finding in found if not ignored.covers(finding.rule, finding.tool)]
    errors = sum(finding.severity == "error" for _, finding in findings)
    warnings = len(findings) - errors

    if json_output:
        print_json([vars(finding) for _, finding in findings], file=json_output)
    else:
        for source, finding in findings:
            place = ": ".join(part for part in (source, finding.tool, finding.field) if part)
            print_one_line(f"{place}: {finding.severity} [{finding.rule}] {finding.message}")
        print_text(f"{counted(tool_count, 'tool')}: {counted(errors, 'error')}, {counted(warnings, 'warning')}.")
    if errors or (strict and warnings):
        raise typer.Exit(1)
