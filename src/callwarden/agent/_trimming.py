"""Decides what a request leaves out: to keep within a budget, or because the server has refused it. No I/O.

Each function gives a window that holds less than the one it was given. It is only a proposal. It is stored with the
reply that it gets, so a request that fails in every form, such as a huge prompt, costs the conversation nothing.

Moving the start of a request loses the server's prompt cache. So when it must move, it moves far: half of the room is
freed at once, and the next turns fit without another change.
"""

from collections.abc import Iterator
from dataclasses import replace

from callwarden.agent._request_history import RequestHistory
from callwarden.agent._transcript import Window
from callwarden.agent._write_notes import ALWAYS_IN_FULL
from callwarden.wire._types import Objection


def within_budget(history: RequestHistory, window: Window, budget: int) -> Window:
    """A window whose history has at most `budget` tokens, if leaving out older turns can achieve that.

    The current prompt and the latest turn are always kept. So is the note about writes, of which at most a quarter of
    the budget is counted: a longer one would leave no room, and the start would move on every turn.
    """
    room = budget - min(history.tokens_of_note(window), budget // 4)
    if _tokens_of_parts(history, window) <= room:
        return window
    always_kept = _tokens_of_parts(history, _starting_at(history, window, _latest_start(history)))
    smaller = _cut(history, window, target=(room + always_kept) // 2)
    if smaller != window and history.tokens_of_note(smaller) > budget // 4:
        return _with_brief_note(history, smaller)
    return smaller


def after_refusal(history: RequestHistory, window: Window, objection: Objection) -> Window | None:
    """The next window to try when the server has refused this one, or None if nothing more can be left out."""
    proposals = _shorter(history, window) if objection == "too_long" else _without_suspects(history, window, objection)
    return next((proposal for proposal in proposals if proposal != window), None)


def _shorter(history: RequestHistory, window: Window) -> Iterator[Window]:
    """Ways to make the request shorter, from the one that loses least."""
    tokens = _tokens_of_parts(history, window)
    note_is_longer = history.tokens_of_note(window) > tokens
    if note_is_longer:
        yield _with_brief_note(history, window)
    yield _cut(history, window, target=tokens // 2)
    yield _with_brief_note(history, window)
    if note_is_longer:
        yield _with_shortest_note(history, window)
    # The results of the latest turn may be too long by themselves. The note then asks the model to fetch less.
    parts = history.transcript.parts
    if not parts[-1].is_prompt:
        yield _starting_at(history, window, len(parts))
    yield _with_shortest_note(history, window)


def _without_suspects(history: RequestHistory, window: Window, objection: Objection) -> Iterator[Window]:
    """Ways to leave out what the server may be objecting to, from the likeliest. It seldom says which item it means."""
    transcript = history.transcript
    translator = history.translator
    kept = transcript.kept(window)
    sent = {index: history.part(index, window).items for index in kept}

    if objection in ("reasoning", "history"):
        has_reasoning = any(translator.without_reasoning(items) != items for items in sent.values())
        if has_reasoning:
            yield replace(window, reasoning_from=transcript.position_of(len(transcript.parts)))

    earlier = {
        index: transcript.parts[index]
        for index in kept
        if index < transcript.current_prompt and not transcript.is_refused(index, window)
    }
    # An earlier run may have stopped at a prompt, or at results, that no server has accepted since.
    never_accepted = {
        part.position
        for index, part in earlier.items()
        if index >= transcript.accepted and (part.is_prompt or part.results)
    }
    yield replace(window, refused=window.refused | never_accepted)

    # An image that was accepted once may have expired, or the conversation may have moved to a model without vision.
    with_attachments = {
        part.position for index, part in earlier.items() if any(map(translator.count_attachments, sent[index]))
    }
    yield replace(window, text_only=window.text_only | with_attachments)

    if objection == "history" and earlier:
        yield _starting_at(history, window, transcript.current_prompt)


def _cut(history: RequestHistory, window: Window, *, target: int) -> Window:
    """The window that keeps the most parts within `target` tokens. If none does, the one that keeps the fewest."""
    transcript = history.transcript
    start = transcript.index_of(window.start)
    tokens_from_start = sum(history.tokens_of_part(index, window) for index in range(start, len(transcript.parts)))
    smaller = window
    for index in range(start + 1, _latest_start(history) + 1):
        tokens_from_start -= history.tokens_of_part(index - 1, window)
        prompt = transcript.prompt_of(index)
        if index == prompt + 1:
            continue  # The run's prompt would be kept, so this leaves out no more than starting at that prompt does.
        smaller = _starting_at(history, window, index)
        tokens_of_prompt = history.tokens_of_part(prompt, window) if prompt < index else 0
        if tokens_of_prompt + tokens_from_start <= target:
            break
    return smaller


def _latest_start(history: RequestHistory) -> int:
    """The index of the latest turn or, if the current run has had none, of its prompt."""
    return len(history.transcript.parts) - 1


def _starting_at(history: RequestHistory, window: Window, index: int) -> Window:
    return replace(window, start=history.transcript.position_of(index))


def _tokens_of_parts(history: RequestHistory, window: Window) -> int:
    return sum(history.tokens_of_part(index, window) for index in history.transcript.kept(window))


def _with_brief_note(history: RequestHistory, window: Window) -> Window:
    if window.detail == "full" and _has_older_writes(history, window):
        return replace(window, detail="brief")
    return window


def _with_shortest_note(history: RequestHistory, window: Window) -> Window:
    return replace(window, summary=None, detail="counts" if _has_older_writes(history, window) else window.detail)


def _has_older_writes(history: RequestHistory, window: Window) -> bool:
    """Whether the note lists more writes than those that it always gives in full."""
    transcript = history.transcript
    return len(transcript.writes_before(transcript.index_of(window.start), window)) > ALWAYS_IN_FULL
