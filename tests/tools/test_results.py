"""What a handler may return, and what the model then reads."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import pytest
import sqlalchemy
from pydantic import BaseModel, computed_field

from callwarden import Call, Read, Runtime, Tool


async def envelope(value):
    runtime = Runtime([Tool.from_schema({"name": "get"}, lambda ctx, args: value, Read())])
    [result] = await runtime.execute([Call(id="1", name="get", arguments={})])
    return json.loads(result.output)


def broken_rows():
    yield "O-1"
    raise ConnectionError


@dataclass
class Page:
    rows: object


@pytest.mark.parametrize(
    "value",
    [broken_rows(), {"rows": broken_rows()}, Page(broken_rows()), iter([object()]), [iter([b"a", b"\xff", b"c"])]],
)
async def test_an_iterator_that_breaks_never_passes_for_a_shorter_list(value):
    assert (await envelope(value))["error"]["code"] == "INTERNAL_ERROR"


class Report(BaseModel):
    rows: object
    title: str = ""


class LazyReport(BaseModel):
    """Its iterator is in no field, so looking through the value does not find it."""

    _rows: object

    @computed_field
    def rows(self) -> list:
        return list(self._rows)


def rows_then_error_about_encoding():
    yield "O-1"
    raise LookupError("no utf-8 codec")


async def test_the_text_of_an_error_does_not_decide_whether_data_is_read_again():
    report = LazyReport()
    report._rows = rows_then_error_about_encoding()
    assert (await envelope(report))["error"]["code"] == "INTERNAL_ERROR"


@pytest.mark.parametrize(
    "value", [Page(iter([b"a", b"\xff", b"\xff"])), Report.model_construct(rows=iter([1, 2]), title="\ud800")]
)
async def test_an_iterator_in_a_class_is_not_read_twice_because_of_binary_data(value):
    assert (await envelope(value))["error"]["code"] == "INTERNAL_ERROR"


async def test_data_with_a_cycle_is_an_error():
    rows = []
    rows.append(rows)
    assert (await envelope(rows))["error"]["code"] == "INTERNAL_ERROR"


@pytest.mark.parametrize(
    ("value", "data"),
    [
        ({"a": 1}.values(), [1]),
        ({"a": 1}.keys(), ["a"]),
        ({"rows": MappingProxyType({"a": range(2)})}, {"rows": {"a": [0, 1]}}),
        (MappingProxyType({"a": b"\xff"}), {"a": "_w=="}),
        (Page("\ud800"), {"rows": "\ud800"}),
        ((number for number in (1, 2)), [1, 2]),
    ],
)
async def test_collections_are_sent_as_their_contents(value, data):
    assert await envelope(value) == {"ok": True, "data": data}


async def test_database_rows_keep_the_names_of_their_columns():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        rows = database.execute("select 1 as id").fetchall()
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.connect() as connection:
        row = connection.execute(sqlalchemy.text("select 1 as id")).one()
    engine.dispose()
    assert (await envelope([*rows, row, row._mapping]))["data"] == [{"id": 1}] * 3


@pytest.mark.parametrize("value", [SimpleNamespace(password="CANARY"), {"error": RuntimeError("CANARY")}])
async def test_other_objects_are_not_opened(value):
    sent = await envelope(value)
    assert not sent["ok"] and "CANARY" not in json.dumps(sent)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"reason": "Sold out."}, "Sold out."),
        ({"error": "no_stock", "message": "Sold out."}, "no_stock: Sold out."),
        ({"error": {"code": "NO_STOCK"}, "message": "Sold out."}, "Sold out."),
        ({"error": "Sold out.", "message": "Sold out."}, "Sold out."),
        ({"reason": RuntimeError("CANARY")}, "The tool reported a failure."),
    ],
)
async def test_a_returned_failure_keeps_its_words(fields, message):
    assert (await envelope({"ok": False, **fields}))["error"]["message"] == message
