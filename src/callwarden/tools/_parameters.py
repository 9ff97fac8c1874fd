"""What a model may send: the schema that it is shown, and the validation of what it answers.

A tool's parameters have two schemas. The *declared* one is what the developer wrote, or what their types give. The
*wire* one is what the model is sent. It differs in strict mode, where an optional field must be a nullable one, and so
on. A call's arguments go through three steps:

    '{"on": "2026-05-01", "note": null}'     parse the JSON text
    {"on": "2026-05-01"}                     decode the wire form into the declared shape, and check it
    {"on": date(2026, 5, 1), "note": ""}     for Python types only: build the objects and fill in the defaults

`Parameters` does this for a JSON Schema, `TypedParameters` for a function, and `Shape` for an agent's final answer.
"""

import json
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from inspect import Parameter
from typing import Any

from callwarden.schema._errors import Invalid, SchemaError, TooLarge
from callwarden.schema._inline import inline_definitions
from callwarden.schema._json import TOO_DEEP, parse
from callwarden.schema._normal import Schema, copied, target
from callwarden.schema._strict import Reader, Strict
from callwarden.tools._docstrings import Docstring, read_docstring
from callwarden.tools._errors import DefinitionError, ToolError, refusal
from callwarden.tools._plain import plain


class Parameters:
    """The parameters of a tool that was declared with a JSON Schema. Raises `SchemaError`."""

    _typed = False
    """Whether the schema comes from Python types."""

    def __init__(self, schema: Schema, *, strict: bool, description: str = "") -> None:
        reader_class = Strict if strict else Reader
        self._reader = reader_class(schema, typed=self._typed)
        self._schema: Schema = copied(schema)
        self._description = description

    @property
    def description(self) -> str:
        """The description of the tool, which comes from the same definition or docstring as its parameters."""
        return self._description

    @property
    def declared(self) -> Schema:
        """The declared schema. It is shared: copy it before changing it."""
        return self._schema

    @cached_property
    def conversion(self) -> Strict | None:
        """The conversion between the declared schema and the wire schema. None if the tool is not strict."""
        return self._reader if isinstance(self._reader, Strict) else None

    @cached_property
    def wire(self) -> Schema:
        """The schema that the model is sent."""
        if self.conversion:
            return self.conversion.schema
        schema = inline_definitions(self.declared) if self._typed else self.declared
        return {"type": "object", "properties": {}} | schema  # The API needs these two keys.

    def has(self, path: list[str]) -> bool:
        """Whether a path such as `["order", "id"]` can lead to a value in the validated arguments."""
        return self._reader.has(path)

    def schema_by_python_names(self) -> Mapping[str, Any]:
        """The declared schema, with each field under the name that it has in the validated arguments."""
        return self.declared

    def validate(self, sent: str | Mapping[str, Any]) -> dict[str, Any]:
        """The arguments for the handler. Raises a `ToolError` that tells the model what to correct."""
        try:
            text = sent if isinstance(sent, str) else _as_json(sent)
            is_blank = not text or text.isspace()  # Some servers send this for a call with no arguments.
            parsed = {} if is_blank else parse(text)
            return self._build_arguments(self._reader.decode(parsed))
        except (Invalid, TooLarge) as error:
            raise _as_tool_error(error) from None

    def _build_arguments(self, decoded: dict[str, Any]) -> dict[str, Any]:
        return decoded

    def plain(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Validated arguments as JSON values in the declared shape, to be stored or shown."""
        return {name: plain(value) for name, value in args.items()}

    def restore(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The validated arguments that `plain` was given. They are JSON values already, so this only copies them."""
        return self.plain(stored)


class TypedParameters(Parameters):
    """The parameters of a tool that was declared with a Python function. Raises `SchemaError`.

    Parsing a docstring is slow and only adds descriptions, so it waits until a description or a schema is asked for.
    Validation never needs it.
    """

    _typed = True

    def __init__(
        self, fields: Mapping[str, tuple[Any, Any]], namespace: dict[str, Any], *, strict: bool, docstring: str | None
    ) -> None:
        from callwarden.tools._types import TypedFields

        self._fields = TypedFields(fields, namespace)
        self._docstring = docstring
        super().__init__(self._fields.schema, strict=strict)
        if self._reader.labels_objects:
            self._fields.follow_labels()

    @cached_property
    def _parsed_docstring(self) -> Docstring:
        return read_docstring(self._docstring)

    @property
    def description(self) -> str:
        return self._parsed_docstring.description

    @cached_property
    def declared(self) -> Schema:
        """The schema of the types, with the docstring's description for each parameter that has none of its own."""
        schema: Schema = copied(self._schema)
        for name, description in self._parsed_docstring.parameters.items():
            sent_as = self._fields.aliases.get(name)
            if description and sent_as in schema["properties"]:
                schema["properties"][sent_as].setdefault("description", description)
        return schema

    @cached_property
    def conversion(self) -> Strict | None:
        if not isinstance(self._reader, Strict):
            return None
        if self._parsed_docstring.parameters:  # The reader was built before these descriptions were known.
            return Strict(self.declared, typed=True)
        return self._reader

    def has(self, path: list[str]) -> bool:
        # Validated arguments have Python's names, while the reader knows the aliases that the model sends.
        if path[0] not in self._fields.aliases:
            return False
        return len(path) == 1 or Reader(self._fields.schema_without_aliases(), typed=True).has(path)

    def schema_by_python_names(self) -> Mapping[str, Any]:
        return self._fields.schema_without_aliases()

    def _build_arguments(self, decoded: dict[str, Any]) -> dict[str, Any]:
        return self._fields.validate(decoded)

    def plain(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return {self._fields.aliases.get(name, name): plain(value) for name, value in args.items()}

    def restore(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Build the Python objects again from what `plain` gave. Raises `ToolError` if they no longer fit the types."""
        try:
            return self._fields.validate(dict(stored), by_name=True)
        except Invalid:
            # A stored default need not fit its type, as in `note: str = None`. Decoding reads that null as the default.
            return self.validate(stored)


class Shape:
    """The Python type that an agent's final answer must have, with its strict schema in `wire`.

    Strict mode needs an object with named properties at the root. So for any other type, such as `list[str]`, the model
    is asked for `{"value": ...}`, and the answer is unwrapped.
    """

    def __init__(self, output_type: Any) -> None:
        from callwarden.tools._types import TypedFields

        # pydantic always validates the wrapped form, whichever one the model is asked for.
        self._fields = TypedFields({"value": (output_type, Parameter.empty)}, {})
        wrapper = self._fields.schema
        value = wrapper["properties"]["value"]
        resolved = target(wrapper, value["$ref"]) if "$ref" in value else value
        self._is_sent_wrapped = "properties" not in resolved
        schema = wrapper if self._is_sent_wrapped else {**value, "$defs": wrapper.get("$defs", {})}
        self._strict = Strict(schema, typed=True)
        self.wire = self._strict.schema
        if self._strict.labels_objects:
            self._fields.follow_labels()

    @classmethod
    def of_type(cls, output_type: Any) -> "Shape":
        """Raises `DefinitionError` for a type that a model cannot send."""
        try:
            return cls(output_type)
        except SchemaError as error:
            name = getattr(output_type, "__name__", output_type)
            raise DefinitionError(f"Output {name}: {error}") from None

    def validate(self, text: str) -> Any:
        """The answer as an instance of the type. Raises a `ToolError` that tells the model what to correct."""
        try:
            decoded = self._strict.decode(parse(text))
        except (Invalid, TooLarge) as error:
            raise _as_tool_error(error) from None
        wrapped = decoded if self._is_sent_wrapped else {"value": decoded}
        try:
            return self._fields.validate(wrapped)["value"]
        except Invalid as error:
            # The path starts at "value", which means nothing to a model that was not shown the wrapper.
            path = error.path if self._is_sent_wrapped else error.path[1:]
            raise _as_tool_error(Invalid(error.problem, path)) from None


def _as_tool_error(error: Invalid | TooLarge) -> ToolError:
    code = "INVALID_ARGUMENTS" if isinstance(error, Invalid) else "LIMIT_EXCEEDED"
    return refusal(code, str(error))


def _as_json(sent: Any) -> str:
    """Arguments that came as a mapping, written as JSON text. Raises `Invalid` or `TooLarge`.

    Parsing that text puts them under the same limits as any others, and leaves nothing shared with their sender.
    """
    try:
        return json.dumps(sent, ensure_ascii=False, separators=(",", ":"), default=_json_value)
    except RecursionError:
        raise TooLarge(TOO_DEEP) from None
    except (TypeError, ValueError):
        raise Invalid("expected JSON values only") from None


def _json_value(value: Any) -> Any:
    """A JSON value for an object that `json.dumps` does not know."""
    from pydantic_core import to_jsonable_python

    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Decimal):
        return format(value, "f")  # pydantic could write an exponent, which a decimal parameter refuses.
    return to_jsonable_python(value)
