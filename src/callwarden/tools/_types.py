"""The edge to pydantic: Python types as a JSON Schema and a validator. Imported on first use."""

import operator
import re
import sys
import typing
from collections.abc import Mapping
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, NoDefault
from pydantic_core import SchemaValidator, core_schema
from typing_extensions import TypedDict

from callwarden.schema._errors import Invalid, SchemaError, clip, quote
from callwarden.schema._leaves import DECIMAL_PATTERN
from callwarden.schema._normal import Schema
from callwarden.schema._unions import LabelledObject
from callwarden.schema._words import constraint_phrase, join_sentences
from callwarden.tools._values import alias, plain

_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_OPAQUE = ("default", "metadata", "serialization", "config", "expected", "members")
_KEYS = {
    "int": {"pattern": "^(0|-?[1-9][0-9]*)$"},
    **{kind: {"pattern": r"^-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?$"} for kind in ("float", "decimal")},
    "bool": {"enum": ["true", "false"]},
}


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        default = schema.get("default", NoDefault)
        return NoDefault if hasattr(default, "get_secret_value") else default

    def encode_default(self, dft: Any) -> Any:
        spelled = plain(dft)  # Sorts sets, so that the schema is the same in every process.
        return str(spelled) if isinstance(spelled, float) and spelled - spelled != 0 else spelled

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        given: Mapping[str, Any] = schema
        limits = [
            constraint_phrase(name, given[key])
            for key, name in (_BOUNDS | {"multiple_of": "multipleOf"}).items()
            if key in given
        ]
        limits += [
            f"at most {given[key]} {unit}"
            for key, unit in (("max_digits", "digits"), ("decimal_places", "decimal places"))
            if key in given
        ]
        words = f"Expects {', '.join(limits)}." if limits else ""
        return _noted({"type": "string", "format": "decimal", "pattern": DECIMAL_PATTERN}, words)

    def date_schema(self, schema: core_schema.DateSchema) -> Schema:
        return _noted(super().date_schema(schema), _moment_limits(schema))

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> Schema:
        if schema.get("tz_constraint") == "naive":  # The date-time format would force an offset on the model.
            naive = {"type": "string", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?$"}
            return _noted(naive, _moment_limits(schema))
        return _noted(super().datetime_schema(schema), _moment_limits(schema))

    def time_schema(self, schema: core_schema.TimeSchema) -> Schema:
        return _noted(super().time_schema(schema), _moment_limits(schema))

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> Schema:
        return _noted(super().timedelta_schema(schema), _moment_limits(schema))

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        made = super().str_schema(schema)
        if isinstance(pattern := schema.get("pattern"), re.Pattern) and pattern.flags & ~re.UNICODE:
            flags = "".join(letter for letter in "aimsx" if pattern.flags & getattr(re, letter.upper()))
            made["pattern"] = f"(?{flags}){pattern.pattern}"
        return made

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        """Keys are text in JSON. Each other kind of key gets one spelling, so that two cannot become the same."""
        made = super().dict_schema(schema)
        keys: Any = schema.get("keys_schema", {"type": "any"})
        if keys["type"] in _KEYS:
            made["propertyNames"] = _KEYS[keys["type"]]
        elif isinstance(names := made.get("propertyNames"), dict):
            values = self.resolve_ref_schema(names).get("enum", ())
            if not all(isinstance(value, str) for value in values):
                made["propertyNames"] = {"enum": [v if isinstance(v, str) else quote(v) for v in values]}
        return made

    def generator_schema(self, schema: core_schema.GeneratorSchema) -> Schema:
        raise TypeError("an iterable would be validated only while the handler runs; use a list")


def _noted(schema: Schema, words: str) -> Schema:
    """Under `allOf`, the words survive a description that the field adds."""
    return {**schema, "allOf": [{"type": "string", "description": words}]} if words else schema


def _moment_limits(schema: Mapping[str, Any]) -> str:
    limits = [
        f"Expects {constraint_phrase(name, plain(schema[key]))}." for key, name in _BOUNDS.items() if key in schema
    ]
    return join_sentences(*limits, f"Must be in the {schema['now_op']}." if "now_op" in schema else "")


class Types:
    """Named, typed fields. Raises `SchemaError` naming the one that has no JSON form."""

    def __init__(self, fields: Mapping[str, tuple[Any, Any]], namespace: dict[str, Any]) -> None:
        annotations = {name: _with_default(*field) for name, field in fields.items()}
        try:
            self._adapter, self.schema = _build(annotations, namespace)
        except Exception as error:
            raise _blame(annotations, namespace, error) from None
        self.aliases = {name: alias(name, FieldInfo.from_annotation(kind)) for name, kind in annotations.items()}
        if len(set(self.aliases.values())) < len(fields):
            raise SchemaError("", "gives two parameters the same name", "change an alias")

        self._validator: Any = self._adapter.validator

    def follow_choices(self) -> None:
        """Make each union of classes build the class that the reader chose, and try no other."""
        schema: Any = self._adapter.core_schema
        shared = {definition["ref"]: definition for definition in schema.get("definitions", ())}
        self._validator = SchemaValidator(_steered(schema, shared), _use_prebuilt=False)

    def by_name(self) -> Schema:
        """The schema under Python's names, which `args` uses."""
        return self._adapter.json_schema(schema_generator=_Generator, by_alias=False)

    def validate(self, declared: dict[str, Any], *, by_name: bool | None = None) -> dict[str, Any]:
        # JSON types were checked on the way here. Lax mode only builds dates, tuples and the like out of them.
        try:
            args: dict[str, Any] = self._validator.validate_python(declared, strict=False, by_name=by_name)
        except ValidationError as error:
            first = error.errors(include_url=False, include_input=False, include_context=False)[0]
            raise Invalid(first["msg"].removeprefix("Value error, "), _path(declared, first["loc"])) from None
        return args


def _steered(schema: Any, shared: dict[str, Any]) -> Any:
    """A copy of a core schema whose plain unions first ask a `LabelledObject` value for its class."""
    if type(schema) in (list, tuple):
        return type(schema)(_steered(member, shared) for member in schema)
    if type(schema) is not dict:
        return schema
    is_schema = isinstance(schema.get("type"), str)  # Not a mapping of fields, one of which is named "type".
    copy = {key: sub if is_schema and key in _OPAQUE else _steered(sub, shared) for key, sub in schema.items()}
    if not is_schema or schema["type"] != "union":
        return copy
    branches = [choice[0] if isinstance(choice, tuple) else choice for choice in copy["choices"]]
    by_title = {title: branch for branch in branches if (title := _title(branch, shared))}

    def choose(value: Any) -> str:
        return value.title if isinstance(value, LabelledObject) and value.title in by_title else ""

    reference = copy.pop("ref", None)
    return core_schema.tagged_union_schema({**by_title, "": copy}, choose, ref=reference)


def _title(schema: Any, shared: dict[str, Any]) -> str:
    """The title that a class has in the JSON Schema; empty for other types."""
    if "cls" in schema:
        return str(schema.get("config", {}).get("title") or schema["cls"].__name__)
    inner = shared.get(schema["schema_ref"]) if "schema_ref" in schema else schema.get("schema")
    return _title(inner, shared) if inner else ""


def _with_default(annotation: Any, default: Any) -> Any:
    if default is Parameter.empty:
        return annotation
    return Annotated[annotation, default if isinstance(default, FieldInfo) else Field(default=default)]


def _build(annotations: dict[str, Any], namespace: dict[str, Any]) -> tuple[TypeAdapter[Any], Schema]:
    # Unlike a model, a TypedDict takes any name as a field: json, copy, model_id, _private.
    if sys.version_info < (3, 12):
        twins: dict[Any, Any] = {}
        annotations = {name: _portable(kind, namespace, twins) for name, kind in annotations.items()}
    adapter: TypeAdapter[Any] = TypeAdapter(TypedDict("Arguments", annotations))  # type: ignore[operator]
    if not adapter.pydantic_complete:
        adapter.rebuild(_types_namespace=namespace)
    schema = adapter.json_schema(schema_generator=_Generator)
    schema.pop("title", None)
    return adapter, schema | {"additionalProperties": False}


def _portable(kind: Any, namespace: dict[str, Any], twins: dict[Any, Any]) -> Any:
    """The type with each `typing.TypedDict`, which pydantic refuses before Python 3.12, replaced by its like."""
    if typing.is_typeddict(kind):
        if kind not in twins:
            twin = twins[kind] = TypedDict(kind.__name__, {})  # type: ignore[operator]
            hints = typing.get_type_hints(kind, localns=namespace, include_extras=True)
            twin.__annotations__ = {name: _portable(hint, namespace, twins) for name, hint in hints.items()}
            for name in ("__required_keys__", "__optional_keys__", "__doc__", "__module__"):
                setattr(twin, name, getattr(kind, name))
        return twins[kind]
    given = typing.get_args(kind)
    changed = tuple(_portable(argument, namespace, twins) for argument in given)
    if all(map(operator.is_, given, changed)):
        return kind
    origin: Any = typing.Union if isinstance(kind, UnionType) else typing.get_origin(kind)
    return origin[changed if len(changed) > 1 else changed[0]]


def _blame(annotations: dict[str, Any], namespace: dict[str, Any], error: Exception) -> SchemaError:
    field = ""
    for name, annotation in annotations.items():
        try:
            _build({name: annotation}, namespace)
        except Exception as own:
            field, error = name, own
            break
    reason = clip(" ".join(str(error).split("\n\n")[0].split(". Set `arbitrary")[0].split()), 300)
    fix = "use a JSON type, an enum, a dataclass or a pydantic model, and pass services through ctx.deps"
    return SchemaError(field, f"has a type that a model cannot send ({reason})", fix)


def _path(value: Any, location: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """pydantic's location without the labels that it adds for the branches of a union."""
    path = []
    for step in location:
        if step in (value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()):
            path.append(step)
            value = value[step]
    return tuple(path)
