"""Turns a function's typed parameters into a JSON Schema and a validator, with pydantic.

    def refund(order_id: str, on: date = Field(description="The day of the sale.")): ...

The parameters become the fields of one `TypedDict`. pydantic generates its schema, and later builds the handler's
arguments from JSON values, such as a `date` from "2026-05-01". pydantic is slow to import, so this module is imported
on first use.
"""

import operator
import sys
import typing
from collections.abc import Mapping
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from callwarden.schema._errors import Invalid, SchemaError, ValuePath, clip
from callwarden.schema._normal import Schema
from callwarden.tools._core_schema import validator_of
from callwarden.tools._plain import alias
from callwarden.tools._pydantic_schema import SchemaGenerator
from callwarden.tools._pydantic_unions import validator_following_labels
from callwarden.tools._table_models import with_validated_tables


class TypedFields:
    """A set of named, typed fields. Raises `SchemaError`, naming the field, if one has no JSON form.

    Args:
        fields: The type and the default of each, by name. `Parameter.empty` means no default.
        namespace: The names that forward references in the types may use.
    """

    def __init__(self, fields: Mapping[str, tuple[Any, Any]], namespace: dict[str, Any]) -> None:
        annotations = {name: _with_default(annotation, default) for name, (annotation, default) in fields.items()}
        try:
            self._adapter, self.schema = _build(annotations, namespace)
        except Exception as error:
            raise _unsupported_type_error(annotations, namespace, error) from None
        self._core_schema = with_validated_tables(self._adapter.core_schema)
        has_tables = self._core_schema is not self._adapter.core_schema
        self._validator: Any = validator_of(self._core_schema) if has_tables else self._adapter.validator
        self.aliases = {name: alias(name, FieldInfo.from_annotation(hint)) for name, hint in annotations.items()}
        """For each Python name, the name that the field has in `schema`."""
        if len(set(self.aliases.values())) < len(fields):
            raise SchemaError("", "gives two parameters the same name", "change an alias")

    def follow_labels(self) -> None:
        """From now on, in a union of classes, build the class that the decoder labelled an object with."""
        self._validator = validator_following_labels(self._core_schema)

    def schema_without_aliases(self) -> Schema:
        """The schema with Python's names at every depth, as a handler's arguments have them."""
        return self._adapter.json_schema(schema_generator=SchemaGenerator, by_alias=False)

    def validate(self, values: dict[str, Any], *, by_name: bool | None = None) -> dict[str, Any]:
        """Python objects, by Python name, for JSON values. `by_name` also takes Python names. Raises `Invalid`."""
        # pydantic's lax mode is needed to build dates and tuples. It cannot turn "5" into 5, because the decoder has
        # already refused any value of the wrong JSON type.
        try:
            args: dict[str, Any] = self._validator.validate_python(values, strict=False, by_name=by_name)
        except ValidationError as error:
            first = error.errors(include_url=False, include_input=False, include_context=False)[0]
            problem = first["msg"].removeprefix("Value error, ")
            raise Invalid(problem, _path_in(values, first["loc"])) from None
        return args


def _with_default(annotation: Any, default: Any) -> Any:
    """A `TypedDict` has no defaults, so a default goes into the annotation."""
    if default is Parameter.empty:
        return annotation
    field = default if isinstance(default, FieldInfo) else Field(default=default)
    return Annotated[annotation, field]


def _build(annotations: dict[str, Any], namespace: dict[str, Any]) -> tuple[TypeAdapter[Any], Schema]:
    if sys.version_info < (3, 12):
        replacements: dict[Any, Any] = {}
        annotations = {name: _backport_typed_dicts(hint, namespace, replacements) for name, hint in annotations.items()}
    # Unlike a pydantic model, a TypedDict takes any name as a field: json, copy, model_id, _private.
    adapter: TypeAdapter[Any] = TypeAdapter(TypedDict("Arguments", annotations))  # type: ignore[operator]
    if not adapter.pydantic_complete:  # A type has a forward reference.
        adapter.rebuild(_types_namespace=namespace)
    schema = adapter.json_schema(schema_generator=SchemaGenerator)
    schema.pop("title", None)
    return adapter, schema | {"additionalProperties": False}


def _backport_typed_dicts(hint: Any, namespace: dict[str, Any], replacements: dict[Any, Any]) -> Any:
    """The type, with each `typing.TypedDict` inside it rebuilt on `typing_extensions.TypedDict`.

    Before Python 3.12, pydantic refuses the standard one. `replacements` holds the classes rebuilt so far.
    """
    if typing.is_typeddict(hint):
        if hint not in replacements:
            # It is registered while it is still empty, since its fields may refer back to it.
            replacement = replacements[hint] = TypedDict(hint.__name__, {})  # type: ignore[operator]
            fields = typing.get_type_hints(hint, localns=namespace, include_extras=True)
            replacement.__annotations__ = {
                name: _backport_typed_dicts(field, namespace, replacements) for name, field in fields.items()
            }
            for attribute in ("__required_keys__", "__optional_keys__", "__doc__", "__module__"):
                setattr(replacement, attribute, getattr(hint, attribute))
        return replacements[hint]

    arguments = typing.get_args(hint)
    new_arguments = tuple(_backport_typed_dicts(argument, namespace, replacements) for argument in arguments)
    if all(map(operator.is_, arguments, new_arguments)):
        return hint
    origin: Any = typing.Union if isinstance(hint, UnionType) else typing.get_origin(hint)
    return origin[new_arguments] if len(new_arguments) > 1 else origin[new_arguments[0]]


def _unsupported_type_error(annotations: dict[str, Any], namespace: dict[str, Any], error: Exception) -> SchemaError:
    """pydantic does not say which field it failed on, so each is tried alone to find it."""
    field = ""
    for name, annotation in annotations.items():
        try:
            _build({name: annotation}, namespace)
        except Exception as field_error:
            field = name
            error = field_error
            break
    # pydantic goes on to advise `arbitrary_types_allowed`, which would not help a model send the value.
    first_paragraph = str(error).partition("\n\n")[0]
    without_advice = first_paragraph.partition(". Set `arbitrary")[0]
    reason = clip(" ".join(without_advice.split()), 300)
    fix = "use a JSON type, an enum, a dataclass or a pydantic model, and pass services through ctx.deps"
    return SchemaError(field, f"has a type that a model cannot send ({reason})", fix)


def _path_in(value: Any, location: ValuePath) -> ValuePath:
    """The steps of an error's location that exist in the value. pydantic adds others, to name a union's branch."""
    path = []
    for step in location:
        is_key = isinstance(value, dict) and step in value
        is_index = isinstance(value, list) and step in range(len(value))
        if is_key or is_index:
            path.append(step)
            value = value[step]
    return tuple(path)
