"""Reads YAML, JSON and JSON Lines into JSON values, within limits and with no guess at what a word means."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from callwarden.harness._input import Unusable, shown
from callwarden.schema._errors import Invalid
from callwarden.schema._json import MAX_DEPTH, _number, _object, is_deeper

MAX_CHARACTERS = 5_000_000  # for the file, and for what its aliases expand to

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)")
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_CUT_BY_COMMENT = re.compile(r" #[0-9]")
_CUT_BY_COMMA = re.compile(r"(?<=[0-9]),[0-9]{2}(?![0-9]|[.,][0-9])")
_IN_A_ROW = re.compile(r"(?<=[0-9],)")  # as in [10,20,30], which is no amount


def read_documents(path: Path) -> list[Any]:
    """The values of a file that holds at least one. Raises `Unusable`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise Unusable(error.strerror) from None
    except UnicodeDecodeError:
        raise Unusable("not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_CHARACTERS:
        raise Unusable(f"too large; the limit is {MAX_CHARACTERS:,} characters")
    try:
        is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
        documents = list(_json(text)) if is_json else _Yaml(text).documents()
    except RecursionError:
        raise Unusable(f"nested too deep; the limit is {MAX_DEPTH} levels") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise Unusable(f"{line}not YAML ({error.problem}); indent with spaces, and quote text that has ': '") from None
    except yaml.YAMLError as error:
        raise Unusable(f"not YAML text in UTF-8 ({str(error).splitlines()[0]})") from None
    if not (documents := [document for document in documents if document is not None]):
        raise Unusable("empty")
    return documents


def _json(text: str) -> Iterator[Any]:
    """One value, or one after another as in JSON Lines."""
    decoder, end = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number, parse_constant=_number), 0
    while start := _NOT_BLANK.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except Invalid as error:
            raise Unusable(f"line {text.count(chr(10), 0, start.start()) + 1}: {error}") from None
        except ValueError as error:
            raise Unusable(f"cut short or not JSON: {error}") from None
        if is_deeper(value, MAX_DEPTH):
            raise RecursionError
        yield value


class _Yaml:
    """Builds values from the parser's events. PyYAML's own loader reads `no` as false and `010` as 8."""

    def __init__(self, text: str) -> None:
        self._lines = _LINE_BREAK.split(text)
        self._events: Any = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each with its size and its height
        self._size = self._deepest = 0

    def documents(self) -> list[Any]:
        return [self._value(next(self._events), 0) for e in self._events if isinstance(e, yaml.DocumentStartEvent)]

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _at(event, f"*{event.anchor} names no finished anchor above it; quote text that starts with *")
            value, size, height = self._anchors[event.anchor]
            self._grow(event, size, depth + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _at(event, f"the tag {shown(event.tag)} is not supported; quote text that starts with !")
        size, deepest, self._deepest = self._size, self._deepest, depth
        self._grow(event, 1 + len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(member, depth + 1) for member in self._members()]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _members(self) -> Any:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size, self._deepest = self._size + size, max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _at(event, f"nested too deep; the limit is {MAX_DEPTH} levels")
        if self._size > MAX_CHARACTERS:
            raise _at(event, f"its aliases expand to more than {MAX_CHARACTERS:,} characters")

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key in self._members():
            if not isinstance(key, yaml.ScalarEvent):
                raise _at(key, "a key must be text; quote text that starts with { or [")
            if key.value in own:
                raise _at(key, f"the key {shown(key.value)} is repeated")
            self._grow(key, len(key.value), depth)
            own[key.value] = self._value(next(self._events), depth + 1)
        inherited = own.pop("<<", [])
        for base in inherited if isinstance(inherited, list) else [inherited]:
            if not isinstance(base, dict):
                raise _at(key, "<< takes a mapping, or a list of them")
            own = base | own
        return own

    def _scalar(self, event: Any) -> Any:
        word: str = event.value
        if event.style or event.tag:
            return word
        if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        start, end = event.start_mark, event.end_mark
        line = self._lines[end.line] if end.line < len(self._lines) else ""
        if (cents := _CUT_BY_COMMA.match(line, end.column)) and not _IN_A_ROW.match(line, start.column):
            both = shown(word + cents[0])
            raise _at(event, f"YAML would cut {both} at the comma; use a point or quotes, or a space for two values")
        if _INTEGER.fullmatch(word):
            return int(word)
        if _FRACTION.fullmatch(word):
            with contextlib.suppress(Invalid):
                return _number(word)
        if _CUT_BY_COMMENT.match(line, end.column):
            raise _at(event, f"YAML would drop all from # on, and keep {shown(word)}; put the text in quotes")
        return word


def _at(event: Any, problem: str) -> Unusable:
    return Unusable(f"line {event.start_mark.line + 1}: {problem}")
