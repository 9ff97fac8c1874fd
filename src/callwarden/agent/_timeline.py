"""Turns a run's journal into a list of things that happened, for a person to read in the console."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from callwarden.agent._entries import Entry, read_results, read_stored_reply
from callwarden.tools._calls import Result
from callwarden.wire._apis import DEFAULT_TRANSLATOR, translator_for
from callwarden.wire._types import Reply


@dataclass(frozen=True, kw_only=True)
class TimelineItem:
    """One thing that happened in a run."""

    kind: Literal["prompt", "text", "call", "result", "withheld", "correction", "answer", "end"]
    """`text` was shown along the way and `answer` at the end. `withheld` is text that the user was never shown."""
    text: str
    """A message, a call's arguments, a result's envelope, or the reason why the run ended."""
    tool: str | None = None
    call_id: str | None = None
    status: str | None = None
    operation_id: str | None = None


def timeline(entries: Sequence[Entry]) -> list[TimelineItem]:
    """What happened in the run that has these journal entries, in order."""
    items: list[TimelineItem] = []
    translator = DEFAULT_TRANSLATOR
    reply = Reply(translator=translator, items=[])
    for position, entry in enumerate(entries):
        match entry["type"]:
            case "start":
                translator = translator_for(entry["api"])
                from_user = [message for message in translator.messages_in(entry["prompt"]) if message.from_user]
                if from_user:
                    items.append(TimelineItem(kind="prompt", text=from_user[-1].text))
            case "reply":
                translator = translator_for(entry.get("api", translator.api))
                reply = read_stored_reply(entry, translator)
                next_entry = entries[position + 1] if position + 1 < len(entries) else {}
                items += _reply_items(reply, next_entry)
            case "results":
                items += map(_result_item, read_results(entry, reply.calls))
                if entry.get("text"):
                    items.append(TimelineItem(kind="text", text=entry["text"]))
            case "correction":
                items.append(TimelineItem(kind="correction", text=entry["text"]))
            case "end":
                answer = entry.get("text") or entry.get("fallback")
                if answer:
                    items.append(TimelineItem(kind="answer", text=answer))
                items.append(TimelineItem(kind="end", text=entry.get("reason", ""), status=entry["status"]))
    return items


def _reply_items(reply: Reply, next_entry: Entry) -> Iterator[TimelineItem]:
    """The reply's text and its calls. Only the next entry tells what became of the text."""
    if reply.full_text:
        if "text" in next_entry:  # That text replaced the reply's own, or corrected it.
            yield TimelineItem(kind="withheld", text=reply.full_text)
        elif next_entry.get("type") == "end":
            yield TimelineItem(kind="answer", text=reply.full_text)
        else:
            yield TimelineItem(kind="text", text=reply.full_text)
    for call in reply.calls:
        yield TimelineItem(kind="call", text=str(call.arguments), tool=call.name, call_id=call.id)


def _result_item(result: Result) -> TimelineItem:
    return TimelineItem(
        kind="result",
        text=result.output,
        tool=result.tool,
        call_id=result.call_id,
        status=result.status,
        operation_id=result.operation_id,
    )
