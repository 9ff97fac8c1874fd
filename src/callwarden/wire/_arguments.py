"""Joins the fragments in which a stream sends a call's arguments.

They should simply follow each other. But some servers send the whole text once more at the end, and some send all
the text so far in every fragment. Such repeats are removed only if they all agree with the final text. If the
fragments can be read in two ways, the result is text that is not JSON, so validation refuses the call.
"""

import json
from itertools import accumulate

from callwarden.wire._stream import join_fragments

_DECODER = json.JSONDecoder()


def join_arguments(fragments: list[str]) -> str:
    """The arguments of one call. This is never a value that the server did not send whole."""
    joined = join_fragments(fragments)
    may_repeat = any(fragment.lstrip().startswith("{") for fragment in fragments[1:])
    if not may_repeat or _is_start_of_json(joined):
        # `{"a":` and then `{"a":1}` could be a repeat, but also a nested object that was cut before its last brace.
        return joined
    start = _start_of_final_object(fragments)
    if start is None:
        return joined
    earlier = fragments[:start]
    final = join_fragments(fragments[start:])
    if _are_beginnings_of(final, earlier) or _is_same_value(join_fragments(earlier), final):
        return final
    return joined


def reconcile_arguments(final: str, fragments: list[str]) -> str:
    """The arguments of a call whose stream gives them both in fragments and, at its end, in one piece."""
    streamed = join_arguments(fragments)
    if not final or streamed == final:
        return streamed
    if _canonical(streamed) is None or _is_same_value(streamed, final):
        return final
    return streamed + final  # They are two different values, and we cannot know which one the model wrote.


def _is_start_of_json(text: str) -> bool:
    """Whether the text is JSON, or lacks only its end."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return error.pos == len(text)
    except (ValueError, RecursionError):
        return False
    return True


def _start_of_final_object(fragments: list[str]) -> int | None:
    """The position of the last fragment from which the rest of the text is one JSON object."""
    text = "".join(fragments).rstrip()
    ends = list(accumulate(map(len, fragments)))
    for position in reversed(range(1, len(fragments))):
        stripped = fragments[position].lstrip()
        if not stripped.startswith("{"):
            continue
        try:
            _, end = _DECODER.raw_decode(text, ends[position] - len(stripped))
        except (ValueError, RecursionError):
            continue
        if end == len(text):
            return position
    return None


def _are_beginnings_of(text: str, fragments: list[str]) -> bool:
    """Whether each fragment either continues this text from where the last one stopped, or starts it again."""
    matched = 0
    for fragment in fragments:
        if text.startswith(fragment, matched):
            matched += len(fragment)
        elif text.startswith(fragment):
            matched = len(fragment)
        else:
            return False
    return True


def _is_same_value(first: str, second: str) -> bool:
    canonical = _canonical(first)
    return canonical is not None and canonical == _canonical(second)


def _canonical(text: str) -> str | None:
    """The JSON value in one spelling, whatever its spacing and the order of its keys. None if the text is not JSON."""
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except (ValueError, RecursionError):
        return None
