"""`callwarden init`: writes a small working project, from the templates in `starter/`."""

import os
import runpy
import shlex
from pathlib import Path
from typing import Annotated

import typer

from callwarden import Tool
from callwarden.cli._errors import InputError
from callwarden.cli._output import print_text

app = typer.Typer()

_TEMPLATES = Path(__file__).with_name("starter")


@app.command()
def init(
    folder: Annotated[
        Path, typer.Argument(metavar="[FOLDER]", help="Where to write. It is made if it is missing.")
    ] = Path(),
) -> None:
    """Write a small working project: tools, a test and a lock file. Never overwrites a file."""
    files = {folder / name: content for name, content in _project().items()}
    existing = [str(path) for path in files if os.path.lexists(path)]
    if existing:
        raise InputError(f"nothing was written, as that would overwrite {', '.join(existing)}; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _create_all(files)
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror or error}") from None

    for path in files:
        print_text(f"Wrote {path}")
    print_text("\nTry it, with no key:")
    if folder.resolve() != Path.cwd():
        print_text(f"  cd {shlex.quote(str(folder))}")
    print_text("  pip install pytest")
    print_text("  pytest test_tools.py")
    print_text("  callwarden diff callwarden.lock tools.py:make_runtime")


def _project() -> dict[str, bytes]:
    """The files by name. The lock is made now, so that it fits the schemas that the installed pydantic gives."""
    from callwarden.contracts._lock import contract_of, lock_bytes

    names = runpy.run_path(str(_TEMPLATES / "tools.py.txt"))
    contracts = [contract_of(value) for value in names.values() if isinstance(value, Tool)]
    return {
        "tools.py": (_TEMPLATES / "tools.py.txt").read_bytes(),
        "test_tools.py": (_TEMPLATES / "test_tools.py.txt").read_bytes(),
        "callwarden.lock": lock_bytes(contracts),
    }


def _create_all(files: dict[Path, bytes]) -> None:
    """Create every file or none, since half a project would make the next `init` refuse."""
    created = []
    try:
        for path, content in files.items():
            with path.open("xb") as file:
                created.append(path)
                file.write(content)
    except OSError:
        for path in created:
            path.unlink()
        raise
