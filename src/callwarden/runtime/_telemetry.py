"""Sends spans and metrics to OpenTelemetry, if the application has set it up.

Importing OpenTelemetry is slow, and most of its users have imported it already. So this module only looks for it among
the loaded modules, and does nothing until it finds a real provider there.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_NO_SPAN = contextlib.nullcontext()
_SECONDS = [0.01 * 2**n for n in range(14)]  # The bucket boundaries that the GenAI conventions advise.
_HISTOGRAMS: dict[str, tuple[str, str, list[float]]] = {
    "gen_ai.client.operation.duration": ("s", "Duration of a request to a model", _SECONDS),
    "gen_ai.client.token.usage": ("{token}", "Tokens used by a request to a model", [4.0**n for n in range(14)]),
    "callwarden.call.duration": ("s", "Duration of a call to a tool, with its retries", _SECONDS),
}
_COUNTERS = {"callwarden.calls": ("{call}", "Calls, by outcome"), "callwarden.runs": ("{run}", "Runs, by outcome")}


def _provider(module: str, getter: str) -> Any:
    """The application's tracer or meter provider. None if there is only OpenTelemetry's own placeholder."""
    get_provider = getattr(sys.modules.get(module), getter, None)
    if get_provider is None:
        return None
    provider = get_provider()
    is_placeholder = type(provider).__name__.lstrip("_").startswith(("Proxy", "NoOp"))
    return None if is_placeholder else provider


@lru_cache(maxsize=1)
def _tracer(provider: Any) -> Any:
    return provider.get_tracer("callwarden")


@lru_cache(maxsize=16)
def _instrument(provider: Any, name: str) -> Any:
    """The function that takes a measurement for this metric."""
    meter = provider.get_meter("callwarden")
    if name in _COUNTERS:
        return meter.create_counter(name, *_COUNTERS[name]).add
    unit, description, boundaries = _HISTOGRAMS[name]
    return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=boundaries).record


def span(name: str, attributes: Mapping[str, Any], *, client: bool = False) -> AbstractContextManager[Span | None]:
    """A span that is current while open. Of an exception it keeps the type alone."""
    provider = _provider("opentelemetry.trace", "get_tracer_provider")
    return _NO_SPAN if provider is None else _span(_tracer(provider), name, attributes, client)


@contextlib.contextmanager
def _span(tracer: Any, name: str, attributes: Mapping[str, Any], client: bool) -> Iterator[Span]:
    from opentelemetry.trace import SpanKind

    kind = SpanKind.CLIENT if client else SpanKind.INTERNAL
    with tracer.start_as_current_span(
        name, kind=kind, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except BaseException as error:
            mark_failed(current, type(error).__name__)
            raise


def mark_failed(current: Span, kind: str) -> None:
    from opentelemetry.trace import StatusCode

    current.set_attribute("error.type", kind)
    current.set_status(StatusCode.ERROR)


def meter_provider() -> Any:
    """None until the application has set one."""
    return _provider("opentelemetry.metrics", "get_meter_provider")


def metering() -> bool:
    return meter_provider() is not None


def record(name: str, value: float, attributes: Mapping[str, Any]) -> None:
    provider = meter_provider()
    if provider is not None:
        _instrument(provider, name)(value, attributes)
