"""`callwarden lock`: writes a snapshot of a target's contracts."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from callwarden.cli._common import InputError, printable, reserve_stdout

app = typer.Typer()


@app.command()
def lock(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="file.py:name or module:name.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write; - for standard output.")
    ] = "callwarden.lock",
) -> None:
    """Write a snapshot of the tools' contracts, to commit and to compare with diff."""
    from callwarden.cli._contracts import counted, load_contracts
    from callwarden.contracts._contract import LOCK_MARK, write_lock

    stdout = reserve_stdout() if output == "-" else None
    contracts = load_contracts(target)
    if not all(contract.declared for contract in contracts):
        raise InputError(f"{target} is a definition file, which diff takes as it is; lock takes a target")
    content = write_lock(contracts).encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape
    if stdout:
        stdout.buffer.write(content)
        stdout.flush()
        return
    try:
        _replace(Path(output).resolve(), content, LOCK_MARK.encode())
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror or error}") from None
    print(printable(f"Locked {counted(len(contracts), 'tool')} in {output}."), file=sys.stderr)


def _replace(path: Path, content: bytes, mark: bytes) -> None:
    """Replaces the file whole or not at all, and only if it is a lock, be it one with merge conflicts."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or b'"%s"' % mark in path.read_bytes())):
        raise OSError("it exists and is not a lock; remove it, or choose another --output")
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
