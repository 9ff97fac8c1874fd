"""What a model sends becomes typed arguments, or a refusal that says what to change."""

import enum
import hashlib
import json
import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired
from uuid import UUID

import jsonschema_rs
import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, RootModel, SecretStr, field_validator, model_validator
from typing_extensions import TypedDict

from callwarden.schema._rules import strict_faults
from callwarden.tools._effects import Read, Write
from callwarden.tools._errors import DefinitionError, ToolError
from callwarden.tools._parameters import Shape
from callwarden.tools._tool import Tool, tool


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = 2


class Card(BaseModel):
    kind: Literal["card"] = "card"
    last4: str = Field(alias="lastFour")


class Voucher(BaseModel):
    kind: Literal["voucher"] = "voucher"
    note: str = "none"


class Cat(BaseModel):
    name: str
    toys: list[str] = Field(default_factory=list)


@dataclass
class Dog:
    name: str
    tricks: list[str] = field(default_factory=list)


class Patch(TypedDict):
    note: NotRequired[str | None]


class Tree(BaseModel):
    children: list["Tree"] = []


class Add(BaseModel):
    term: "Add | Negate | int"
    op: Literal["add"]


class Negate(BaseModel):
    term: "Add | Negate | int"
    op: Literal["negate"]


class Stay(BaseModel):
    model_config = ConfigDict(strict=True)
    start: date
    nights: tuple[int, int]

    @model_validator(mode="before")
    @classmethod
    def untouched(cls, value):
        return value

    @field_validator("start")
    @classmethod
    def open(cls, start):
        if start.month == 8:
            raise ValueError("closed in August")
        return start


PAYOUT = Annotated[Card | Voucher, Field(discriminator="kind")]


def taking(kind, *default, effect=None, **options):
    def handler(x):
        return x

    handler.__annotations__, handler.__defaults__ = {"x": kind}, default
    return tool(effect or Read(), **options)(handler)


def read(declared, text):
    return declared._validate(f'{{"x": {text}}}')["x"]


def refused(declared, sent):
    with pytest.raises(ToolError) as caught:
        declared._validate(sent)
    assert len(caught.value.message.encode()) < 600
    return caught.value


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        (int, 5.0, 5),
        (float, 5, 5.0),
        (date, "2026-05-01", date(2026, 5, 1)),
        (datetime, "2026-05-01T09:30:00Z", datetime(2026, 5, 1, 9, 30, tzinfo=UTC)),
        (timedelta, "PT1H", timedelta(hours=1)),
        (UUID, str(UUID(int=7)), UUID(int=7)),
        (HttpUrl, "https://example.org/", HttpUrl("https://example.org/")),
        (Speed, 2, Speed.FAST),
        (Decimal, "19.90", Decimal("19.90")),
        (Decimal | None, None, None),
        (dict[str, str], [{"key": "a", "value": "b"}], {"a": "b"}),
        (dict[int, date], [{"key": "1", "value": "2026-05-01"}], {1: date(2026, 5, 1)}),
        (dict[str, Any], [{"key": "a", "value": "[1.5]"}], {"a": [1.5]}),
        (tuple[int, str], [1, "a"], (1, "a")),
        (tuple[int, ...], [1, 2], (1, 2)),
        (set[int], [2, 1], {1, 2}),
        (Any, '{"a": null}', {"a": None}),
        (Annotated[str, Field(pattern=r"^\w+$")], "été", "été"),
        (Annotated[str, Field(pattern=re.compile("^a$", re.I))], "A", "A"),
        (PAYOUT, {"kind": "voucher", "note": None}, Voucher()),
        (PAYOUT | None, {"kind": "card", "lastFour": "1"}, Card(lastFour="1")),
        (Patch, {"note": None}, {}),
        (Patch, {"note": {"value": None}}, {"note": None}),
        (Tree, {"children": [{"children": None}]}, Tree(children=[Tree()])),
        (RootModel[list[int]], [1], RootModel[list[int]]([1])),
        (Stay, {"start": "2026-05-01", "nights": [1, 2]}, Stay(start=date(2026, 5, 1), nights=(1, 2))),
        (list[int] | dict[str, int], {"entries": []}, {}),
        (str, "a\0b 😀", "a\0b 😀"),
    ],
)
def test_a_type_is_strict_on_the_wire_and_itself_in_the_handler(kind, sent, expected):
    declared = taking(kind)
    wire = declared._definition()["parameters"]
    assert strict_faults(wire) == [] and jsonschema_rs.is_valid(wire, {"x": sent})
    args = declared._validate(json.dumps({"x": sent}))
    assert args == declared._validate({"x": sent}) == {"x": expected} and type(args["x"]) is type(expected)
    plain = json.loads(json.dumps(declared._plain(args)))
    assert declared._restore(plain) == args == declared._validate(declared._conversion.encode(plain))


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (int, "true", "x: expected an integer"),
        (int, '"5"', "x: expected an integer"),
        (int, "5.5", "x: expected an integer"),
        (int, "5.00000000000000000001", "x: expected an integer"),
        (int, "null", "x: expected an integer"),
        (bool, "1", "x: expected true or false"),
        (str, "5", "x: expected a string"),
        (Literal[1], "true", "x: expected 1"),
        (Literal["a", "b"], '"CANARY"', 'x: expected one of "a", "b"'),
        (float, "NaN", "NaN"),
        (float, "-Infinity", "Infinity"),
        (float, "1e999", "1e308"),
        (float, "1" + "0" * 400, "x: expected a number"),
        (int, "1" * 5000, "too many digits"),
        (date, '"1777593600"', "x: expected a date"),
        (date, '"2026-02-30"', "x: Input should be a valid date"),
        (int | date, '"5"', "x: expected a date"),
        (Annotated[int, Field(gt=9)] | bool, "1", "x: expected more than 9"),
        (Decimal, '"19,90"', "x: expected a decimal"),
        (Decimal, '"NaN"', "x: expected a decimal"),
        (Decimal, "1e-999999", "x: expected a decimal"),
        (Annotated[Decimal, Field(decimal_places=2)], '"1.001"', "2 decimal places"),
        (Annotated[str, Field(pattern="^(a+)+$")], f'"{"a" * 5000}!"', "x: expected text that matches"),
        (set[int], "[1, 1]", "x: expected no repeated item"),
        (tuple[int, str], '["a", 1]', "x[0]: expected an integer"),
        (dict[int, int], '{"01": 1}', "x.01: as a key"),
        (dict[str, int], '{"a": 1, "a": 2}', "a: this key is repeated"),
        (list[Dog], '[{"name": "a", "age": 1}]', 'x[0].age: unknown key; expected one of "name", "tricks"'),
        (Dog, f'{{"{"k" * 9000}": 1}}', "unknown key"),
        (Card, "{}", "x.lastFour: is missing; expected a string"),
        (Stay, '{"start": "2026-08-01", "nights": [1, 2]}', "x.start: closed in August"),
        (str, '"\\ud83d"', "surrogate"),
        (str, '"\ud83d"', "surrogate"),
        (Dog, '{"\\ud83d": 1, "\\ud83d": 2}', "repeated"),
        (str, "O-1", "not valid JSON"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_wrong_value_is_refused_in_few_words(kind, text, message):
    error = refused(taking(kind), f'{{"x": {text}}}')
    assert (error.code, error.retryable) == ("INVALID_ARGUMENTS", True)
    assert message in error.message and "CANARY" not in error.message


@pytest.mark.parametrize("sent", ['{"x":12', '{"x": 1}{"x": 1}', '{"x": 1,}', "[1]", "null", {"x": object()}, None])
def test_nothing_is_repaired(sent):
    assert refused(taking(int, 1), sent).code == "INVALID_ARGUMENTS"


@pytest.mark.parametrize(
    "sent",
    ["[" * 100_000, '{"x":' + "[" * 64 + "]" * 64 + "}", {"x": "[" * 65 + "]" * 65}, {"x": "a" * 1_000_000}],
    ids=["cut", "deep", "deep text", "long"],
)
def test_arguments_past_a_limit_are_refused(sent):
    assert refused(taking(Any), sent).code == "LIMIT_EXCEEDED"


@pytest.mark.parametrize("sent", ["", " ", "{}", '{"x": null}'])
def test_no_arguments_and_null_both_give_the_default(sent):
    declared = taking(int, 20)
    wire = declared._definition()["parameters"]
    assert wire["required"] == ["x"] and "default" not in wire["properties"]["x"]
    assert declared._validate(sent) == {"x": 20}


def test_null_can_be_told_from_a_default_that_is_not_null():
    declared = taking(int | None, 5)
    assert [read(declared, text) for text in ("null", '{"value": null}', '{"value": 1}', "1")] == [5, None, 1, 1]
    assert declared._restore({"x": None}) == {"x": None}


def test_a_default_is_never_shared_between_calls():
    for declared in (taking(list[int], []), taking(list[int], Field(default_factory=list))):
        read(declared, "null").append(1)
        assert read(declared, "null") == []


def test_a_decimal_never_goes_through_a_float():
    declared = taking(Annotated[Decimal, Field(gt=0, description="In euros")])
    assert declared._definition()["parameters"]["properties"]["x"] == {
        "type": "string",
        "pattern": r"^-?[0-9]+(\.[0-9]+)?$",
        "description": "In euros. Expects more than 0.",
    }
    for digits in ("19.90", "12345678901234567890.123456789012345678901"):
        assert str(read(declared, digits)) == str(read(declared, f'"{digits}"')) == digits


def test_a_discriminated_union_is_sent_as_any_of_with_its_tags_required():
    branches = taking(PAYOUT)._definition()["parameters"]["properties"]["x"]["anyOf"]
    assert [branch["properties"]["kind"]["enum"] for branch in branches] == [["card"], ["voucher"]]


def test_dropping_nulls_never_changes_the_class_that_was_sent():
    class Home(BaseModel):
        pet: Cat | Dog

    assert read(taking(Cat | Dog), '{"name": "a", "tricks": null}') == Dog("a")
    assert read(taking(Dog | Cat), '{"name": "a", "toys": null}') == Cat(name="a")
    assert read(taking(Home), '{"pet": {"name": "a", "tricks": null}}').pet == Dog("a")


def test_nested_unions_take_no_exponential_time():
    declared = taking(Add | Negate)
    assert isinstance(read(declared, '{"op": "negate", "term": ' * 60 + "1" + "}" * 60), Negate)
    deep = '{"x": ' + '{"op": "negate", "term": ' * 60 + "true" + "}" * 61
    assert refused(declared, deep).code == "INVALID_ARGUMENTS"


def test_unions_that_nothing_tells_apart_are_bounded():
    class Left(BaseModel):
        next: "Left | Right | None"

    class Right(BaseModel):
        next: "Left | Right | None"

    Left.model_rebuild()
    declared = taking(Left)
    assert read(declared, '{"next": {"next": null}}').next.next is None
    assert refused(declared, '{"x": ' + '{"next": ' * 60 + "null" + "}" * 61).code == "LIMIT_EXCEEDED"


def test_without_strict_mode_the_declared_schema_is_sent_and_still_enforced():
    schema = {"type": "object", "properties": {"x": {}, "n": {"type": "integer", "default": 1}}}
    declared = Tool.from_schema({"name": "a", "parameters": schema}, lambda ctx, args: args, Read(), strict=False)
    assert declared._definition()["parameters"] == schema and declared._conversion is None
    assert declared._definition()["strict"] is False
    assert declared._validate('{"x": "5"}') == {"x": "5"}
    assert [refused(declared, sent).code for sent in ({"n": "1"}, {"m": 1})] == ["INVALID_ARGUMENTS"] * 2
    assert read(taking(int | None, 5, strict=False), "null") is None


@pytest.mark.parametrize(
    ("kind", "one", "other", "equal"),
    [
        (Decimal, '"19.9"', '"19.90"', True),
        (Decimal, '"100"', '"1"', False),
        (Decimal, '"0"', '"-0.0"', True),
        (Decimal, f'"1.{"0" * 40}1"', '"1"', False),
        (Any, "1", "1.0", True),
        (Any, "1", "true", False),
        (Any, "1", '"\\"1\\""', False),
        (dict[str, int], '{"a": 1, "b": 2}', '{"b": 2, "a": 1}', True),
        (set[str], '["a", "b"]', '["b", "a"]', True),
        (list[str], '["a", "b"]', '["b", "a"]', False),
        (datetime, '"2026-05-01T09:00:00Z"', '"2026-05-01T11:00:00+02:00"', True),
        (Voucher, "{}", '{"note": "none"}', True),
        (SecretStr, '"a"', '"b"', False),
    ],
)
def test_fingerprints_are_equal_exactly_when_arguments_are(kind, one, other, equal):
    declared = taking(kind)
    first, second = (declared._fingerprint({"x": read(declared, text)}) for text in (one, other))
    assert (first == second) is equal


def test_stored_fingerprints_and_keys_never_change():
    declared = taking(Any, effect=Write(key=["x"]))
    args = {"x": [Decimal("19.90"), "é", Speed.SLOW, date(2026, 5, 1), UUID(int=7), {2, 1}, Voucher(), None]}
    spelled = (
        '[19.9,"\\u00e9","slow","2026-05-01","00000000-0000-0000-0000-000000000007",[1,2],'
        '{"kind":"voucher","note":"none"},null]'
    )
    assert declared._fingerprint(args) == hashlib.sha256(f'{{"x":{spelled}}}'.encode()).hexdigest()
    assert declared._key(None, {"x": "O-1"}) == '["O-1"]'


def test_a_secret_shows_in_no_schema_record_or_key():
    declared = taking(SecretStr, SecretStr("CANARY"), effect=Write(key=["x"]))
    args = declared._validate("")
    assert "CANARY" not in repr([declared._definition(), declared._plain(args), declared._key(None, args)])


def test_an_operator_sees_fields_that_a_serializer_would_hide():
    class Transfer(BaseModel):
        iban: str = Field(exclude=True)

    declared = taking(Transfer)
    assert declared._plain(declared._validate({"x": {"iban": "FR76"}})) == {"x": {"iban": "FR76"}}


def test_any_type_can_be_a_final_answer():
    assert Shape.of_type(Tree).validate('{"children": [{"children": null}]}') == Tree(children=[Tree()])
    assert Shape.of_type(list[int]).validate('{"value": [1]}') == [1]
    with pytest.raises(ToolError, match=r"INVALID_ARGUMENTS: start: closed"):
        Shape.of_type(Stay).validate('{"start": "2026-08-01", "nights": [1, 2]}')
    with pytest.raises(DefinitionError, match="Output Exception"):
        Shape.of_type(Exception)
