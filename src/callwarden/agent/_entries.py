"""The journal of a run: JSON objects, appended in order and never changed. Every release must read them.

A key marked `?` is left out when it has nothing to say. Any entry may have `usage`: the tokens spent to make it.

    start       api, prompt (items), choice? ("none", "required" or {"tool": name}), allowed? (names),
                serial? (one call a turn)
    reply       items (as the server sent them), ending? (when not "stop"), id? (when the server keeps the reply),
                versions? (of the tools shown, when they changed), limit? (how many of its calls may run),
                server? (who issued its call ids, when they are too long for others)
    results     results (one for each call of the last reply: tool, status, output, code?, operation_id?, write?,
                about?: digests of its resource and key),
                text? (shown in the place of the reply's own). While a call awaits approval the turn stays open, and
                a later `results` supersedes this one.
    correction  fault ("claim", "output" or "choice"), text (what the model was told). The last reply is rejected.
    end         status, reason?, text? (shown in the place of the last reply's own)

Results hold no call id and no item: both follow from the reply, so that each item of the history is stored once.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from callwarden.tools._calls import Api, Call, Result
from callwarden.wire._reply import Reply, Usage, is_message, text_of

Entry: TypeAlias = dict[str, Any]


def entry(kind: str, /, *, usage: Usage | None = None, **fields: object) -> Entry:
    spent = {name: count for name, count in vars(usage).items() if count} if usage else None
    return _present({"type": kind, **fields, "usage": spent or None})


def _present(fields: Mapping[str, object]) -> Entry:
    return {name: value for name, value in fields.items() if value is not None}


def stored_results(results: Iterable[Result]) -> list[Entry]:
    return [
        _present(
            {
                "tool": result.tool,
                "status": result.status,
                "output": result.output,
                "code": result.code,
                "operation_id": result.operation_id,
                "write": result._write or None,
                "about": list(result._about) if any(result._about) else None,
            }
        )
        for result in results
    ]


def read_results(stored: Entry, calls: Sequence[Call]) -> list[Result]:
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
        )
        for call, fields in zip(calls, stored["results"], strict=True)
    ]


def read_stored_reply(stored: Entry, api: Api) -> Reply:
    return Reply(api=api, items=stored["items"], ending=stored.get("ending", "stop"), id=stored.get("id"))


@dataclass(frozen=True, kw_only=True)
class Moment:
    """One line of a timeline. `text` is a message, a call's arguments, a result's envelope or why a run ended."""

    kind: Literal["prompt", "text", "call", "result", "withheld", "correction", "answer", "end"]
    text: str
    tool: str | None = None
    call_id: str | None = None
    status: str | None = None
    operation_id: str | None = None


def timeline(entries: Sequence[Entry]) -> list[Moment]:
    """A run for people to read. `withheld` is what the model said and the answer check or a correction kept back."""
    moments: list[Moment] = []
    api: Api = "responses"
    reply = Reply(api=api, items=[])
    for stored, following in zip(entries, [*entries[1:], {"type": None}], strict=False):
        match stored["type"]:
            case "start":
                api = stored["api"]
                asked = [item for item in stored["prompt"] if is_message(item) and item.get("role") == "user"]
                moments += [Moment(kind="prompt", text=text_of(item)[0]) for item in asked[-1:]]
            case "reply":
                reply = read_stored_reply(stored, api)
                moments += _said(reply, following)
                moments += [Moment(kind="call", text=str(c.arguments), tool=c.name, call_id=c.id) for c in reply.calls]
            case "results":
                moments += [_answered(result) for result in read_results(stored, reply.calls)]
                moments += [Moment(kind="text", text=stored["text"])] if stored.get("text") else []
            case "correction":
                moments.append(Moment(kind="correction", text=stored["text"]))
            case "end":
                moments += [Moment(kind="answer", text=stored["text"])] if stored.get("text") else []
                moments.append(Moment(kind="end", text=stored.get("reason", ""), status=stored["status"]))
    return moments


def _said(reply: Reply, following: Entry) -> list[Moment]:
    if not reply.said:
        return []
    if "text" in following:
        return [Moment(kind="withheld", text=reply.said)]
    return [Moment(kind="answer" if following["type"] == "end" else "text", text=reply.said)]


def _answered(result: Result) -> Moment:
    return Moment(
        kind="result",
        text=result.output,
        tool=result.tool,
        call_id=result.call_id,
        status=result.status,
        operation_id=result.operation_id,
    )
