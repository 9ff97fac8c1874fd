"""Prints for the commands.

Much of what is printed comes from a model, a user or a service. A control character in it could clear the screen or
rewrite a line that an operator is about to approve. So all text goes through `printable`, which spells those out.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

# Control characters but tab and newline, the marks that reorder text, and surrogates, which no terminal can encode.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    r"""The text with each control character as its Python escape, such as `\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def print_text(text: object = "") -> None:
    print(printable(text), flush=True)


def print_one_line(text: str) -> None:
    """Print with line breaks spelled out too, so that text from a file cannot pass for another line of a report."""
    print_text(text.replace("\n", "\\n"))


def print_note(text: object, *, end: str = "\n") -> None:
    """Print to standard error, for what a person should read and a pipe should not get."""
    print(printable(text), end=end, file=sys.stderr, flush=True)


def print_json(value: object, *, file: TextIO | None = None) -> None:
    """The JSON is all ASCII, so it is safe on any terminal."""
    print(json.dumps(value, indent=2, default=str), file=file, flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # Cells are given as `Text`, because rich would read square brackets in a plain string as its own markup.
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(printable(column)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # In a pipe nothing is folded, so that ids can be cut out whole.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def reserve_stdout() -> TextIO:
    """Give the real standard output, and from now on send all else that is printed to standard error.

    A command calls this before it loads the user's code, so that a stray `print` cannot break its JSON. It works on
    the file descriptor and is never undone, because that code may also print from a child process, from a thread
    that outlives its timeout, or at exit.
    """
    sys.stdout.flush()
    reserved = open(os.dup(1), "w", encoding="utf-8", closefd=False)  # noqa: SIM115
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 tool" and "2 tools"."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
