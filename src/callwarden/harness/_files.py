"""Reads a text file of bounded size, and the JSON values in it.

People write these files, so whatever is wrong with one becomes an `UnusableInput` that says what to mend. The limits on
size and depth keep a wrong or hostile file from using up the memory or the stack.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from callwarden.harness._errors import UnusableInput
from callwarden.schema._errors import Invalid
from callwarden.schema._json import DECODER, is_deeper

# A byte order mark counts as blank, because files that were joined end to end each bring their own.
_NOT_BLANK = re.compile(r"[^\s\ufeff]")


def read_text(path: str | Path, *, max_characters: int) -> str:
    """The text of a UTF-8 file. Raises `UnusableInput`."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(max_characters + 1)
    except OSError as error:
        raise UnusableInput(error.strerror) from None
    except UnicodeDecodeError:
        raise UnusableInput("not UTF-8 text; save it as UTF-8") from None
    if len(text) > max_characters:
        raise UnusableInput(f"too large; the limit is {max_characters:,} characters")
    if text.lstrip().startswith("```"):
        raise UnusableInput("it begins with a Markdown code fence; remove the lines of ```")
    return text


def json_values(text: str, *, max_depth: int) -> Iterator[tuple[int, Any]]:
    """For each JSON value, the number of the line on which it starts, and the value. Raises `UnusableInput`.

    The text may hold one value, or one after another as in JSON Lines.
    """
    line = 1
    previous_start = 0
    found = _NOT_BLANK.search(text)
    while found:
        line += text.count("\n", previous_start, found.start())
        previous_start = found.start()
        try:
            value, end = DECODER.raw_decode(text, found.start())
        except Invalid as error:  # It has a repeated key, NaN or Infinity.
            problem = ": ".join(map(str, (*error.path, error.problem)))
            raise UnusableInput(f"line {line}: {problem}") from None
        except ValueError as error:
            raise UnusableInput(f"cut short or not JSON: {error}") from None
        except RecursionError:
            raise too_deep(max_depth) from None
        if is_deeper(value, max_depth):
            raise too_deep(max_depth)
        yield line, value
        found = _NOT_BLANK.search(text, end)


def too_deep(max_depth: int) -> UnusableInput:
    return UnusableInput(f"nested too deep; the limit is {max_depth} levels")
