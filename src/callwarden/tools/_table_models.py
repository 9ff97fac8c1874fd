"""Makes a SQLModel class with `table=True` validate like any other model when it is a parameter.

pydantic builds such a class by calling its `__init__`, which checks nothing: validators do not run, and a date stays a
string. So pydantic's internal description of the types, the *core schema*, is changed for each table class. pydantic
first validates the fields as for an ordinary model, and the row is then built from the validated values.

SQLModel is recognised by its classes' attributes, and is never imported.
"""

import sys
from typing import Any

from pydantic_core import core_schema

from callwarden.schema._errors import SchemaError
from callwarden.tools._core_schema import rewrite


def with_validated_tables(schema: Any) -> Any:
    """A core schema in which table classes are validated, or the same one if it has none. Raises `SchemaError`."""
    if "sqlmodel" not in sys.modules:
        return schema
    tables: list[type] = []
    self_validating: list[type] = []

    def change(part: dict[str, Any]) -> Any:
        if part["type"] != "model" or not part.get("custom_init"):
            return part
        cls = part["cls"]
        if cls.model_config.get("table"):
            tables.append(cls)
            reference = part.pop("ref", None)  # Whatever referred to the class must now reach its replacement.
            fields_only: Any = part | {"custom_init": False}
            return core_schema.no_info_after_validator_function(_as_row, fields_only, ref=reference)
        # An `__init__` validates with its class's own schema, in which a table class is unchanged. SQLModel's does
        # nothing else, and can be skipped. A user's cannot.
        if cls.__init__.__module__.partition(".")[0] == "sqlmodel":
            return part | {"custom_init": False}
        self_validating.append(cls)
        return part

    changed = rewrite(schema, change)
    if not tables:
        return schema
    for cls in self_validating:
        if _holds_table(cls):
            problem = f"has a table model inside {cls.__name__}, whose own __init__ would leave it unvalidated"
            raise SchemaError("", problem, "use a class without table=True there")
    return changed


def _holds_table(cls: Any) -> bool:
    classes = []

    def note_class(part: dict[str, Any]) -> Any:
        if part["type"] == "model":
            classes.append(part["cls"])
        return part

    rewrite(cls.__pydantic_core_schema__, note_class)
    return any(found.model_config.get("table") for found in classes)


def _as_row(validated: Any) -> Any:
    """Only `__init__` makes an object that a session can store."""
    row = type(validated)(**vars(validated))
    row.model_fields_set.intersection_update(validated.model_fields_set)  # A default must not count as given.
    return row
