"""Reads a model's reply without being told which API it came from."""

from collections.abc import Mapping

from callwarden.wire._apis import DEFAULT_TRANSLATOR, all_translators
from callwarden.wire._json import from_sdk
from callwarden.wire._types import Reply, Usage

__all__ = ["Reply", "Usage", "read_reply"]


def read_reply(reply: object) -> Reply:
    """Read an SDK's reply object, or its dict. The original is left as it is.

    Raises:
        TypeError: It is not a complete reply. A part of one, such as its message, does not say whether it was cut.
    """
    body = from_sdk(reply)
    if isinstance(body, Mapping):
        for translator in all_translators():
            if translator.is_reply(body):
                return translator.read_reply(body)
        if body.get("error"):
            # A body that holds only an error looks the same in every API, and has no items to translate.
            return Reply(translator=DEFAULT_TRANSLATOR, items=[], ending="failed", error=body["error"])
    raise TypeError(
        f"A {type(reply).__name__} is not a model's reply. Give all that the SDK's create or generate_content "
        "returned, or its dict: a part of it cannot tell whether the reply was cut."
    )
