"""Turns stored values into HTML that is safe to show. No I/O.

The values come from models, users and services, and an operator decides on what the page shows of them. So each one
is escaped, is cut to a bounded length, and has its invisible characters spelled out: a mark that reverses text could
otherwise make one account number look like another. Every `limit` here is a number of characters.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from markupsafe import Markup, escape

_DEFAULT_LIMIT = 200  # Enough for a name or an id.
_ROW_COST = 40  # A row takes a line of the page however short its value is, so it counts for this many characters.
_NOT_PLAIN_ASCII = re.compile(r"[^\t\n -~]")
# Unicode's controls, format marks (which can reorder text), surrogates, and line and paragraph separators.
_INVISIBLE_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")
_JOINERS = "\u200c\u200d"  # These are format marks too, but Persian and emoji are written with them.
_INDENTED_JSON = json.JSONEncoder(ensure_ascii=False, indent=2)


class Excerpt(NamedTuple):
    html: Markup
    cut: bool
    """Whether some of the value is not shown. A page must then say so."""


class Fields(NamedTuple):
    rows: list[tuple[str, Markup]]
    cut: bool


def finalize(value: object) -> Markup:
    """Jinja passes every expression of every template through here, so that no template can forget to be safe."""
    return value if isinstance(value, Markup) else excerpt(str(value), _DEFAULT_LIMIT).html


def excerpt(value: object, limit: int) -> Excerpt:
    """The start of a value: text as it is, and anything else as indented JSON."""
    if isinstance(value, str):
        text = value.replace("\r\n", "\n")
    else:
        text = _join_until_over(_INDENTED_JSON.iterencode(value), limit)
    cut = len(text) > limit
    shown = visible(text[:limit])
    return Excerpt(escape(f"{shown}…" if cut else shown), cut)


def visible(text: str) -> str:
    """The text with its invisible characters spelled out."""
    return _NOT_PLAIN_ASCII.sub(_spell_out_if_invisible, text)


def fields(values: Mapping[str, object], limit: int) -> Fields:
    """One row for each member of a mapping, until the rows together reach the limit."""
    rows: list[tuple[str, Markup]] = []
    cut = False
    remaining = limit
    for name, value in values.items():
        if remaining <= 0:
            return Fields(rows, cut=True)
        shown = excerpt('""' if value == "" else value, remaining)
        rows.append((name, shown.html))
        if shown.cut or len(name) > _DEFAULT_LIMIT:  # `finalize` will cut such a name.
            cut = True
        remaining -= len(shown.html.unescape()) + _ROW_COST
    return Fields(rows, cut)


def inline(values: Mapping[str, object], limit: int) -> Markup:
    """The members of a mapping on one line, for a table."""
    separator = ", "
    pieces = (f"{name}: {json.dumps(value, ensure_ascii=False)}{separator}" for name, value in values.items())
    text = _join_until_over(pieces, limit + len(separator))
    return excerpt(text.removesuffix(separator), limit).html


def _join_until_over(pieces: Iterable[str], limit: int) -> str:
    """Join only as many pieces as it takes to pass the limit, so that a huge value costs little."""
    text = ""
    for piece in pieces:
        text += piece
        if len(text) > limit:
            break
    return text


def _spell_out_if_invisible(found: re.Match[str]) -> str:
    character = found[0]
    is_invisible = unicodedata.category(character) in _INVISIBLE_CATEGORIES and character not in _JOINERS
    return f"⟨U+{ord(character):04X}⟩" if is_invisible else character
