"""The tools from which the first release wrote tests/contracts/first-release/. Neither they nor it may ever change."""

from enum import Enum
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from callwarden import Read, Runtime, tool

Country = Enum("Country", {code: code for code in "AT BE CH DE ES FR GB IT NL PT".split()})  # noqa: SIM905


class Address(BaseModel):
    """A postal address."""

    street: str
    country: Country
    tags: dict[str, str] | None = None


class Card(BaseModel):
    kind: Literal["card"]
    billing: Address


class Cash(BaseModel):
    kind: Literal["cash"]


class Stop(BaseModel):
    """One stop of a route."""

    at: Address
    then: list["Stop"]


def quote(
    origin: Address,
    to: Address,
    payment: Annotated[Card | Cash, Field(discriminator="kind")],
    via: Address | None = None,
    made_in: Country = Country.FR,
) -> int:
    """Quote a delivery.

    Args:
        origin: Where it starts.
        via: Where it stops on the way.
        made_in: Where the goods were made.
    """


def plan(depot: Address, first: Stop, last: Stop | None = None) -> int:
    """Plan a route."""


runtime = Runtime(
    [
        tool(Read(), name=f"{function.__name__}_{'strict' if strict else 'loose'}", strict=strict)(function)
        for function in (quote, plan)
        for strict in (True, False)
    ]
)

FORECAST = {
    "name": "act",
    "description": "Order a forecast.",
    "inputSchema": {
        "type": "object",
        "properties": {"day": {"type": "string"}, "city": {"type": "string"}, "unit": {"enum": ["F", "C"]}},
        "required": ["day", "city"],
    },
}
"""An MCP tool's definition."""
