"""Diff finds each change between two contracts, and calls it breaking when a valid call could now be refused."""

from decimal import Decimal
from typing import Annotated, Any

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from callwarden.contracts._contract import Contract
from callwarden.contracts._diff import diff
from callwarden.contracts._documents import read_contracts
from callwarden.tools._effects import Read
from callwarden.tools._tool import tool

TEXT, INTEGER, NUMBER, NULL = ({"type": name} for name in ("string", "integer", "number", "null"))


def closed_object(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def contract(parameters=None, **more):
    return Contract(
        **{"name": "t", "description": "", "parameters": parameters or closed_object(), "strict": False, **more}
    )


def changes(old, new, **more):
    return [(change.field, change.breaking) for change in diff([contract(old, **more)], [contract(new, **more)])]


def array_of(items, **more):
    return {"type": "array", "items": items, **more}


def map_of(values, **more):
    return {"type": "object", "additionalProperties": values, **more}


CARD = closed_object("kind", "last4", kind={"const": "card"}, last4=TEXT)
CASH = closed_object("kind", kind={"const": "cash"})
WIDE_AND_NARROW = [
    (NUMBER, INTEGER),
    ({}, TEXT),
    ({}, array_of(TEXT)),
    ({"type": ["string", "null"]}, TEXT),
    ({"anyOf": [TEXT, INTEGER]}, INTEGER),
    ({"oneOf": [CARD, CASH]}, CASH),
    (TEXT, {"enum": ["a", "b"]}),
    ({"enum": ["a", "b"]}, {"const": "a"}),
    ({"enum": [1, True]}, {"enum": [1]}),
    (INTEGER | {"minimum": 0}, {"enum": [1, 2]}),
    (NUMBER, NUMBER | {"maximum": 9}),
    (NUMBER | {"minimum": 0}, NUMBER | {"exclusiveMinimum": 0}),
    (NUMBER | {"maximum": 10}, NUMBER | {"maximum": 9}),
    (NUMBER | {"multipleOf": 0.01}, NUMBER | {"multipleOf": 0.1}),
    (TEXT | {"maxLength": 9}, TEXT | {"maxLength": 8}),
    (TEXT, TEXT | {"minLength": 1}),
    (TEXT, TEXT | {"pattern": "^a"}),
    (TEXT, TEXT | {"format": "date"}),
    (TEXT, TEXT | {"not": {"const": "a"}}),
    (array_of(NUMBER), array_of(INTEGER)),
    (array_of(TEXT), array_of(TEXT, maxItems=3)),
    (array_of(TEXT), array_of(TEXT, uniqueItems=True)),
    (array_of(False, prefixItems=[TEXT, NUMBER]), array_of(False, prefixItems=[TEXT, INTEGER])),
    (map_of(NUMBER), map_of(INTEGER)),
    (map_of(TEXT), map_of(False)),
    (map_of(TEXT), map_of(TEXT, propertyNames={"maxLength": 3})),
    (closed_object(a=TEXT), closed_object("a", a=TEXT)),
    (closed_object(a=TEXT, b=TEXT), closed_object(a=TEXT)),
]


@pytest.mark.parametrize(("wide", "narrow"), WIDE_AND_NARROW)
def test_narrowing_breaks_and_widening_is_only_listed(wide, narrow):
    assert any(breaking for _, breaking in changes(closed_object(x=wide), closed_object(x=narrow)))
    assert {breaking for _, breaking in changes(closed_object(x=narrow), closed_object(x=wide))} == {False}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"type": ["string", "null"]}, {"anyOf": [NULL, TEXT]}),
        ({"enum": ["a", "b"]}, {"anyOf": [{"const": "b"}, {"const": "a"}]}),
        ({"enum": [1.0]}, {"enum": [1]}),
        (INTEGER | {"exclusiveMinimum": 0}, INTEGER | {"minimum": 1}),
        ({"anyOf": [CARD, CASH]}, {"oneOf": [CASH, CARD]}),
        (TEXT | {"title": "X"}, {"allOf": [TEXT]}),
        (CARD, {"$ref": "#/$defs/Card"}),
    ],
)
def test_another_spelling_is_no_change(one, other):
    old, new = (closed_object(x=schema) | {"$defs": {"Card": CARD}} for schema in (one, other))
    assert changes(old, new) == changes(new, old) == []


def test_a_new_field_breaks_only_when_it_needs_a_value():
    nullable = closed_object("note", note={"type": ["string", "null"]})
    assert changes(closed_object(), closed_object(note=TEXT)) == [("note", False)]
    assert (
        changes(closed_object(), nullable, strict=True)
        == changes(closed_object(), nullable, strict=None)
        == [("note", False)]
    )
    assert changes(closed_object(), nullable, strict=False) == [("note", True)]
    assert changes(closed_object(), closed_object("note", note=TEXT), strict=True) == [("note", True)]
    assert changes(nullable, closed_object("note", note=TEXT), strict=True) == [("note", True)]


def test_what_cannot_be_shown_compatible_breaks():
    starts = TEXT | {"pattern": "^a"}
    for new in (TEXT | {"pattern": "^[ab]"}, {"allOf": [starts, {"pattern": "z$"}]}, {"$ref": "#/$defs/Missing"}):
        assert [breaking for _, breaking in changes(closed_object(x=starts), closed_object(x=new))] == [True]


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (Field(le=500), Field(le=60)),
        (Field(ge=0), Field(gt=0)),
        (Field(gt=0), Field(gt=0, le=Decimal("99.90"))),
        (Field(decimal_places=2), Field(decimal_places=1)),
    ],
)
def test_the_limits_of_a_decimal_are_compared_although_they_travel_in_words(wide, narrow):
    def schema(limits):
        @tool(Read())
        def quote(amount: Annotated[Decimal, limits, Field(description="In euros.")]): ...

        return quote._declared

    assert ("amount", True) in changes(schema(wide), schema(narrow))
    assert changes(schema(narrow), schema(wide)) == [("amount", False)]


@pytest.mark.parametrize("free", [dict[str, Any], dict[str, str]])
def test_a_map_that_becomes_a_model_of_optional_fields_is_a_break(free):
    class Filters(BaseModel):
        city: str | None = None

    def schema(kind):
        @tool(Read())
        def search(filters: kind): ...

        return search._declared

    assert changes(schema(free), schema(Filters), policy={}) == [("filters.city", False), ("filters", True)]


def test_the_branches_of_a_union_are_told_apart_by_their_tag():
    stricter, cheque = (
        CARD | {"properties": CARD["properties"] | {"last4": INTEGER}},
        closed_object("kind", kind={"const": "cheque"}),
    )
    old, new = (contract(closed_object(pay={"anyOf": branches})) for branches in ([CARD, CASH], [cheque, stricter]))
    assert [(change.field, change.breaking, change.message) for change in diff([old], [new])] == [
        ("pay.last4", True, "type changed from string to integer"),
        ("pay", True, 'no longer accepts the variant whose kind is "cash"'),
        ("pay", False, 'now also accepts the variant whose kind is "cheque"'),
    ]


def test_going_strict_is_no_break():
    strict = contract(closed_object("note", note={"type": ["string", "null"]}), strict=True)
    found = diff([contract({"type": "object", "properties": {"note": TEXT}})], [strict])
    assert {change.breaking for change in found} == {False}


def test_a_change_is_named_by_its_path_at_each_use():
    def order(code):
        address = {"$ref": "#/$defs/Address"}
        return closed_object(bill=address, stops=array_of(address)) | {"$defs": {"Address": closed_object(code=code)}}

    assert changes(order(TEXT), order(INTEGER)) == [("bill.code", True), ("stops[].code", True)]


def test_recursive_schemas_are_compared_to_the_end():
    def tree(name, size):
        node = {"$ref": f"#/$defs/{name}"}
        return closed_object(root=node) | {"$defs": {name: closed_object(children=array_of(node), size=size)}}

    assert changes(tree("Node", NUMBER), tree("Renamed", NUMBER)) == []
    assert changes(tree("Node", NUMBER), tree("Node", INTEGER)) == [("root.size", True)]


def test_a_definition_reached_by_a_billion_paths_is_compared_once():
    def doubling(leaf):
        levels = {f"L{n}": closed_object(**{side: {"$ref": f"#/$defs/L{n + 1}"} for side in "ab"}) for n in range(30)}
        return closed_object(x={"$ref": "#/$defs/L0"}) | {"$defs": levels | {"L30": leaf}}

    assert {breaking for _, breaking in changes(doubling(NUMBER), doubling(INTEGER))} == {True}


def test_words_defaults_and_policy_are_listed_and_break_nothing():
    old = contract(
        closed_object(n=INTEGER | {"default": 1, "description": "A"}), description="Old.", policy={"approval": True}
    )
    new = contract(closed_object(n=INTEGER | {"default": 2, "description": "B"}), description="New.", policy={})
    assert [(change.field, change.breaking, change.message) for change in diff([old], [new])] == [
        (None, False, "approval changed from true to none"),
        (None, False, 'description changed from "Old." to "New."'),
        ("n", False, 'description changed from "A" to "B"'),
        ("n", False, "default changed from 1 to 2"),
    ]


def test_a_removed_tool_a_read_turned_write_and_a_lowered_version_break():
    def breaks(old, new):
        return [change.message for change in diff([old], [new]) if change.breaking]

    assert breaks(contract(), contract(name="other")) == ["tool removed"]
    assert breaks(contract(effect="read"), contract(effect="write")) == ["a read turned write"]
    assert breaks(contract(effect="write"), contract(effect="read")) == []
    assert breaks(contract(version=2), contract(version=1)) == ["version changed from 2 to 1"]


@pytest.mark.parametrize("hints", [{"readOnlyHint": False}, {}])
def test_an_mcp_tool_that_stops_being_read_only_breaks(hints):
    old, new = (
        read_contracts({"name": "t", "inputSchema": closed_object(), "annotations": h})
        for h in ({"readOnlyHint": True}, hints)
    )
    assert [change.breaking for change in diff(old, new)] == [True]


def test_namesakes_pair_by_namespace():
    crm, shop = contract(closed_object(a=TEXT), namespace="crm"), contract(closed_object(b=TEXT), namespace="shop")
    assert diff([crm, shop], [shop, crm]) == []


VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    0.5,
    "",
    "a",
    "ab",
    [],
    [1],
    ["a", "a"],
    [None],
    {},
    {"a": 1},
    {"a": "a"},
    {"b": 0.5},
]
LEAVES = st.sampled_from([schema for pair in WIDE_AND_NARROW for schema in pair] + [NULL, INTEGER | {"maximum": 1}])
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        inner.map(array_of),
        inner.map(map_of),
        inner.map(lambda schema: closed_object(a=schema)),
        st.lists(inner, min_size=1, max_size=3).map(lambda branches: {"anyOf": branches}),
    ),
    max_leaves=4,
)


@settings(max_examples=400)
@given(SCHEMAS, SCHEMAS)
def test_with_no_break_every_old_value_is_still_valid(old, new):
    assert changes(closed_object(x=old), closed_object(x=old)) == []
    if not any(breaking for _, breaking in changes(closed_object(x=old), closed_object(x=new))):
        before, after = jsonschema_rs.validator_for(old), jsonschema_rs.validator_for(new)
        assert [value for value in VALUES if before.is_valid(value) and not after.is_valid(value)] == []


def test_null_is_a_value_of_its_own_beside_another_default():
    plain, nullable = (closed_object(limit=one | {"default": 5}) for one in (INTEGER, {"anyOf": [INTEGER, NULL]}))
    assert changes(nullable, plain, strict=True) == [("limit", True)]
    assert changes(plain, nullable, strict=True) == [("limit", False)]
