"""Puts part of a history into the format of another API, so that a conversation can go on with another provider.

Text, calls and results are carried over. Reasoning is private to the provider that signed it, and is left out. Images
and files are left out too, with a notice, since each provider has its own ways of holding them.
"""

from dataclasses import dataclass, field, replace

from callwarden.tools._calls import Call, Result
from callwarden.wire._calls import derive_id
from callwarden.wire._history import output_text
from callwarden.wire._translator import Translator
from callwarden.wire._types import PARAGRAPH_BREAK, Item, PastCall, Reply

_ATTACHMENTS = "[The images or files of this message are left out, because they were sent to another model.]"
_NO_RESULT = "(No result.)"


@dataclass
class _Turn:
    """What the model said and called between two messages of the user, up to the results of those calls."""

    texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    outputs: dict[object, str] = field(default_factory=dict)
    """By call id."""

    def unanswered(self) -> list[PastCall]:
        return [PastCall(call.id, call.name, call.arguments) for call in self.calls if call.id not in self.outputs]


def translate(items: list[Item], source: Translator, target: Translator, *, seed: object) -> list[Item]:
    """Whole turns and messages of the source's API, in the target's format.

    Each call gets a new id, because the APIs accept different ones, and Anthropic's refuses one that a history has
    twice. The ids are derived from `seed`, which must differ from one part of a conversation to another.
    """
    if source is target:
        return items
    translated: list[Item] = []
    for position, step in enumerate(_read(items, source)):
        written = [target.user_message(step)] if isinstance(step, str) else _write(step, target, (seed, position))
        if translated and written:
            translated += target.items_between(translated[-1], written[0])
        translated += written
    return translated


def _read(items: list[Item], source: Translator) -> list[str | _Turn]:
    """The messages to the model, and its turns, in order."""
    turn = _Turn()
    steps: list[str | _Turn] = [turn]
    for item in items:
        results = source.results_in(item.get, turn.unanswered())
        turn.outputs |= {call_id: output_text(output) or "" for call_id, output in results}
        messages = source.messages_in([source.without_attachments(item, _ATTACHMENTS)])
        # Not every API has system messages inside a history, so they become the user's.
        is_to_model = item.get("role") in ("system", "developer") or any(message.from_user for message in messages)
        texts = [message.text for message in messages if message.text.strip()]
        if is_to_model:
            turn = _Turn()
            steps += [*texts, turn]
        elif not results:
            if turn.outputs:
                turn = _Turn()
                steps.append(turn)
            turn.texts += texts
            turn.calls += source.calls_in([item])
    return steps


def _write(turn: _Turn, target: Translator, seed: object) -> list[Item]:
    text = PARAGRAPH_BREAK.join(turn.texts)
    if not turn.calls:
        return [target.assistant_message(text)] if text else []
    renamed = [replace(call, id=derive_id(seed, position)) for position, call in enumerate(turn.calls)]
    reply = Reply(translator=target, items=target.reply_items(text, renamed))
    # The status only decides whether a result is flagged as an error. Its envelope says that in any case.
    results = [
        Result(call_id=new.id, tool=new.name, status="succeeded", output=turn.outputs.get(old.id, _NO_RESULT))
        for old, new in zip(turn.calls, reply.calls, strict=True)
    ]
    return target.without_reasoning(target.turn_items(reply, results))
