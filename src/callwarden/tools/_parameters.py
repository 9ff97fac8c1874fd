"""A tool's contract: the schemas that it shows, and the way from what a model sent to validated arguments."""

import json
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from inspect import Parameter
from typing import Any

from callwarden.schema._errors import Invalid, SchemaError, TooLarge
from callwarden.schema._json import TOO_DEEP, parse
from callwarden.schema._normal import Schema, copied
from callwarden.schema._strict import Reader, Strict
from callwarden.tools._docstrings import read_docstring
from callwarden.tools._errors import DefinitionError, ToolError, refusal
from callwarden.tools._values import plain


class Parameters:
    """The contract of a JSON Schema. Raises `SchemaError`."""

    _typed = False

    def __init__(self, schema: Schema, *, strict: bool, description: str = "") -> None:
        self._reader = (Strict if strict else Reader)(schema, typed=self._typed)
        self._schema: Schema = copied(schema)
        self._description = description

    @property
    def description(self) -> str:
        return self._description

    @property
    def declared(self) -> Schema:
        return self._schema

    @cached_property
    def conversion(self) -> Strict | None:
        return self._reader if isinstance(self._reader, Strict) else None

    @property
    def wire(self) -> Schema:
        return self.conversion.schema if self.conversion else {"type": "object", "properties": {}} | self.declared

    def has(self, path: list[str]) -> bool:
        """Whether these names lead to a value in `args`."""
        return self._reader.has(path)

    def validate(self, sent: str | Mapping[str, Any]) -> dict[str, Any]:
        try:
            text = sent if isinstance(sent, str) else _as_json(sent)
            return self._build(self._reader.decode(parse(text) if text and not text.isspace() else {}))
        except (Invalid, TooLarge) as error:
            raise _refused(error) from None

    def _build(self, declared: dict[str, Any]) -> dict[str, Any]:
        return declared

    def plain(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return {name: plain(value) for name, value in args.items()}

    def restore(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {name: plain(value) for name, value in stored.items()}


class TypedParameters(Parameters):
    """The contract of Python types. The docstring adds words alone, so it is read only when they are asked for."""

    _typed = True

    def __init__(
        self, fields: Mapping[str, tuple[Any, Any]], namespace: dict[str, Any], *, strict: bool, docstring: str | None
    ) -> None:
        from callwarden.tools._types import Types

        self._types = Types(fields, namespace)
        self._docstring = docstring
        super().__init__(self._types.schema, strict=strict)
        if self._reader.labels_objects:
            self._types.follow_choices()

    @cached_property
    def _words(self) -> tuple[str, dict[str, str]]:
        return read_docstring(self._docstring)

    @property
    def description(self) -> str:
        return self._words[0]

    @cached_property
    def declared(self) -> Schema:
        schema: Schema = copied(self._schema)
        for name, words in self._words[1].items():
            if words and (sent_as := self._types.aliases.get(name)) in schema["properties"]:
                schema["properties"][sent_as].setdefault("description", words)
        return schema

    @cached_property
    def conversion(self) -> Strict | None:
        if not isinstance(self._reader, Strict):
            return None
        return Strict(self.declared, typed=True) if self._words[1] else self._reader

    def has(self, path: list[str]) -> bool:
        return path[0] in self._types.aliases and (
            len(path) == 1 or Reader(self._types.by_name(), typed=True).has(path)
        )

    def _build(self, declared: dict[str, Any]) -> dict[str, Any]:
        return self._types.validate(declared)

    def plain(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return {self._types.aliases.get(name, name): plain(value) for name, value in args.items()}

    def restore(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self._types.validate(dict(stored), by_name=True)
        except Invalid:  # A default need not fit its own type, as in `note: str = None`.
            return self.validate(stored)


class Shape:
    """A Python type as a model's final answer. What is no object travels as `{"value": ...}`."""

    def __init__(self, kind: Any) -> None:
        from callwarden.tools._types import Types

        self._types = Types({"value": (kind, Parameter.empty)}, {})
        whole = self._types.schema
        inner = whole["properties"]["value"]
        body = whole["$defs"][inner["$ref"].rpartition("/")[2]] if "$ref" in inner else inner
        self._wrapped = "properties" not in body
        self._strict = Strict(whole if self._wrapped else {**inner, "$defs": whole.get("$defs", {})}, typed=True)
        self.wire = self._strict.schema
        if self._strict.labels_objects:
            self._types.follow_choices()

    @classmethod
    def of_type(cls, kind: Any) -> "Shape":
        try:
            return cls(kind)
        except SchemaError as error:
            raise DefinitionError(f"Output {getattr(kind, '__name__', kind)}: {error}") from None

    def validate(self, text: str) -> Any:
        try:
            declared = self._strict.decode(parse(text))
        except (Invalid, TooLarge) as error:
            raise _refused(error) from None
        try:
            return self._types.validate(declared if self._wrapped else {"value": declared})["value"]
        except Invalid as error:
            raise _refused(error if self._wrapped else Invalid(error.problem, error.path[1:])) from None


def _refused(error: Invalid | TooLarge) -> ToolError:
    return refusal("INVALID_ARGUMENTS" if isinstance(error, Invalid) else "LIMIT_EXCEEDED", str(error))


def _as_json(sent: Any) -> str:
    """A mapping takes the same road as text, so it meets the same limits and shares nothing with its sender."""
    try:
        return json.dumps(sent, ensure_ascii=False, separators=(",", ":"), default=_json_value)
    except RecursionError:
        raise TooLarge(TOO_DEEP) from None
    except (TypeError, ValueError):
        raise Invalid("expected JSON values only") from None


def _json_value(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    if isinstance(value, Mapping):
        return dict(value)
    return format(value, "f") if isinstance(value, Decimal) else to_jsonable_python(value)
