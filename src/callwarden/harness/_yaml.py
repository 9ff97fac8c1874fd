"""Reads YAML into JSON values, with no guess at what a word means.

PyYAML's own loader reads `no` as false, `010` as 8 and `2026-01-02` as a date. In a test case these are a country
code, a postal code and text. So only PyYAML's parser is used, and the values are built here from its events:

- An unquoted word is a boolean, a null or a number only when it is spelled as JSON spells one. Letter case aside, the
  only additions are `~` and nothing at all, for null. Every other word is text.
- Two traps of YAML are errors, because they would silently change a test: `order #1042` loses its number to a
  comment, and `[19,90]` is two numbers where a French writer meant one amount.
- An alias counts as large and as deep as the value that it repeats, so a small file cannot expand without bound.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from callwarden.harness._errors import UnusableInput, quoted
from callwarden.harness._files import too_deep
from callwarden.schema._errors import Invalid
from callwarden.schema._json import parse_float

_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)")
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")  # These are the characters by which the parser counts lines.
_TEXT_TAG = "tag:yaml.org,2002:str"

# These three are matched against the source line, at the place where an unquoted word ends or starts.
# Text copied from a web page may have one in a line's indentation, or after its dash or its key.
_NO_BREAK_SPACE_IN_SYNTAX = re.compile(r"^[ -]*(?:\w+:)?[\u00a0\u202f]", re.MULTILINE)
_NUMBER_IN_COMMENT = re.compile(r" #[0-9]")
_CENTS_AFTER_COMMA = re.compile(r"(?<=[0-9]),[0-9]{2}(?![0-9]|[.,][0-9])")
_AFTER_NUMBER_AND_COMMA = re.compile(r"(?<=[0-9],)")


def yaml_values(text: str, *, max_depth: int, max_characters: int) -> list[Any]:
    """The value of each document in the text. The limits apply with aliases expanded. Raises `UnusableInput`."""
    try:
        return _Builder(text, max_depth, max_characters).documents()
    except RecursionError:
        raise too_deep(max_depth) from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        advice = "indent with spaces, and quote text that has ': '"
        odd_space = _NO_BREAK_SPACE_IN_SYNTAX.search(text)
        if odd_space:
            odd_line = text.count("\n", 0, odd_space.start()) + 1
            advice = f"line {odd_line} has a no-break space, so type a plain one there"
        raise UnusableInput(f"{line}not YAML ({error.problem}); {advice}") from None
    except yaml.YAMLError as error:
        raise UnusableInput(f"not YAML text in UTF-8 ({str(error).splitlines()[0]})") from None


class _Anchor(NamedTuple):
    """A value marked with `&name`, and the characters and levels of nesting that each `*name` adds."""

    value: Any
    size: int
    height: int


class _Builder:
    """Builds values from the parser's events, and keeps count of their size and depth."""

    def __init__(self, text: str, max_depth: int, max_characters: int) -> None:
        self._lines = _LINE_BREAK.split(text)
        self._events: Any = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._max_depth = max_depth
        self._max_characters = max_characters
        self._anchors: dict[str, _Anchor] = {}
        self._size = 0
        self._deepest = 0  # The greatest depth reached so far inside the value that is being built.

    def documents(self) -> list[Any]:
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                documents.append(self._value(next(self._events), depth=0))
        return documents

    def _value(self, event: Any, depth: int) -> Any:
        """The value that starts at this event. It consumes the events of the value's members."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in (None, _TEXT_TAG):
            raise _error_at(event, f"the tag {quoted(event.tag)} is not supported; quote text that starts with !")

        size_before = self._size
        deepest_before = self._deepest
        self._deepest = depth
        self._count(event, size=1 + len(getattr(event, "value", "")), depth=depth)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(member, depth + 1) for member in self._events_of_collection()]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(value, size=self._size - size_before, height=self._deepest - depth)
        self._deepest = max(deepest_before, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        # An anchor is stored only once its value is complete, so a value cannot contain itself.
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            raise _error_at(event, f"*{event.anchor} names no finished anchor above it; quote text that starts with *")
        self._count(event, size=anchor.size, depth=depth + anchor.height)
        return anchor.value

    def _events_of_collection(self) -> Iterator[Any]:
        """The events up to the end of the current list or mapping."""
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _count(self, event: Any, *, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > self._max_depth:
            raise _error_at(event, str(too_deep(self._max_depth)))
        if self._size > self._max_characters:
            raise _error_at(event, f"its aliases expand to more than {self._max_characters:,} characters")

    def _mapping(self, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key in self._events_of_collection():
            if not isinstance(key, yaml.ScalarEvent):
                raise _error_at(key, "a key must be text; quote text that starts with { or [")
            if key.value in members:
                raise _error_at(key, f"the key {quoted(key.value)} is repeated")
            self._count(key, size=len(key.value), depth=depth)
            members[key.value] = self._value(next(self._events), depth + 1)

        # YAML's merge key, `<<`, brings in the members of other mappings. The mapping's own members win.
        merged = members.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise _error_at(key, "<< takes a mapping, or a list of them")
            members = base | members
        return members

    def _scalar(self, event: Any) -> Any:
        word: str = event.value
        if event.style or event.tag:  # It is quoted, written as a block, or tagged as text.
            return word
        if word.lower() in _CONSTANTS:
            return _CONSTANTS[word.lower()]

        start = event.start_mark
        end = event.end_mark
        line = self._lines[end.line] if end.line < len(self._lines) else ""
        cents = _CENTS_AFTER_COMMA.match(line, end.column)
        is_in_row = _AFTER_NUMBER_AND_COMMA.match(line, start.column)  # In [10,20,30], "20,30" is no amount.
        if cents and not is_in_row:
            advice = "use a point or quotes, or a space for two values"
            raise _error_at(event, f"YAML would cut {quoted(word + cents[0])} at the comma; {advice}")
        if _INTEGER.fullmatch(word):
            return int(word)
        if _FLOAT.fullmatch(word):
            with contextlib.suppress(Invalid):  # A word such as 1e999 is too large for a number, and stays text.
                return parse_float(word)
        if _NUMBER_IN_COMMENT.match(line, end.column):
            raise _error_at(event, f"YAML would drop all from # on, and keep {quoted(word)}; put the text in quotes")
        return word


def _error_at(event: Any, problem: str) -> UnusableInput:
    return UnusableInput(f"line {event.start_mark.line + 1}: {problem}")
