"""The four steps of a run. Each reads the state, does its I/O and returns the next entry; none changes the state."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from callwarden.agent._answer import AnswerCheck, plain_statement, prose_of
from callwarden.agent._endpoint import Endpoint
from callwarden.agent._entries import Entry, entry, stored_results
from callwarden.agent._run import ModelError
from callwarden.agent._screen import Screen
from callwarden.agent._state import Limits, State, exhausted
from callwarden.runtime._turn import CUT, Turn
from callwarden.tools._calls import Api, Result
from callwarden.tools._context import Caller
from callwarden.tools._errors import DefinitionError, ToolError, refusal
from callwarden.wire._history import MAX_ID, with_distinct_ids, with_short_ids
from callwarden.wire._reply import Item, Reply, Usage
from callwarden.wire._request import MAX_CHAT_TOOLS, encode, forced_choice

if TYPE_CHECKING:
    from callwarden import Runtime
    from callwarden.agent._search import ToolSearch
    from callwarden.tools._parameters import Shape

_ONE_AT_A_TIME = ToolError("LIMIT_EXCEEDED", "Not run: make one call at a time. Send this one again.", retryable=True)
_NO_CALLS_LEFT = refusal("LIMIT_EXCEEDED", "Not run: this run has made all the calls that it may.")


class Catalogue:
    """A runtime's tool definitions, each selection of them encoded once."""

    def __init__(self, runtime: Runtime, api: Api, search: ToolSearch | None = None) -> None:
        self._tools, self._api = (search.tool, *runtime.tools) if search else runtime.tools, api
        self.names = frozenset(tool.name for tool in runtime.tools)
        self.select = lru_cache(maxsize=64)(self._select)

    def _select(self, names: frozenset[str]) -> tuple[bytes | None, dict[str, int]]:
        """The encoded definitions of those of these tools that exist, and their versions."""
        tools = [tool for tool in self._tools if tool.name in names]
        if self._api == "chat" and len(tools) > MAX_CHAT_TOOLS:
            raise DefinitionError(
                f"Chat Completions takes at most {MAX_CHAT_TOOLS} tools, and this run offers {len(tools)}; "
                'name fewer with allowed=, give the Agent tool_search=True, or use api="responses".'
            )
        encoded = encode([tool._definition(self._api) for tool in tools]) if tools else None
        return encoded, {tool.name: tool.version for tool in tools}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """An agent's options, checked and compiled."""

    runtime: Runtime
    endpoint: Endpoint
    catalogue: Catalogue
    search: ToolSearch | None
    instructions: str | None
    limits: Limits
    seconds: float | None
    chain: bool
    check: AnswerCheck
    shape: Shape | None
    output_fields: Item


@dataclass(kw_only=True)
class Steps:
    """The steps of one run, for one caller."""

    setup: Setup
    run_id: str
    caller: Caller
    deps: Any = None
    conversation_id: str | None = None
    screen: Screen | None = None
    """Given when the run is streamed."""
    deadline: float | None = None
    """When requests to a model are cut short, on the event loop's clock."""
    _encoded: list[bytes] = field(default_factory=list)
    _chain_refused: bool = False

    def offered(self, state: State) -> frozenset[str]:
        """The tools that the model sees on its next turn."""
        if "claim" in state.faults:
            return frozenset()
        if isinstance(state.choice, dict) and state.turns:  # the server has ignored the choice
            return frozenset([state.choice["tool"]])
        if (search := self.setup.search) and search.applies(state):
            return search.offered(state)
        return self.setup.catalogue.names if state.allowed is None else state.allowed

    async def ask(self, state: State) -> Entry:
        """Ask the model for its next reply. Raises ModelError, unless a plain statement can stand in."""
        tools, versions = self.setup.catalogue.select(self.offered(state))
        fields = self.setup.output_fields | (self._choice(state, versions) if tools else {})
        try:
            async with asyncio.timeout_at(self.deadline):
                reply = await self._request(state, fields, tools)
        except TimeoutError:
            return self.stop(state, late=True)
        except ModelError:
            if "claim" in state.faults:
                return self._replaced(state)
            raise
        items, most = with_distinct_ids(reply), self._most_calls(state)
        has_long_id = any(len(call.id) > MAX_ID[reply.api] for call in reply.calls)
        return entry(
            "reply",
            items=items,
            ending=None if reply.whole else reply.ending,
            id=reply.id if self.setup.chain and reply.kept and items is reply.items else None,
            versions=versions if tools and versions != state.versions else None,
            limit=most if most is not None and most < len(reply.calls) else None,
            server=await self.setup.endpoint.server() if has_long_id else None,
            usage=reply.usage,
        )

    def _choice(self, state: State, shown: dict[str, int]) -> Item:
        fields: Item = {"parallel_tool_calls": False} if state.serial else {}
        if not isinstance(state.choice, dict):
            return fields if state.choice == "auto" else fields | {"tool_choice": state.choice}
        if (tool := self.setup.runtime._registry.get(state.choice["tool"])) is None or tool.name not in shown:
            return fields
        # A server that ignored the tool's name gets the form that more of them know: that tool alone, required.
        named = forced_choice(state.api, tool._wire_name)
        return fields | {"tool_choice": "required" if "choice" in state.faults else named}

    def _most_calls(self, state: State) -> int | None:
        bounds = [1] if state.serial else []
        if self.setup.limits.calls is not None:
            bounds.append(max(self.setup.limits.calls - state.calls, 0))
        return min(bounds, default=None)

    async def _request(self, state: State, fields: Item, tools: bytes | None) -> Reply:
        history = await self._history(state)
        if self.setup.chain and state.chain and not self._chain_refused:
            previous, known = state.chain
            try:
                return await self._send(state, history[known:], fields | {"previous_response_id": previous}, tools)
            except ModelError as error:
                if error.status not in (400, 404, 422, 501) and error.code != "previous_response_not_found":
                    raise
                self._chain_refused = True
        return await self._send(state, history, fields, tools)

    async def _history(self, state: State) -> list[bytes]:
        """The history only grows, so each item is encoded once."""
        new = state.history[len(self._encoded) :]
        if state.long_ids:
            server = await self.setup.endpoint.server()
            foreign = {call_id for call_id, issuer in state.long_ids.items() if issuer != server}
            new = [with_short_ids(item, foreign) for item in new]
        self._encoded += map(encode, new)
        return self._encoded + [encode(item) for item in state.aside]

    async def _send(self, state: State, history: list[bytes], fields: Item, tools: bytes | None) -> Reply:
        setup, screen = self.setup, self.screen
        if screen:
            screen.begin()
            if state.must_call or setup.shape or setup.check.applies(state):
                screen = None  # the reply may be rejected, so its text waits for the verdict
        reply = await setup.endpoint.ask(
            history, fields, instructions=setup.instructions, tools=tools, stream=bool(self.screen), screen=screen
        )
        if screen:
            screen.complete(reply.said)
        return reply

    def turn(self, state: State) -> Turn:
        """The open turn, the same each time that it is built, so that executing it again recalls its writes."""
        calls = state.last.calls
        refused: dict[int, ToolError] = {}
        if not state.last.whole:
            refused = dict.fromkeys(range(len(calls)), CUT)
        elif state.limit is not None:
            surplus = _ONE_AT_A_TIME if state.serial and state.limit else _NO_CALLS_LEFT
            refused = dict.fromkeys(range(state.limit, len(calls)), surplus)
        allowed = frozenset() if state.choice == "none" else state.allowed
        if self.setup.search and self.setup.search.applies(state) and allowed:
            allowed |= {self.setup.search.tool.name}
        return Turn(
            calls=calls,
            caller=self.caller,
            key=f"turn:{state.turns}",
            deps=self.deps,
            run_id=self.run_id,
            conversation_id=self.conversation_id,
            allowed=frozenset([state.choice["tool"]]) if isinstance(state.choice, dict) else allowed,
            versions=state.versions,
            refused=refused,
        )

    async def execute(self, state: State, turn: Turn | None = None) -> Entry:
        """Answer the calls of the open turn, then check the text that came with them against their results."""
        turn = turn or self.turn(state)
        runtime = self.setup.search.runtime_for(turn, state) if self.setup.search else self.setup.runtime
        results: list[Result] = await runtime._execute(turn) if turn.calls else []
        said = "" if state.waiting else state.last.said  # a turn that paused was checked then
        false, usage = await self._is_false(said, state, results)
        outdated = state.waiting and state.instead  # the statement that was shown at the pause
        text = plain_statement(state, results) if false or outdated else None
        return entry("results", results=stored_results(results), text=text, usage=usage)

    async def judge(self, state: State, *, late: bool = False) -> Entry:
        """End the run on its last reply, or have the model correct it."""
        reply, setup = state.last, self.setup
        if "claim" in state.faults and (reply.calls or reply.refused or not (reply.whole and reply.text)):
            return self._replaced(state)
        spent = exhausted(state, setup.limits, late=late)
        if state.must_call and reply.whole and not reply.refused:
            if spent or "choice" in state.faults:
                return entry("end", status="incomplete", reason="tool_choice", text="")
            wanted = f"the tool {state.choice['tool']}" if isinstance(state.choice, dict) else "one of the tools"
            return entry("correction", fault="choice", text=f"Do not answer yet. First call {wanted}.")
        false, usage = await self._is_false(prose_of(reply.text) if setup.shape else reply.said, state)
        if false and (spent or reply.refused or "claim" in state.faults):
            return self._replaced(state, usage)
        if false:
            return entry("correction", fault="claim", text=setup.check.correction(state), usage=usage)
        if not reply.whole:
            return entry("end", status="incomplete", reason=reply.ending, usage=usage)
        if reply.refused:
            return entry("end", status="refused", usage=usage)
        return self._validated(state, usage, last_chance=bool(spent) or "output" in state.faults)

    async def _is_false(self, text: str, state: State, latest: list[Result] | None = None) -> tuple[bool, Usage | None]:
        if not (text and self.setup.check.applies(state, latest)):
            return False, None
        try:
            async with asyncio.timeout_at(self.deadline):
                return await self.setup.check.is_false(text, state, latest)
        except TimeoutError:  # the judge had no time to clear it
            return True, None

    def _validated(self, state: State, usage: Usage | None, *, last_chance: bool) -> Entry:
        try:
            if self.setup.shape:
                self.setup.shape.validate(state.last.text)
        except ToolError as error:
            if last_chance:
                return entry("end", status="incomplete", reason="invalid_output", usage=usage)
            text = f"Your answer does not fit the required JSON schema: {error.message}\nSend the JSON again, alone."
            return entry("correction", fault="output", text=text, usage=usage)
        return entry("end", status="completed", usage=usage)

    def stop(self, state: State, *, late: bool = False) -> Entry:
        """End a run that has reached a limit."""
        if "claim" in state.faults:
            return self._replaced(state)
        reason = exhausted(state, self.setup.limits, late=late)
        return entry("end", status="incomplete", reason=reason, text="" if state.aside else None)

    def _replaced(self, state: State, usage: Usage | None = None) -> Entry:
        """End with the plain statement. It is an answer, but neither a typed one nor the end of one that was cut."""
        reason = None if state.last.whole or "claim" in state.faults else str(state.last.ending)
        reason = reason or ("false_claim" if self.setup.shape else None)
        status = "incomplete" if reason else "completed"
        return entry("end", status=status, reason=reason, text=plain_statement(state), usage=usage)
