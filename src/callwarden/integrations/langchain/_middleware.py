"""The middleware for `create_agent`. It brings the tools, and makes up for three things that LangChain does.

LangChain drops `strict` from a tool's definition and cuts recursive schemas short. So the middleware gives the model
the runtime's own definitions instead.

LangChain also closes the unfinished JSON of a streamed call, and then discards the text that really came. Some servers
report a normal ending for a call that they cut (https://github.com/vllm-project/vllm/issues/53269), so that text is
the only sign of the cut. The middleware listens to the stream, and marks such a reply so that its calls are refused.

Another middleware may clear or drop results from one request, while the state keeps them. A tool sees only the state,
so the reply is marked with the results that its model was not given.
"""

import contextlib
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook

from callwarden.integrations.langchain._messages import CUT_ARGUMENTS, UNREAD_RESULTS, calls_with_envelope


class Middleware(AgentMiddleware[Any, Any]):
    def __init__(self, tools: Sequence[BaseTool], definitions: Sequence[dict[str, Any]]) -> None:
        self.tools = tools
        self._definitions = {id(tool): definition for tool, definition in zip(tools, definitions, strict=True)}

    @property
    def name(self) -> str:
        """An agent refuses two middlewares of one name, and may be given one for each of several runtimes."""
        return f"callwarden_{self.tools[0].name}" if self.tools else "callwarden"

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        with _listening() as listener:
            response = handler(self._with_own_definitions(request))
        listener.mark_if_cut(response)
        _mark_unread_results(request, response)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        with _listening() as listener:
            response = await handler(self._with_own_definitions(request))
        listener.mark_if_cut(response)
        _mark_unread_results(request, response)
        return response

    def _with_own_definitions(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        return request.override(tools=[self._definitions.get(id(tool), tool) for tool in request.tools])


def _mark_unread_results(request: ModelRequest[Any], response: ModelResponse[Any]) -> None:
    replies = [message for message in response.result if isinstance(message, AIMessage) and message.tool_calls]
    if not replies:
        return
    unread = calls_with_envelope(request.state.get("messages", ())) - calls_with_envelope(request.messages)
    for reply in replies if unread else ():
        reply.response_metadata[UNREAD_RESULTS] = sorted(unread)


class _StreamListener(BaseCallbackHandler):
    """Keeps the pieces of the calls that a model streams."""

    run_inline = True  # Otherwise LangChain would hand each piece to a thread.

    def __init__(self) -> None:
        # By the id of the request, because an inner middleware may ask the model more than once.
        self._pieces: defaultdict[object, list[ToolCallChunk]] = defaultdict(list)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **details: Any) -> None:
        message = getattr(chunk, "message", None)
        if isinstance(message, AIMessageChunk):
            self._pieces[details["run_id"]] += message.tool_call_chunks

    def mark_if_cut(self, response: ModelResponse[Any]) -> None:
        if not self._pieces:
            return
        *_, pieces = self._pieces.values()
        # Adding chunks is how LangChain joins the pieces of each call.
        joined = AIMessageChunk(content="") + [AIMessageChunk(content="", tool_call_chunks=[piece]) for piece in pieces]
        if all(_is_whole_json(call["args"] or "{}") for call in joined.tool_call_chunks):
            return
        for message in response.result:
            if isinstance(message, AIMessage):
                message.response_metadata[CUT_ARGUMENTS] = True


def _is_whole_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)  # As LangChain does, allow a raw line break in a string.
    except (ValueError, RecursionError):
        return False
    return True


# LangChain adds the handler in this variable to every request that is made while the variable is set.
_listener: ContextVar[_StreamListener | None] = ContextVar("callwarden_stream_listener", default=None)
register_configure_hook(_listener, inheritable=False)


@contextlib.contextmanager
def _listening() -> Iterator[_StreamListener]:
    listener = _StreamListener()
    token = _listener.set(listener)
    try:
        yield listener
    finally:
        _listener.reset(token)
