"""The form in which an approver changes arguments: made from the tool's schema, and read back into JSON values. No I/O.

A field that comes back as it was shown is no change, and is not read at all. So a masked secret, or a number that
would not survive being typed, stays exactly as the model sent it. The tool's own validation has the last word.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from callwarden._internals import RuntimeView, ToolView
from callwarden.console._decisions import parse_typed_result
from callwarden.console._problems import Mistake
from callwarden.console._text import visible
from callwarden.tools._limits import alternatives

if TYPE_CHECKING:
    from callwarden import Operation, Runtime

LONGEST_VALUE = 5000  # A value with more characters than this gets no field.
_PREFIX = "argument."
_NUMBER = re.compile(r"[-+]?[0-9]{1,40}(\.[0-9]{1,40})?")

Kind = Literal["choice", "integer", "number", "decimal", "text", "json"]


@dataclass(frozen=True, kw_only=True)
class Field:
    argument: str
    kind: Kind
    value: Any
    choices: list[Any]
    may_be_empty: bool
    """The argument may be null, which an empty field stands for."""
    description: str | None
    minimum: float | None
    maximum: float | None

    @property
    def name(self) -> str:
        """Its name in the form."""
        return _PREFIX + self.argument

    @property
    def text(self) -> str:
        return self.text_of(self.value)

    def text_of(self, value: Any) -> str:
        if value is None:
            return ""
        is_plain = isinstance(value, str) and self.kind in ("text", "decimal")
        return visible(value.replace("\r\n", "\n") if is_plain else json.dumps(value, ensure_ascii=False))

    def read(self, typed: str, language: str) -> Any:
        if not typed.strip() and self.may_be_empty:
            return None
        if self.kind == "text":
            return typed
        if self.kind in ("integer", "number", "decimal"):
            return self._read_number(typed, language)
        try:
            return parse_typed_result(typed)
        except ValueError:
            raise Mistake("not_json", argument=self.argument) from None

    def _read_number(self, typed: str, language: str) -> int | float | str:
        # "1,500" is one and a half to one person and a thousand times that to another, so only French has the comma.
        text = "".join(typed.split())
        text = text.replace(",", ".") if language == "fr" else text
        found = _NUMBER.fullmatch(text)
        if found is None or (found[1] and self.kind == "integer"):
            raise Mistake("not_integer" if self.kind == "integer" else "not_number", argument=self.argument)
        if self.kind == "decimal":  # It travels as text, which keeps it exact.
            return text
        return float(text) if found[1] else int(text)


def edit_fields(runtime: Runtime, operation: Operation) -> list[Field]:
    """One for each argument that the tool declares `editable`, if the runtime has that version of the tool."""
    tool = RuntimeView(runtime).registry.get(operation.tool)
    if tool is None or tool.version != operation.version:
        return []
    view = ToolView(tool)
    names = [name for name in view.schema.get("properties", ()) if name in view.editable]
    fields = [_field(name, view.schema, operation.arguments.get(name)) for name in names]
    return [field for field in fields if len(field.text) <= LONGEST_VALUE]


def has_edit_fields(form: Mapping[str, str]) -> bool:
    return any(name.startswith(_PREFIX) for name in form)


def read_changes(fields: list[Field], form: Mapping[str, str], language: str) -> dict[str, Any]:
    """The new value of each argument whose field was changed. Raises `Mistake`."""
    by_name = {field.name: field for field in fields}
    changes = {}
    for name, typed in form.items():
        if not name.startswith(_PREFIX):
            continue
        if name not in by_name:  # To pass over it would approve other arguments than the reviewer meant.
            raise Mistake("not_editable", argument=name.removeprefix(_PREFIX))
        field = by_name[name]
        if typed != field.text:
            changes[field.argument] = field.read(typed, language)
    return changes


def _field(argument: str, schema: Mapping[str, Any], value: Any) -> Field:
    nodes = alternatives(schema["properties"][argument], schema)
    types = {name for node in nodes for name in _as_list(node.get("type", []))}
    choices = [choice for node in nodes for choice in node.get("enum", [node["const"]] if "const" in node else [])]
    may_be_empty = "null" in types or None in choices or value is None
    types.discard("null")
    if types == {"boolean"} and not choices:
        choices = [True, False]

    def keyword(name: str) -> Any:
        return next((node[name] for node in nodes if name in node), None)

    kind: Kind = "json"
    if choices and value in [*choices, None]:
        kind = "choice"
    elif types == {"integer"}:
        kind = "integer"
    elif types in ({"number"}, {"number", "integer"}):
        kind = "number"
    elif types == {"string"} and keyword("format") == "decimal":
        kind = "decimal"
    elif types == {"string"}:
        kind = "text"
    return Field(
        argument=argument,
        kind=kind,
        value=value,
        choices=[choice for choice in choices if choice is not None],
        may_be_empty=may_be_empty,
        description=keyword("description"),
        minimum=keyword("minimum"),
        maximum=keyword("maximum"),
    )


def _as_list(types: str | list[str]) -> list[str]:
    return [types] if isinstance(types, str) else types
