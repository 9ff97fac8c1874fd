"""The values of numpy, pandas, SQLModel and requests arrive whole, or the model is told what is missing."""

import io
import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
import requests
import urllib3
from pydantic import BaseModel, field_validator, model_validator
from sqlmodel import Field, Session, SQLModel, create_engine

from callwarden import Accepted, Call, Caller, DefinitionError, Read, Runtime, Tool, Write, tool


async def send(declared, **arguments):
    [result] = await Runtime([declared]).execute([Call(id="1", name=declared.name, arguments=arguments)])
    return json.loads(result.output)


async def envelope(value):
    return await send(Tool.from_schema({"name": "get"}, lambda ctx, args: value, Read()))


SALES = pd.DataFrame({"city": ["Lyon", "Nice"], "units": [417, 23]})
ROWS = [{"city": "Lyon", "units": 417}, {"city": "Nice", "units": 23}]


@pytest.mark.parametrize(
    ("value", "data"),
    [
        ({np.int64(1): np.bool_(True), "sum": np.array([3, 4]).sum()}, {"1": True, "sum": 7}),
        (np.array([[1.5, np.nan]], dtype="float32"), [[1.5, None]]),
        (np.datetime64("2026-05-01", "ns"), "2026-05-01T00:00:00.000000000"),
        (np.array([(1, "a")], dtype=[("id", "i4"), ("name", "U1")]), {"id": [1], "name": ["a"]}),
        (SALES, ROWS),
        ({"by city": SALES.groupby("city").sum()}, {"by city": ROWS}),
        (pd.DataFrame({"units": [5]}, index=[2026]), [{"index": 2026, "units": 5}]),
        (pd.DataFrame([[1, 2]], columns=["id", "id"]), {"columns": ["id", "id"], "data": [[1, 2]]}),
        (SALES.set_index("city")["units"], {"Lyon": 417, "Nice": 23}),
        (pd.Series([1, 2], index=["a", "a"], name="n"), [{"index": "a", "n": 1}, {"index": "a", "n": 2}]),
        (pd.DataFrame({"on": pd.to_datetime(["2026-05-01", None])}), [{"on": "2026-05-01T00:00:00"}, {"on": None}]),
        ([{"on": pd.NaT, "n": pd.NA, "in": pd.Period("2026-05")}], [{"on": None, "n": None, "in": "2026-05"}]),
        ([SALES.columns, SALES["city"].unique()], [["city", "units"], ["Lyon", "Nice"]]),
        (memoryview(b"\x89PNG"), "iVBORw=="),
    ],
)
async def test_arrays_and_frames_are_sent_as_plain_json(value, data):
    assert await envelope(value) == {"ok": True, "data": data}


async def test_numpys_own_false_reports_a_failure():
    assert not (await envelope({"ok": np.array([1, 0]).all()}))["ok"]


async def test_a_refusal_is_found_in_the_body_that_requests_or_urllib3_has_received():
    """It fails if one of them renames the private attribute that holds the body."""
    body = b'{"ok": false, "error": "Archived."}'
    response = requests.Response()
    response.status_code, response.raw = 200, io.BytesIO(body)
    assert response.content == body
    for value in (response, urllib3.HTTPResponse(io.BytesIO(body), status=200)):
        assert (await envelope(value))["error"]["message"] == "Archived."


class Line(SQLModel, table=True):
    id: int | None = Field(default=None, primary_key=True)
    boxes: int
    due: date | None = None

    @field_validator("boxes")
    @classmethod
    def in_pairs(cls, boxes):
        if boxes % 2:
            raise ValueError("Boxes ship in pairs.")
        return boxes

    @model_validator(mode="after")
    def add_spares(self):
        self.boxes += 2
        return self


class Order(SQLModel):
    lines: list[Line]


class Page(BaseModel):
    rows: list[Line]


@pytest.fixture
def session():
    engine = create_engine("sqlite://")
    Line.__table__.create(engine)
    with Session(engine) as session:
        yield session
    engine.dispose()


@pytest.mark.parametrize(
    ("wrap", "data"),
    [(lambda row: row, None), (lambda row: iter([row]), [{}]), (lambda row: Page(rows=[row]), {"rows": [{}]})],
)
async def test_an_expired_row_says_which_values_are_missing(session, wrap, data):
    row = Line(boxes=2)
    value = wrap(row)
    session.add(row)
    session.commit()
    sent = await envelope(value)
    assert sent["data"] == data and "Line.boxes, Line.due, Line.id" in sent["note"]


async def test_an_accepted_write_has_one_note_for_its_status_and_its_expired_row(session):
    row = Line(boxes=2)
    session.add(row)
    session.commit()
    order = Tool.from_schema({"name": "order"}, lambda ctx, args: Accepted(row), Write())
    async with Runtime([order], ledger=":memory:") as runtime:
        calls = [Call(id="1", name="order", arguments={})]
        [result] = await runtime.execute(calls, caller=Caller(tenant="acme"), run_id="r1")
    note = json.loads(result.output)["note"]
    assert "not final" in note and "Line.boxes" in note


async def test_a_row_gives_the_values_that_it_has(session):
    row = Line(boxes=2)
    session.add(row)
    session.commit()
    session.refresh(row)
    assert await envelope(row) == {"ok": True, "data": {"id": 1, "boxes": 2, "due": None}}
    session.expire(row, ["due"])
    sent = await envelope(row)
    assert sent["data"] == {"id": 1, "boxes": 2} and sent["note"].endswith(": Line.due.")


@pytest.mark.parametrize("place", ["line", "order"])
async def test_a_table_model_parameter_is_validated_once_and_can_be_stored(session, place):
    @tool(Read())
    async def store(line: Line | None = None, order: Order | None = None) -> list:
        row = line or order.lines[0]
        given = sorted(row.model_fields_set)
        session.add(row)
        session.commit()
        return [row.id, row.boxes, row.due.year, given]

    def arguments(boxes):
        line = {"boxes": boxes, "due": "2026-05-01"}
        return {"line": line} if place == "line" else {"order": {"lines": [line]}}

    assert (await send(store, **arguments(2)))["data"] == [1, 4, 2026, ["boxes", "due"]]
    error = (await send(store, **arguments(3)))["error"]
    assert error["code"] == "INVALID_ARGUMENTS" and "boxes: Boxes ship in pairs." in error["message"]


def test_a_table_model_that_cannot_be_validated_is_refused_at_definition():
    class Cart(BaseModel):
        line: Line

        def __init__(self, **fields):
            super().__init__(**fields)

    def price(cart: Cart): ...

    with pytest.raises(DefinitionError, match="table model inside Cart"):
        tool(Read())(price)
