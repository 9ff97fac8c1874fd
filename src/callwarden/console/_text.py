"""Stored values as text that is safe to show: bounded, and with nothing invisible. Pure."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from markupsafe import Markup, escape

SHORT = 200  # characters of a name or an id
_BEYOND_ASCII = re.compile(r"[^\t\n -~]")
_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")  # controls, format marks (which can reorder text), surrogates, separators
_JOINERS = "\u200c\u200d"  # format marks too, but Persian and emoji are written with them
_PRETTY = json.JSONEncoder(ensure_ascii=False, indent=2)
_STEPS = ((86_400, "day"), (3_600, "hour"), (60, "minute"))


class Excerpt(NamedTuple):
    html: Markup
    cut: bool


class Fields(NamedTuple):
    rows: list[tuple[str, Markup]]
    cut: bool


def finalize(value: object) -> Markup:
    """Every expression of every template passes through here, so that none can forget to."""
    return value if isinstance(value, Markup) else excerpt(str(value), SHORT).html


def excerpt(value: object, room: int) -> Excerpt:
    """Text as it is, and any other value as JSON."""
    text = value.replace("\r\n", "\n") if isinstance(value, str) else _start(_PRETTY.iterencode(value), room)
    cut = len(text) > room
    return Excerpt(escape(_BEYOND_ASCII.sub(_spell_out, text[:room]) + ("…" if cut else "")), cut)


def fields(values: Mapping[str, object], room: int) -> Fields:
    """One row for each member, until they have used up the room between them."""
    rows: list[tuple[str, Markup]] = []
    cut = False
    for name, value in values.items():
        if room <= 0:
            return Fields(rows, True)
        shown = excerpt('""' if value == "" else value, room)
        rows.append((name, shown.html))
        cut = cut or shown.cut or len(name) > SHORT
        room -= len(shown.html.unescape()) + 40  # a row takes a line, however short its value
    return Fields(rows, cut)


def inline(values: Mapping[str, object], room: int) -> Markup:
    """The members on one line, for a table."""
    pieces = (f"{name}: {json.dumps(value, ensure_ascii=False)}, " for name, value in values.items())
    return excerpt(_start(pieces, room + 2).removesuffix(", "), room).html


def relative(moment: datetime, now: datetime) -> str:
    seconds = (moment - now).total_seconds()
    for size, unit in _STEPS:
        if count := int(abs(seconds) // size):
            span = f"{count} {unit}{'' if count == 1 else 's'}"
            return f"in {span}" if seconds > 0 else f"{span} ago"
    return "within a minute" if seconds > 0 else "just now"


def _start(pieces: Iterable[str], room: int) -> str:
    """Joins only as many as it takes to overflow the room, so that a huge value costs little."""
    text = ""
    for piece in pieces:
        if len(text := text + piece) > room:
            break
    return text


def _spell_out(found: re.Match[str]) -> str:
    letter = found[0]
    unseen = unicodedata.category(letter) in _UNSEEN and letter not in _JOINERS
    return f"⟨U+{ord(letter):04X}⟩" if unseen else letter
