"""`callwarden lint`: reviews the tools of targets and definition files."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from callwarden.cli._common import InputError, print_json, reserve_stdout, say

app = typer.Typer()


@app.command()
def lint(
    sources: Annotated[list[str], typer.Argument(metavar="TARGET|FILE...", help="Targets, definition files or locks.")],
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on warnings too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of findings as JSON.")] = False,
) -> None:
    """Review tools' names, descriptions, schemas and write policies."""
    from callwarden.cli._contracts import counted, judging, load_each
    from callwarden.contracts import _lint

    stdout = reserve_stdout() if as_json else None
    ignored = _ignored(_lint.RULES)
    findings, tools = [], 0
    for source, contracts in zip(sources, load_each(sources), strict=True):
        tools += len(contracts)
        with judging(source):
            found = _lint.lint(contracts)
        findings += [(source, one) for one in found if ignored.isdisjoint({(None, one.rule), (one.tool, one.rule)})]
    errors = sum(finding.severity == "error" for _, finding in findings)
    if stdout:
        print_json([vars(finding) for _, finding in findings], file=stdout)
    else:
        for source, finding in findings:
            place = ": ".join(filter(None, (source, finding.tool, finding.field)))
            say(f"{place}: {finding.severity} [{finding.rule}] {finding.message}".replace("\n", "\\n"))
        say(f"{counted(tools, 'tool')}: {counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}.")
    raise typer.Exit(1 if errors or (strict and findings) else 0)


def _ignored(rules: tuple[str, ...]) -> set[tuple[str | None, str]]:
    """The (tool, rule) pairs that the nearest pyproject.toml ignores; a tool of None stands for all."""
    here = Path.cwd()
    path = next((path for folder in (here, *here.parents) if (path := folder / "pyproject.toml").is_file()), None)
    if path is None:
        return set()
    try:
        settings: Any = tomllib.loads(path.read_text("utf-8-sig"))
        for key in ("tool", "callwarden", "lint"):
            settings = _table(key, settings.get(key, {}))
        for key in settings:
            _check_known("setting", key, ("ignore", "per-tool-ignores"))
        lists = {None: settings.get("ignore", []), **_table("per-tool-ignores", settings.get("per-tool-ignores", {}))}
        for tool, names in lists.items():
            if not isinstance(names, list):
                raise ValueError(
                    f'{tool or "ignore"} must be a list of rules, as in ["free-enum"]; quote a dotted tool name'
                )
            for name in names:
                _check_known("rule", name, rules)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    return {(tool, name) for tool, names in lists.items() for name in names}


def _table(key: str, value: object) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{key} must be a table")
    return value


def _check_known(kind: str, name: object, known: tuple[str, ...]) -> None:
    if name not in known:
        [nearest] = difflib.get_close_matches(str(name), known, n=1, cutoff=0)
        raise ValueError(f"{name!r} is no lint {kind}; the nearest is {nearest!r}")
