"""`callwarden lock`: writes a snapshot of a target's contracts to a file, or to standard output."""

from pathlib import Path
from typing import Annotated

import typer

from callwarden.cli._errors import InputError
from callwarden.cli._output import counted, print_note, reserve_stdout
from callwarden.cli._target_options import TargetArgument
from callwarden.contracts._contract import Contract

app = typer.Typer()


@app.command()
def lock(
    target: TargetArgument,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write; - for standard output.")
    ] = "callwarden.lock",
) -> None:
    """Write a snapshot of the tools' contracts, to commit and to compare with diff."""
    from callwarden.cli._contracts import load_contracts
    from callwarden.contracts._diff import loosened_limits
    from callwarden.contracts._lock import lock_bytes, save_lock

    stdout = reserve_stdout() if output == "-" else None
    contracts = load_contracts(target)
    if not all(contract.declared for contract in contracts):  # A definition file has no versions or policies to lock.
        raise InputError(f"{target} is a definition file, which diff takes as it is; lock takes a target")
    content = lock_bytes(contracts)
    if stdout:
        stdout.buffer.write(content)
        stdout.flush()
        return
    previous = _previous_contracts(output)
    try:
        save_lock(Path(output).resolve(), content)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror or error}") from None
    print_note(f"Locked {counted(len(contracts), 'tool')} in {output}.")
    for change in loosened_limits(previous, contracts):
        print_note(f"{change.tool}: {change.message}")


def _previous_contracts(output: str) -> list[Contract]:
    """What the lock that is about to be replaced holds. One that is missing or cannot be read holds nothing."""
    from callwarden.cli._contracts import load_contracts

    if not Path(output).is_file() or Path(output).suffix == ".py":
        return []
    try:
        return load_contracts(output)
    except InputError:
        return []
