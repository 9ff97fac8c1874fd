"""Running a read: attempts under a timeout, with backoff between them."""

import asyncio

from callwarden.runtime._services import CROWDED, FORBIDDEN, INTERNAL, Services, error_of
from callwarden.runtime._turn import ActiveCall
from callwarden.runtime.writes._rules import ask_rule
from callwarden.tools import _envelope
from callwarden.tools._calls import Result
from callwarden.tools._effects import Retry
from callwarden.tools._errors import ToolError, UnclearFailure, refusal
from callwarden.tools._hide import hide_in_error

_TIMEOUT = refusal("TIMEOUT", "The tool did not answer in time.")
_UNREACHABLE = refusal("DEPENDENCY_FAILED", "A service that the tool needs could not be reached.")

# The common HTTP clients derive theirs from neither TimeoutError nor ConnectionError.
_TIMEOUTS = frozenset({"TimeoutError", "TimeoutException", "Timeout", "APITimeoutError"})
_DISCONNECTIONS = frozenset(
    {"ConnectionError", "NetworkError", "RemoteProtocolError", "ClientConnectionError", "APIConnectionError"}
)


async def read(services: Services, call: ActiveCall) -> Result:
    tool, args = call.tool, call.args
    assert tool is not None and args is not None
    retry = tool.effect.retry
    while True:
        ctx = call.context(call.attempts + 1)
        if not await services.permits(tool, ctx, args):
            return call.fail(FORBIDDEN)
        broken = None if call.attempts else await ask_rule(services, tool, ctx, args)
        if broken is not None:
            return call.fail(broken.error)
        if not await services.slots.enter(tool.timeout):
            return call.fail(CROWDED)
        call.attempts += 1
        exit = await services.launch(tool, ctx, args).wait(tool.timeout)
        raised = _TIMEOUT if exit is None else error_of(exit, of_write=False)
        if raised is None:
            assert exit is not None
            return call.answer("succeeded", _envelope.success(exit.value, tool._max_output, tool._hide))
        if not isinstance(raised, ToolError | UnclearFailure):
            services.reporter.crashed(tool.name, raised)
        error = _failure(raised, retry)
        if not error.retryable or call.attempts >= retry.attempts:
            return call.fail(hide_in_error(error, tool._hide))
        await asyncio.sleep(retry._delay(call.attempts, services.jitter()))
        args = tool._validate(call.proposed.arguments)  # untouched by what the last attempt did to its lists and models


def _failure(raised: BaseException, retry: Retry) -> ToolError:
    """What the model is told about an exception."""
    if isinstance(raised, ToolError):
        return raised
    if isinstance(raised, UnclearFailure):  # A read has no effect to be unsure of.
        return raised.error
    kinds = {kind.__name__ for kind in type(raised).__mro__}
    if kinds & _TIMEOUTS:
        return _TIMEOUT
    return _UNREACHABLE if kinds & _DISCONNECTIONS or retry._covers(raised) else INTERNAL
