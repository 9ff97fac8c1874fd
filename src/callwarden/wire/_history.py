"""Finds the tool results in the history that an application's own loop sent to the model.

They tell the runtime which outcomes the model had seen when it proposed a call. A history of the wrong shape raises,
because reading it as empty would hide the developer's mistake.

The whole history is read on every turn. So nothing is copied or parsed, and an SDK object is never turned into a
dict: only the few fields that mark a call or a result are looked at.
"""

from collections.abc import Mapping
from typing import NamedTuple

from callwarden.tools._calls import Result
from callwarden.wire._apis import TRANSLATORS
from callwarden.wire._translator import FieldReader, field_reader


class PastResult(NamedTuple):
    """One tool result that the model was given."""

    call_id: str
    output: str
    arguments: object = None
    """Those of the call that it answers, as text or as a mapping. None if the history does not hold that call."""


def read_history(history: object) -> list[PastResult]:
    """The tool results in a history, in order.

    Args:
        history: Chat messages or Responses input items, as dicts, SDK objects or a mix of both. A bare string is a
            Responses input, and holds no results.

    Raises:
        TypeError: The history, or a member of it, has the wrong shape. The message gives the position and the fix.
    """
    if isinstance(history, str):
        return []
    if not isinstance(history, list | tuple):
        raise TypeError(
            f"history is of type {type(history).__name__}; give the list of messages or input items that was sent to "
            "the model."
        )
    results = []
    arguments: dict[str, object] = {}  # By call id. A model may reuse an id, and a result answers its latest use.
    for position, item in enumerate(history):
        field = field_reader(item)
        if not _is_item(item, field):
            raise TypeError(f"history[{position}] {_explain_wrong_member(item, field)}")
        for translator in TRANSLATORS:
            for call_id, sent in translator.arguments_in(field):
                arguments[str(call_id)] = sent
            for call_id, output in translator.results_in(field):
                result = _past_result(call_id, output, position)
                results.append(result._replace(arguments=arguments.get(result.call_id)))
    return results


def _is_item(value: object, field: FieldReader) -> bool:
    """Whether this is a message, which has a role, or another kind of item, which has a type."""
    if isinstance(field("role"), str):
        return True
    if isinstance(value, (dict, Mapping)):
        # A reference to an item that the server keeps may be its id alone.
        return isinstance(field("type"), str) or ("id" in value and value.keys() <= {"id", "type"})
    # Many objects have a `type`, such as a framework's own messages. Those of the SDK also have `to_dict`.
    return isinstance(field("type"), str) and hasattr(value, "to_dict")


def _explain_wrong_member(value: object, field: FieldReader) -> str:
    """What was put in the history by mistake, and what to put there instead."""
    if isinstance(value, Result):
        return "is a Result; add result.to_item(api) instead."
    if isinstance(value, list | tuple):
        return "is a nested list; add its members one by one, with extend() instead of append()."
    if field("choices") is not None:
        return "is a whole reply; add reply.choices[0].message instead."
    if isinstance(field("output"), list):
        return "is a whole reply; add the items of reply.output instead."
    return (
        f"is of type {type(value).__name__}, and is not a message or an input item; give what was sent to the model, "
        'such as {"role": "user", "content": "Hello"}.'
    )


def _past_result(call_id: object, output: object, position: int) -> PastResult:
    if not (isinstance(call_id, str) and call_id):
        raise TypeError(f"history[{position}] is a tool result without a call id; make it with result.to_item(api).")
    if isinstance(output, str):
        return PastResult(call_id, output)
    if output is None:
        return PastResult(call_id, "")
    if isinstance(output, list | tuple):
        return PastResult(call_id, "".join(map(_text_of_part, output)))
    raise TypeError(
        f"history[{position}] is a tool result whose output is of type {type(output).__name__}; give text or a list "
        "of text parts, as result.to_item(api) does."
    )


def _text_of_part(part: object) -> str:
    """The text of one part of an output. An image or a file has none."""
    text = part if isinstance(part, str) else field_reader(part)("text")
    return text if isinstance(text, str) else ""
