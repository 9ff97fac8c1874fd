"""A shared type is sent in full. `$ref` is kept for recursion, and for a schema that would otherwise be too large."""

import json

import jsonschema_rs
import pytest
from support.shared_types import runtime

from callwarden.schema._rules import strict_faults
from callwarden.schema._strict import to_strict

SENT = {definition["name"]: definition["parameters"] for definition in runtime.definitions("responses")}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


@pytest.mark.parametrize("name", ["quote_strict", "quote_loose"])
def test_a_shared_type_is_written_at_each_use(name):
    assert "$ref" not in json.dumps(SENT[name]) and "$defs" not in json.dumps(SENT[name])
    origin = SENT[name]["properties"]["origin"]
    assert (origin["type"], origin["description"]) == ("object", "Where it starts. A postal address.")


@pytest.mark.parametrize("name", ["plan_strict", "plan_loose"])
def test_only_the_recursive_type_is_a_reference(name):
    assert list(SENT[name]["$defs"]) == ["Stop"]
    address = {"street": "Rue Neuve", "country": "FR", "tags": None}
    for last_stop, is_valid in (({"at": address, "then": []}, True), ({"then": []}, False)):
        value = {"depot": address, "first": {"at": address, "then": [last_stop]}, "last": None}
        assert jsonschema_rs.is_valid(SENT[name], value) is is_valid


def test_an_enum_too_long_to_repeat_is_the_only_reference():
    definitions = {
        "Airport": {"enum": [f"A{number}" for number in range(600)]},
        "Name": record(text={"type": "string"}),
    }
    schema = record(origin=ref("Airport"), to=ref("Airport"), buyer=ref("Name"), flyer=ref("Name"))
    sent = to_strict(schema | {"$defs": definitions}).schema
    assert list(sent["$defs"]) == ["Airport"] and strict_faults(sent) == []


@pytest.mark.parametrize("depth", [11, 60], ids=["too deep", "endless to copy"])
def test_a_schema_that_fits_only_with_references_keeps_them(depth):
    definitions = {f"L{level}": record(a=ref(f"L{level + 1}"), b=ref(f"L{level + 1}")) for level in range(depth)}
    definitions[f"L{depth}"] = {"type": "string"}
    assert strict_faults(to_strict(record(top=ref("L0")) | {"$defs": definitions}).schema) == []
