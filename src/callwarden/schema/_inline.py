"""Writes the definitions of a schema that pydantic made in the places where they are used.

Some servers do not follow `$ref`, and pass such a parameter on as a string. Strict schemas are already written in place
by `_writer`. This does the same for a tool with Python types that is not strict. Only recursion keeps its `$ref`.
"""

from typing import Any

from callwarden.schema._keywords import SUBSCHEMA_LISTS, SUBSCHEMA_MAPS, SUBSCHEMA_OF_MEMBERS, SUBSCHEMA_OF_SELF
from callwarden.schema._normal import Schema
from callwarden.schema._words import join_sentences
from callwarden.schema._writer import MAX_COPIES, TooManyCopies

_PREFIX = "#/$defs/"


def inline_definitions(schema: Schema) -> Schema:
    """A schema with the same meaning. It is the same object if it has no definitions, or would grow too large."""
    if "$defs" not in schema:
        return schema
    inliner = _Inliner(schema["$defs"])
    try:
        inlined: Schema = inliner.write({key: value for key, value in schema.items() if key != "$defs"})
    except (TooManyCopies, RecursionError):
        return schema
    return {**inlined, "$defs": inliner.recursive} if inliner.recursive else inlined


class _Inliner:
    def __init__(self, definitions: Schema) -> None:
        self._definitions = definitions
        self._being_written: list[str] = []
        self._written = 0
        self.recursive: Schema = {}
        """The definitions that were met again inside themselves, and so must stay."""

    def write(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        self._written += 1
        if self._written > MAX_COPIES:
            raise TooManyCopies
        written = {keyword: self._write_keyword(keyword, value) for keyword, value in schema.items()}
        name = written.get("$ref", "").removeprefix(_PREFIX)
        if name not in self._definitions:
            return written
        definition = self._write_definition(name)
        if name in self.recursive:
            return written
        del written["$ref"]
        description = join_sentences(written.get("description", ""), definition.get("description", ""))
        return definition | written | ({"description": description} if description else {})

    def _write_keyword(self, keyword: str, value: Any) -> Any:
        if keyword in SUBSCHEMA_OF_SELF or keyword in SUBSCHEMA_OF_MEMBERS:
            return self.write(value)
        if keyword in SUBSCHEMA_LISTS:
            return [self.write(branch) for branch in value]
        if keyword in SUBSCHEMA_MAPS:
            return {name: self.write(member) for name, member in value.items()}
        if keyword == "discriminator":  # Its `mapping` names definitions that are gone. Each branch still has its tag.
            return {key: member for key, member in value.items() if key != "mapping"}
        return value

    def _write_definition(self, name: str) -> Any:
        if name in self._being_written:
            self.recursive.setdefault(name, {})
        if name in self.recursive:
            return None
        self._being_written.append(name)
        definition = self.write(self._definitions[name])
        self._being_written.pop()
        if name in self.recursive:
            self.recursive[name] = definition
        return definition
