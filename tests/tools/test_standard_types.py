"""Types as people really write them."""

from typing import NotRequired, TypedDict

import pytest
from pydantic import Base64Bytes

from callwarden import Read, ToolError, tool


class Line(TypedDict):
    sku: str
    parts: NotRequired[list["Line"]]


def test_a_typed_dict_may_come_from_typing():
    @tool(Read())
    def price(lines: list[Line], gift: Line | None = None) -> None:
        """Price a basket."""

    sent = {"lines": [{"sku": "a", "parts": [{"sku": "b", "parts": None}]}], "gift": None}
    assert price._validate(sent) == {"lines": [{"sku": "a", "parts": [{"sku": "b"}]}], "gift": None}
    with pytest.raises(ToolError, match="sku"):
        price._validate({"lines": [{}]})


def test_bytes_that_are_no_text_can_be_stored_and_compared():
    @tool(Read())
    def attach(data: Base64Bytes) -> None:
        """Attach a file."""

    one, other = (attach._validate({"data": data}) for data in ("/w==", "/g=="))
    assert attach._fingerprint(one) != attach._fingerprint(other) and isinstance(attach._plain(one)["data"], str)
