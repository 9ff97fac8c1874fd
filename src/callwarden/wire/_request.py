"""Request bodies for either API, joined from parts that are each serialized once."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from callwarden.tools._calls import Api
from callwarden.wire._reply import Item, mapping

PATHS = {"responses": "/responses", "chat": "/chat/completions"}
MAX_CHAT_TOOLS = 128

_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode(value: object) -> bytes:
    """JSON as UTF-8. A lone surrogate, which servers refuse even when escaped, becomes a question mark."""
    return _JSON.encode(value).encode(errors="replace")


def forced_choice(api: Api, name: str) -> Item:
    return {"type": "function", "function": {"name": name}} if api == "chat" else {"type": "function", "name": name}


def output_format(api: Api, name: str, schema: Mapping[str, Any], settings: Mapping[str, Any]) -> Item:
    """The fields that ask for structured output, keeping the settings that share their place."""
    described = {"name": name, "schema": schema, "strict": True}
    if api == "chat":
        return {"response_format": {"type": "json_schema", "json_schema": described}}
    return {"text": mapping(settings.get("text")) | {"format": {"type": "json_schema"} | described}}


def request_body(
    api: Api,
    fields: Item,
    history: Sequence[bytes],
    *,
    instructions: str | None = None,
    tools: bytes | None = None,
    stream: bool = False,
) -> bytes:
    """`history` holds encoded items and `tools` an encoded list. A field that is None is left out: null is refused."""
    if stream:
        fields = ({"stream_options": {"include_usage": True}} if api == "chat" else {}) | fields | {"stream": True}
    if instructions and api == "chat":
        history = [encode({"role": "system", "content": instructions}), *history]
    elif instructions:
        fields = fields | {"instructions": instructions}
    left_out = () if stream else ("stream_options",)
    head = encode({name: value for name, value in fields.items() if value is not None and name not in left_out})
    offered = b',"tools":' + tools if tools else b""
    return b'%b%b,"%b":[%b]}' % (head[:-1], offered, b"messages" if api == "chat" else b"input", b",".join(history))
