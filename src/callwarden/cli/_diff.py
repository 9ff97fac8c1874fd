"""`callwarden diff`: names each change between two sets of contracts."""

from typing import Annotated

import typer

from callwarden.cli._common import print_json, reserve_stdout, say

app = typer.Typer()


@app.command()
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A lock, a definition file or a target.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A lock, a definition file or a target.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of changes as JSON.")] = False,
) -> None:
    """Compare two sets of tools. Exits 1 on a break without a new version."""
    from callwarden.cli._contracts import counted, judging, load_each
    from callwarden.contracts import _diff

    stdout = reserve_stdout() if as_json else None
    before, after = load_each([old, new])
    with judging(f"{old} and {new}"):
        changes = _diff.diff(before, after)
    breaks = sum(change.breaking and not change.versioned for change in changes)
    if stdout:
        print_json([vars(change) for change in changes], file=stdout)
    else:
        for change in changes:
            verdict = ("versioned break" if change.versioned else "break") if change.breaking else "compatible"
            place = ": ".join(filter(None, (change.tool, change.field)))
            say(f"{place}: [{verdict}] {change.message}".replace("\n", "\\n"))
        total = f"{counted(len(changes), 'change')}, {counted(breaks, 'break')} without a new version."
        say(total if changes else "No change.")
    raise typer.Exit(1 if breaks else 0)
