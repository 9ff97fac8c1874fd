"""`callwarden ops copy`: moves a ledger from a SQLite file to PostgreSQL."""

from typing import Annotated

import typer

from callwarden.cli._errors import InputError
from callwarden.cli._ledger_options import nonblank_option
from callwarden.cli._output import print_json, print_text

_STAGES = {"copy": "Copying", "verify": "Verifying"}


def copy(
    ledger: Annotated[str, nonblank_option("FILE", "The SQLite ledger to copy.", envvar="CALLWARDEN_LEDGER")],
    to: Annotated[str, nonblank_option("URL", "The postgresql:// URL of a database with no ledger, or an empty one.")],
    json: Annotated[bool, typer.Option("--json", help="Print one JSON value.")] = False,
) -> None:
    """Copy a whole SQLite ledger to an empty PostgreSQL one, and verify it. Stop its workers first."""
    from rich.console import Console
    from rich.progress import Progress

    from callwarden.ledger.sql._address import parse
    from callwarden.ledger.sql._copy import copy_ledger
    from callwarden.ledger.sql._tables import operations, runs

    source = parse(ledger)
    target = parse(to)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bars = {stage: progress.add_task(label, total=None) for stage, label in _STAGES.items()}

        def show(stage: str, finished: int, total: int) -> None:
            progress.update(bars[stage], completed=finished, total=total)

        try:
            rows = copy_ledger(source, target, show)
        except ValueError as error:
            raise InputError(str(error)) from error
    counts = {"operations": rows[operations.name], "runs": rows[runs.name], "rows": sum(rows.values())}
    if json:
        print_json(counts)
        return
    summary = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    print_text(f"Copied {source.name} to {target.name} and verified it ({summary}).")
    print_text("Point every worker at the new ledger. One that still uses the file could make a write a second time.")
