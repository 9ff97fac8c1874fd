"""The format of a run's journal: JSON objects that are appended in order and never changed.

Journals are stored in the ledger, so every later release must be able to read these entries. Each has a `type`. Any
entry may also have `usage`, the tokens that were spent to make it. A key marked `?` may be absent.

    start       The user's message, and the options of the run.
                  api
                  prompt      a list of items in the API's format
                  choice?     "none", "required" or {"tool": name}; absent for "auto"
                  allowed?    the names of the only tools that the run may call
                  locale?     the language of its receipts, if the application gave one
                  serial?     true if only one call may run in each turn

    reply       One reply of the model.
                  items       as the server sent them
                  api?        the API that it came from, if the run had used another until then
                  context?    a digest of its request, if its reasoning may be sent back only after that same request
                  blocked?    true if a filter stopped its request. Later runs leave out that request's last part
                  ending?     how it ended, if not normally
                  id?         the reply's id, if a later request may name it instead of resending the history
                  versions?   the version of each tool that the model was shown, if that changed since the last reply
                  limit?      how many of its calls may run, if not all
                  server?     the server that issued its call ids, if they are too long for other servers
                  window?     what its request left out of the history, if that changed: the fields of `Window`. It
                              holds for later requests too, in later runs as well, until another reply has one

    results     The results of the last reply's calls. While a call awaits approval the turn stays open, and a later
                `results` entry supersedes this one.
                  results     for each call: tool, status, output, code?, operation_id?, write?; about?, which holds
                              the digests of its resource and its key; and shows?, the ids of the successes that it
                              tells of, if they are not just its own operation
                  text?       shown to the user instead of the reply's own text

    correction  The last reply was rejected, and the model is asked again.
                  fault       "claim" (it contradicts the results), "output" (it does not fit the output type) or
                              "choice" (it lacks the call that `tool_choice` requires)
                  text        what the model was told

    refusal     The server refused the run's first request because of its prompt. Later runs leave that prompt out,
                unless a `reply` follows.

    end         The run is over.
                  status
                  reason?     why it is incomplete
                  text?       shown to the user instead of the last reply's own text
                  fallback?   shown to the user because there is no other text; it is not part of the history
                  news?       the ids of operations of earlier runs that have succeeded since their results were
                              stored, and that this run's model was told of before the run completed
                  revised?    by the position of a `results` entry, the results that took their place when the run
                              was resumed, because a write had ended later than its call

A stored result has no call id or arguments. They are read from the reply, so that nothing is stored twice.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from callwarden.tools._calls import Call, Result
from callwarden.wire._json import without_nulls
from callwarden.wire._translator import Translator
from callwarden.wire._types import Reply, Usage

Entry: TypeAlias = dict[str, Any]


def make_entry(kind: str, /, *, usage: Usage | None = None, **fields: object) -> Entry:
    """A journal entry of this type. Fields that are None, and token counts that are zero, are left out."""
    counts = {name: count for name, count in vars(usage).items() if count} if usage else None
    return without_nulls({"type": kind, **fields, "usage": counts or None})


def as_it_ended(entries: list[Entry]) -> list[Entry]:
    """The journal with the results that its answer was checked against."""
    revised = entries[-1].get("revised", {}) if entries else {}
    return [
        entry | {"results": revised[str(position)]} if str(position) in revised else entry
        for position, entry in enumerate(entries)
    ]


def stored_results(results: Iterable[Result]) -> list[dict[str, Any]]:
    """The results as a `results` entry holds them."""
    return [
        without_nulls(
            {
                "tool": result.tool,
                "status": result.status,
                "output": result.output,
                "code": result.code,
                "operation_id": result.operation_id,
                "write": result._write or None,
                "about": list(result._about) if any(result._about) else None,
                "shows": None if result._shows == _usually_shown(result.status, result.operation_id) else result._shows,
            }
        )
        for result in results
    ]


def read_results(entry: Entry, calls: Sequence[Call]) -> list[Result]:
    """The results in a `results` entry. `calls` are those of the reply that it answers."""
    return [
        Result(
            call_id=call.id,
            tool=fields["tool"],
            status=fields["status"],
            output=fields["output"],
            code=fields.get("code"),
            operation_id=fields.get("operation_id"),
            _write=fields.get("write", False),
            _sent=call.arguments,
            _about=tuple(fields.get("about", (None, None))),
            _shows=tuple(fields.get("shows", _usually_shown(fields["status"], fields.get("operation_id")))),
        )
        for call, fields in zip(calls, entry["results"], strict=True)
    ]


def _usually_shown(status: str, operation_id: str | None) -> tuple[str, ...]:
    return (operation_id,) if status in ("succeeded", "accepted") and operation_id else ()


def read_stored_reply(entry: Entry, translator: Translator) -> Reply:
    """The reply in a `reply` entry."""
    return Reply(translator=translator, items=entry["items"], ending=entry.get("ending", "stop"), id=entry.get("id"))
