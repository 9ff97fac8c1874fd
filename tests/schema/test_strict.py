"""JSON Schemas go strict with their meaning kept, and values come back in their declared shape."""

import copy
import json
import socket

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callwarden.schema._definitions import read_definition
from callwarden.schema._errors import Invalid
from callwarden.schema._json import equality_key, parse
from callwarden.schema._names import wire_name
from callwarden.schema._rules import strict_faults
from callwarden.schema._strict import SchemaError, to_strict

TEXT, COUNT, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def with_x(schema, **beside):
    """An object whose one property, `x`, is required and has this schema."""
    return record("x", x=schema) | beside


def assert_survives(strict, value):
    sent = strict.encode(value)
    assert jsonschema_rs.is_valid(strict.schema, sent), sent
    assert equality_key(strict.decode(parse(json.dumps(sent)))) == equality_key(value)


CARD = record("kind", "last4", kind={"const": "card"}, last4=TEXT)
CASH = record("kind", kind={"const": "cash"}, note=TEXT)
FIELDS = {
    "map": ({"type": "object", "additionalProperties": COUNT}, [{}, {"a": 1}], [{"a": "1"}, 3]),
    "bare object": ({"type": "object"}, [{"zip": "75001", "n": None, "deep": {"a": [1]}}], ["{}"]),
    "free": ({}, [None, "5", 5, "null", {"a": []}], []),
    "true": (True, [[1, "a"]], []),
    "bare array": ({"type": "array"}, [[1, "1", None]], [{}]),
    "type list": ({"type": ["string", "integer", "null"]}, ["a", 1, None], [1.5, True]),
    "mixed enum": ({"enum": ["a", 1, 2.5, False, None]}, ["a", 1, 2.5, False, None], [True, 0, "b"]),
    "enum of objects": ({"enum": [{"a": 1}, [2], "3"]}, [{"a": 1}, [2], "3"], [{"a": 2}, 3]),
    "nullable": ({"type": "string", "enum": ["a"], "nullable": True}, ["a", None], ["b"]),
    "enum with null in its type alone": ({"type": ["string", "null"], "enum": ["F", "C"]}, ["F", None], ["K"]),
    "draft 4 bound": ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, [0.5], [0]),
    "draft 3 required": ({"properties": {"a": TEXT | {"required": True}}}, [{"a": ""}], [{}]),
    "tuple": ({"type": "array", "prefixItems": [TEXT, {}], "items": False}, [["5", 5]], [[5], ["a", 1, 2]]),
    "draft 7 tuple": ({"type": "array", "items": [COUNT], "additionalItems": TEXT}, [[1, "a"]], [[1, 2]]),
    "unique": ({"type": "array", "items": {}, "uniqueItems": True}, [[1, True]], [[1, 1.0]]),
    "contains": ({"type": "array", "items": COUNT, "contains": {"const": 1}}, [[2, 1]], [[2]]),
    "look-ahead": (TEXT | {"pattern": "^(?!0)\\d+$"}, ["10"], ["01"]),
    "loose patterns": (TEXT | {"pattern": "\\A[\\w-.]+\\Z"}, ["a-b.c"], ["a b"]),
    "uri": (TEXT | {"format": "uri"}, ["https://example.org"], ["no uri"]),
    "not": (TEXT | {"not": {"const": "root"}}, ["ana"], ["root"]),
    "multiple": ({"type": "number", "multipleOf": 0.01}, [19.9], [0.001]),
    "oneOf": ({"oneOf": [CARD, CASH]}, [{"kind": "cash"}, {"kind": "card", "last4": "1"}], [{"kind": "card"}, {}]),
    "overlapping oneOf": ({"oneOf": [COUNT | {"minimum": 0}, COUNT | {"maximum": 9}]}, [-1, 10], [5]),
    "allOf": ({"allOf": [record("a", a=COUNT), record(a={"minimum": 1}, b=TEXT)]}, [{"a": 1, "b": ""}], [{"a": 0}]),
    "two bounds": ({"allOf": [COUNT | {"minimum": 1}, {"minimum": 5}]}, [5], [2]),
    "map or array": ({"anyOf": [{"type": "object"}, {"type": "array", "items": TEXT}]}, [{}, [], {"a": 1}], [1]),
    "text or free": ({"anyOf": [TEXT, {}]}, ["1", 1], []),
    "patterns": ({"type": "object", "patternProperties": {"^n": COUNT, "^s": TEXT}}, [{"n": 1}], [{"n": ""}, {"z": 1}]),
    "key names": ({"type": "object", "propertyNames": {"maxLength": 2}}, [{"fr": 1}], [{"fra": 1}]),
    "key count": ({"type": "object", "minProperties": 1}, [{"a": 1}], [{}]),
    "needed keys": ({"type": "object", "required": ["a"]}, [{"a": 1, "b": 2}], [{"b": 2}]),
    "open record": (record(a=COUNT) | {"additionalProperties": TEXT}, [{"a": 1, "b": "2"}, {}], [{"b": 2}]),
    "null or absent": (record(a={"type": ["string", "null"]}), [{}, {"a": None}, {"a": ""}], [{"a": 1}]),
    "forbidden": (record(a=False, b=COUNT), [{"b": 1}], [{"a": 1}]),
    "dependencies": (record(a=TEXT, b=TEXT) | {"dependencies": {"a": ["b"]}}, [{"b": ""}], [{"a": ""}]),
    "one of two": (
        record(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": ""}, {"b": ""}],
        [{}, {"a": "", "b": ""}],
    ),
    "if": (
        record("a", a=COUNT) | {"if": record(a={"const": 1}), "then": record("b", b=TEXT)},
        [{"a": 1, "b": ""}, {"a": 2}],
        [{"a": 1}],
    ),
}
ROOTS = {
    "root union": ({"oneOf": [CARD, CASH]}, [{"kind": "cash"}, {"kind": "card", "last4": "1"}], [{"kind": "card"}]),
    "root reference": ({"$ref": "#/definitions/a", "definitions": {"a": CASH}}, [{"kind": "cash"}], [{}]),
    "root map": ({"type": "object", "additionalProperties": True}, [{}, {"a": "1", "additional_properties": []}], []),
    "empty": ({}, [{}], [{"a": 1}]),
    "recursion": (record(next={"$ref": "#"}), [{"next": {"next": {}}}], [{"next": {"next": 1}}]),
    "pointer": (record(**{"a/b": COUNT, "c": {"$ref": "#/properties/a~1b"}}), [{"c": 1}], [{"c": "1"}]),
    "anchor": (with_x({"$ref": "#n"}, **{"$defs": {"a": COUNT | {"$anchor": "n"}}}), [{"x": 1}], [{"x": ""}]),
    "own address": (
        with_x({"$ref": "n.json"}, **{"$id": "https://example.org/a", "$defs": {"a": COUNT | {"$id": "n.json"}}}),
        [{"x": 1}],
        [{"x": ""}],
    ),
    "siblings": (record(a=COUNT, b={"$ref": "#/properties/a", "minimum": 3}), [{"a": 1, "b": 3}], [{"b": 1}]),
    "hidden siblings": (record(a=COUNT, b={"$ref": "#/properties/a", "minimum": 3}) | DRAFT_7, [{"b": 1}], []),
    "keyword names": (record("type", type=TEXT, required=COUNT, **{"$ref": TEXT}), [{"type": "", "$ref": ""}], [{}]),
}
CASES = ROOTS | {
    name: (with_x(schema), [{"x": v} for v in good], [{"x": v} for v in bad])
    for name, (schema, good, bad) in FIELDS.items()
}


@pytest.mark.parametrize(("schema", "good", "bad"), CASES.values(), ids=CASES)
def test_a_schema_keeps_its_meaning(schema, good, bad):
    before = copy.deepcopy(schema)
    strict = to_strict(schema)
    assert strict_faults(strict.schema) == [] and schema == before
    for value in good:
        assert_survives(strict, value)
    for value in bad:
        with pytest.raises(Invalid):
            strict.decode(value)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("unique", "no repeated item"),
        ("look-ahead", "(?!0)"),
        ("uri", "uri format"),
        ("not", "Must not match"),
        ("dependencies", "With a, also give b."),
        ("one of two", "Give exactly one of: a; b."),
        ("two bounds", "at least 5"),
        ("tuple", "In order: a string; JSON text."),
        ("needed keys", "Needs the keys a."),
        ("overlapping oneOf", "exactly one"),
    ],
)
def test_what_strict_mode_cannot_carry_is_said_in_words(case, words):
    assert words in to_strict(CASES[case][0]).schema["properties"]["x"]["description"]


@pytest.mark.parametrize(
    ("case", "sent", "message"),
    [
        ("one of two", {}, "x: Give exactly one of: a; b."),
        ("dependencies", {"a": ""}, "x: b is required with these arguments"),
        ("uri", "CANARY x", "x: expected text in the uri format"),
        ("oneOf", {"kind": "CANARY"}, 'x.kind: expected one of "card", "cash"'),
        ("oneOf", {"kind": "card", "last4": 1}, "x.last4: expected a string"),
        ("map", [{"key": "a", "value": 1}, {"key": "a", "value": 2}], "x.a: this key is repeated"),
    ],
)
def test_a_refusal_names_the_field_and_what_is_expected(case, sent, message):
    with pytest.raises(Invalid) as caught:
        to_strict(CASES[case][0]).decode({"x": sent})
    assert str(caught.value) == message


def test_the_wire_reading_wins_and_the_declared_shape_comes_second():
    strict = to_strict(record(free={}, note={"type": ["string", "null"]}, tags={"type": "object"}))
    wire = {"free": "5", "note": {"value": None}, "tags": [{"key": "zip", "value": "75001"}]}
    assert strict.decode(wire) == {"free": 5, "note": None, "tags": {"zip": 75001}}
    declared = {"free": "five", "note": "a", "tags": {"zip": "75001"}}
    assert strict.decode(declared) == declared
    assert strict.decode(dict.fromkeys(wire)) == {}


def test_a_schema_that_is_already_strict_is_unchanged():
    schema = record("a", "b", a=TEXT | {"description": "An a"}, b={"anyOf": [COUNT, NULL]})
    schema["additionalProperties"] = False
    assert to_strict(schema).schema == schema


def nested(levels):
    return TEXT if not levels else with_x(nested(levels - 1))


def doubling(levels, make):
    defs = {f"d{n}": make({"$ref": f"#/$defs/d{n + 1}"}) for n in range(levels)} | {f"d{levels}": COUNT}
    return with_x({"$ref": "#/$defs/d0"}, **{"$defs": defs})


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (nested(11), "10 objects deep"),
        (nested(300), "nested more than"),
        (record(**{f"p{n}": TEXT for n in range(5001)}), "5,001 properties"),
        (with_x({"enum": list(range(1001))}), "field x takes the enum values to 1,001"),
        (with_x({"enum": [f"{n:060}" for n in range(251)]}), "15,000 characters"),
        (record(**{f"{n:0200}": TEXT for n in range(601)}), "over 120,000"),
        (with_x({"$ref": "#/$defs/gone"}), "field x refers to #/$defs/gone"),
        (with_x({"$ref": "#/properties/x"}), "endless"),
        (doubling(40, lambda ref: {"anyOf": [ref, ref]}), "alternatives"),
        (with_x({"type": "text"}), 'field x has the unknown type "text"'),
        (with_x(TEXT | {"pattern": "("}), "field x is not valid JSON Schema"),
        (with_x(TEXT | {"maxLength": "5"}), "field x has maxLength"),
        (with_x("string"), "not a schema"),
        (with_x(TEXT | {"enum": [1]}), "field x is required, yet no value"),
        (with_x({"default": float("nan")}), "not JSON"),
        ({"type": "array"}, "not an object"),
    ],
)
def test_what_cannot_be_converted_is_refused_with_its_cause(schema, words):
    with pytest.raises(SchemaError) as caught:
        to_strict(schema)
    assert words in str(caught.value) and caught.value.fix


def test_the_deepest_allowed_schema_converts():
    assert strict_faults(to_strict(nested(10)).schema) == []


def test_a_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        with pytest.raises(SchemaError, match="never fetched"):
            to_strict(with_x({"$ref": address}))
        assert to_strict(with_x(TEXT, **{"$schema": address})).decode({"x": ""}) == {"x": ""}
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("recursive", [False, True])
def test_nested_unions_take_no_exponential_time(recursive):
    def fork(ref):
        return {"oneOf": [record("x", "z", x=ref, z=COUNT | {"multipleOf": n}) for n in (2, 3)] + [COUNT]}

    strict = to_strict(with_x(fork({"$ref": "#/properties/x"})) if recursive else doubling(40, fork))
    good, wrong_type, wrong_rule = 1, "1", {"x": 1, "z": 5}
    for _ in range(38):
        good, wrong_type, wrong_rule = ({"x": value, "z": 3} for value in (good, wrong_type, wrong_rule))
    assert strict.decode({"x": good}) == {"x": good}
    for bad in (wrong_type, wrong_rule):
        with pytest.raises(Invalid):
            strict.decode({"x": bad})


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(?=a)(a+)+\\1$"])
def test_a_pattern_cannot_hang_validation(pattern):
    with pytest.raises(Invalid):
        to_strict(with_x(TEXT | {"pattern": pattern})).decode({"x": "a" * 5000 + "!"})


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.sampled_from(["", "5", "null", "é", "[]"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["key", "value"]), inner),
    max_leaves=4,
)
KEYS = st.sampled_from(["a", "key", "value", "entries", "additional_properties"])
LEAVES = [
    (TEXT, st.sampled_from(["", "5", "null", "{}"])),
    (COUNT, st.integers()),
    ({"type": "boolean"}, st.booleans()),
    (NULL, st.none()),
    ({"enum": ["a", 1, None]}, st.sampled_from(["a", 1, None])),
    ({}, JSON),
]


@st.composite
def schemas(draw, depth=3, kind=None):
    """A schema, and a strategy for its values."""
    kind = kind or draw(st.sampled_from(["leaf", "array", "tuple", "map", "record", "union"] if depth else ["leaf"]))
    if kind == "leaf":
        return draw(st.sampled_from(LEAVES))
    if kind == "record":
        members = draw(st.dictionaries(KEYS, schemas(depth - 1), min_size=1, max_size=3))
        required = [name for name in members if draw(st.booleans())]
        values = st.fixed_dictionaries(
            {name: members[name][1] for name in required},
            optional={name: member[1] for name, member in members.items() if name not in required},
        )
        return record(*required, **{name: member[0] for name, member in members.items()}), values
    if kind == "union":
        kinds = draw(st.lists(st.sampled_from(["leaf", "array", "map", "record"]), min_size=2, max_size=3, unique=True))
        branches = [draw(schemas(max(depth - 1, 1), kind)) for kind in kinds]
        return {"anyOf": [schema for schema, _ in branches]}, st.one_of(values for _, values in branches)
    schema, values = draw(schemas(depth - 1))
    if kind == "map":
        return {"type": "object", "additionalProperties": schema}, st.dictionaries(KEYS, values, max_size=2)
    if kind == "array":
        return {"type": "array", "items": schema}, st.lists(values, max_size=2)
    other, others = draw(schemas(depth - 1))
    return {"type": "array", "prefixItems": [schema, other], "items": False}, st.tuples(values, others).map(list)


@settings(max_examples=300)
@given(st.data())
def test_any_value_survives_the_wire(data):
    schema, values = data.draw(schemas(kind="record"))
    strict = to_strict(schema)
    for _ in range(3):
        assert_survives(strict, data.draw(values))


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (with_x(TEXT), "open object"),
        (record(x=TEXT), "does not require x"),
        (with_x({}), "field x has no type"),
        (with_x({"type": "array"}), "items"),
        (with_x({"oneOf": [TEXT]}), "uses oneOf"),
        (with_x(TEXT | {"default": ""}), "uses default"),
        (with_x(TEXT | {"format": "uri"}), "format uri"),
        (with_x(TEXT | {"pattern": "(?=a)"}), "look-around"),
        (with_x({"$ref": "#", "description": ""}), "beside $ref"),
        ({"anyOf": [CARD]}, "root"),
        ({"type": {}, "properties": [], "required": 3, "format": []}, "unknown type"),
    ],
)
def test_strict_faults_are_named(schema, words):
    assert any(words in str(fault) for fault in strict_faults(schema))


def test_wire_names_are_stable_and_distinct():
    assert wire_name("get-order_2") == "get-order_2"
    assert wire_name("météo.jour") == "meteo_jour_5b57de71"
    names = {wire_name(name) for name in ("a.b", "a/b", "a_b", "x" * 65, "x" * 66)}
    assert len(names) == 5 and all(wire_name(name) == name for name in names)


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": {"name": "a", "description": "A.", "parameters": CASH}},
        {"type": "function", "name": "a", "description": "A.", "parameters": CASH},
        {"name": "a", "description": "A.", "inputSchema": CASH},
    ],
)
def test_each_kind_of_definition_is_read(definition):
    assert read_definition(definition)[:3] == ("a", "A.", CASH)
