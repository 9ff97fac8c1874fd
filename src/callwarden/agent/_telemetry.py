"""Spans and metrics of runs and model requests, by the GenAI conventions. They hold names and counts, never text."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from callwarden.agent._run import Run
from callwarden.runtime._telemetry import metering, record, span
from callwarden.wire._reply import Reply, Usage

if TYPE_CHECKING:
    import httpx2


@contextmanager
def run_span(model: str, run_id: str) -> Iterator[Callable[[Run[Any], str | None], None]]:
    """Yields a function to call with the run as it stands at the exit, and its conversation's id."""
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": model}
    with span("invoke_agent", attributes | {"callwarden.run.id": run_id}) as current:

        def observe(run: Run[Any], conversation_id: str | None) -> None:
            ended = {"callwarden.run.status": run.status}
            ended |= _present({"callwarden.run.reason": run.reason, "callwarden.run.revision": run.revision})
            record("callwarden.runs", 1, attributes | ended)
            if current is not None:
                current.set_attributes(
                    ended | _usage(run.usage) | _present({"gen_ai.conversation.id": conversation_id})
                )

        yield observe


@contextmanager
def chat_span(model: str, url: httpx2.URL, *, stream: bool) -> Iterator[Callable[[Reply], Reply]]:
    """Covers one request with its retries. Yields a function to pass the reply through."""
    attributes: dict[str, Any] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
        "server.address": url.host,
        "server.port": url.port or (443 if url.scheme == "https" else 80),
    }
    started = time.perf_counter()
    with span(f"chat {model}", attributes | {"gen_ai.request.stream": stream}, client=True) as current:

        def observe(reply: Reply) -> Reply:
            if current is not None:
                reason = "tool_calls" if reply.calls and reply.whole else reply.ending
                named = _present({"gen_ai.response.id": reply.id, "gen_ai.response.model": reply.model})
                current.set_attributes(named | _usage(reply.usage) | {"gen_ai.response.finish_reasons": [reason]})
            if metering() and reply.usage.total_tokens:
                for kind, count in (("input", reply.usage.input_tokens), ("output", reply.usage.output_tokens)):
                    record("gen_ai.client.token.usage", count, attributes | {"gen_ai.token.type": kind})
            return reply

        try:
            yield observe
        except BaseException as error:
            attributes["error.type"] = type(error).__name__
            raise
        finally:
            record("gen_ai.client.operation.duration", time.perf_counter() - started, attributes)


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
