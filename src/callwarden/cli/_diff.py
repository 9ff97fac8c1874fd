"""`callwarden diff`: names each change between two sets of contracts, and says whether it breaks their callers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from callwarden.cli._output import counted, print_json, print_one_line, print_text, reserve_stdout

if TYPE_CHECKING:
    from callwarden.contracts._diff import Change

app = typer.Typer()


@app.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A lock, a definition file or a target.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A lock, a definition file or a target.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of changes as JSON.")] = False,
) -> None:
    """Compare two sets of tools. Exits 1 on a break without a new version."""
    from callwarden.cli._contracts import errors_naming, load_each
    from callwarden.contracts import _diff

    json_output = reserve_stdout() if as_json else None
    before, after = load_each([old, new])
    with errors_naming(f"{old} and {new}"):
        changes = _diff.diff(before, after)
    unversioned_breaks = sum(change.breaking and not change.versioned for change in changes)

    if json_output:
        print_json([vars(change) for change in changes], file=json_output)
    elif not changes:
        print_text("No change.")
    else:
        for change in changes:
            place = ": ".join(part for part in (change.tool, change.field) if part)
            print_one_line(f"{place}: [{_label(change)}] {change.message}")
        print_text(f"{counted(len(changes), 'change')}, {counted(unversioned_breaks, 'break')} without a new version.")
    if unversioned_breaks:
        raise typer.Exit(1)


def _label(change: Change) -> str:
    if not change.breaking:
        return "compatible"
    return "versioned break" if change.versioned else "break"
