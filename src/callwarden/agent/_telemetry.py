"""OpenTelemetry spans and metrics for runs and model requests, named as the GenAI conventions say.

They hold names and counts only, never the text of a prompt or an answer. A span is None while tracing is off.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from callwarden.agent._run import Run
from callwarden.runtime._telemetry import metering, record, span
from callwarden.wire._json import without_nulls
from callwarden.wire._types import Reply, Usage

if TYPE_CHECKING:
    import httpx2


@contextmanager
def run_span(model: str, run_id: str) -> Iterator[Callable[[Run[Any], str | None], None]]:
    """A span around a run. It yields a function to call at the end, with the run and the id of its conversation."""
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": model}
    with span("invoke_agent", attributes | {"callwarden.run.id": run_id}) as current:

        def observe(run: Run[Any], conversation_id: str | None) -> None:
            ending = without_nulls(
                {
                    "callwarden.run.status": run.status,
                    "callwarden.run.reason": run.reason,
                    "callwarden.run.revision": run.revision,
                }
            )
            record("callwarden.runs", 1, attributes | ending)
            if current is not None:
                conversation = without_nulls({"gen_ai.conversation.id": conversation_id})
                current.set_attributes(ending | _usage_attributes(run.usage) | conversation)

        yield observe


@contextmanager
def request_span(provider: str, model: str, url: httpx2.URL, *, stream: bool) -> Iterator[Callable[[Reply], None]]:
    """A span around one request to a model, retries included. It yields a function to call with the reply."""
    attributes: dict[str, Any] = {
        "gen_ai.operation.name": "chat",  # The conventions' name for such a request, whichever API carries it.
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        "server.address": url.host,
        "server.port": url.port or (443 if url.scheme == "https" else 80),
    }
    started = time.perf_counter()
    with span(f"chat {model}", attributes | {"gen_ai.request.stream": stream}, client=True) as current:

        def observe(reply: Reply) -> None:
            if current is not None:
                current.set_attributes(_reply_attributes(reply))
            if metering() and reply.usage.total_tokens:
                for kind, count in (("input", reply.usage.input_tokens), ("output", reply.usage.output_tokens)):
                    record("gen_ai.client.token.usage", count, attributes | {"gen_ai.token.type": kind})

        try:
            yield observe
        except BaseException as error:
            attributes["error.type"] = type(error).__name__
            raise
        finally:
            record("gen_ai.client.operation.duration", time.perf_counter() - started, attributes)


def _reply_attributes(reply: Reply) -> dict[str, Any]:
    finish_reason = "tool_calls" if reply.calls and reply.whole else reply.ending
    return without_nulls(
        {
            "gen_ai.response.id": reply.id,
            "gen_ai.response.model": reply.model,
            **_usage_attributes(reply.usage),
            "gen_ai.response.finish_reasons": [finish_reason],
        }
    )


def _usage_attributes(usage: Usage) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }
