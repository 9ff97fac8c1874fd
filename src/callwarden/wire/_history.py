"""Finds the tool results in the history that an application's own loop sent to the model.

They tell the runtime which outcomes the model had seen when it proposed a call. A history of the wrong shape raises,
because reading it as empty would hide the developer's mistake.

The whole history is read on every turn. So nothing is copied or parsed, and an SDK object is never turned into a
dict: only the few fields that mark a call or a result are looked at.
"""

from collections.abc import Mapping
from typing import NamedTuple

from callwarden.tools._calls import Result
from callwarden.wire._apis import all_translators
from callwarden.wire._translator import FieldReader, Translator, field_reader
from callwarden.wire._types import PastCall


class PastResult(NamedTuple):
    """One tool result that the model was given."""

    call_id: str
    output: str
    arguments: object = None
    """Those of the call that it answers, as text or as a mapping. None if the history does not hold that call."""
    reply_id: str | None = None
    """The id of the reply that made the call. A framework's messages keep it, and an API's history does not."""


def read_history(history: object, api: Translator | None = None) -> list[PastResult]:
    """The tool results in a history, in order.

    Args:
        history: The items of any API, as dicts, SDK objects or a mix of both. A bare string is a prompt, and holds
            no results.
        api: The translator of the reply that answered this history, if that is known.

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
    unanswered: list[PastCall] = []  # The calls of the latest item that has any, less those that have a result.
    translators = list(all_translators())
    for position, item in enumerate(history):
        if isinstance(item, str) and api is not None and api.takes_bare_text:
            continue
        field = field_reader(item)
        if not (_is_item(item, field) or any(translator.is_item(item) for translator in translators)):
            raise TypeError(f"history[{position}] {_explain_wrong_member(item, field)}")
        for translator in translators:
            calls = translator.past_calls_in(field)
            if calls:
                arguments |= {str(call.id): call.arguments for call in calls}
                unanswered = list(calls)
                break
            found = translator.results_in(field, unanswered)
            if found:
                new = [_past_result(call_id, output, position) for call_id, output in found]
                results += [result._replace(arguments=arguments.get(result.call_id)) for result in new]
                answered = {result.call_id for result in new}
                unanswered = [call for call in unanswered if str(call.id) not in answered]
                break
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
    if field("candidates") is not None:
        return "is a whole reply; add reply.candidates[0].content instead."
    if isinstance(field("output"), list):
        return "is a whole reply; add the items of reply.output instead."
    return (
        f"is of type {type(value).__name__}, and is not a message or an input item; give what was sent to the model, "
        'such as {"role": "user", "content": "Hello"}.'
    )


def _past_result(call_id: object, output: object, position: int) -> PastResult:
    if not (isinstance(call_id, str) and call_id):
        raise TypeError(f"history[{position}] is a tool result without a call id; make it with result.to_item(api).")
    text = output_text(output)
    if text is None:
        raise TypeError(
            f"history[{position}] is a tool result whose output is of type {type(output).__name__}; give text or a "
            "list of text parts, as result.to_item(api) does."
        )
    return PastResult(call_id, text)


def output_text(output: object) -> str | None:
    """The text of a result's output, or None if it has a shape that no API takes."""
    if isinstance(output, list | tuple):
        return "".join(map(_text_of_part, output))
    if output is None:
        return ""
    return output if isinstance(output, str) else None


def _text_of_part(part: object) -> str:
    """The text of one part of an output. An image or a file has none."""
    text = part if isinstance(part, str) else field_reader(part)("text")
    return text if isinstance(text, str) else ""
