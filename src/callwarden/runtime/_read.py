"""Runs a read: attempts under a timeout, with backoff between them.

A read has no effect on the world, so it needs no ledger, and it is safe to try again after any passing fault.
"""

import asyncio

from callwarden.runtime._services import FORBIDDEN, INTERNAL, NO_FREE_SLOT, Services, error_of
from callwarden.runtime._turn import ActiveCall
from callwarden.runtime.writes._rules import ask_rule
from callwarden.tools import _envelope
from callwarden.tools._calls import Result
from callwarden.tools._effects import Retry
from callwarden.tools._errors import ToolError, UnclearFailure, refusal
from callwarden.tools._hide import hide_in_error

_TIMEOUT = refusal("TIMEOUT", "The tool did not answer in time.")
_UNREACHABLE = refusal("DEPENDENCY_FAILED", "A service that the tool needs could not be reached.")

# Exceptions are recognized by the names of their classes. The common HTTP clients derive theirs from neither
# TimeoutError nor ConnectionError, and we do not depend on those clients.
_TIMEOUTS = frozenset({"TimeoutError", "TimeoutException", "Timeout", "APITimeoutError"})
_DISCONNECTIONS = frozenset(
    {"ConnectionError", "NetworkError", "RemoteProtocolError", "ClientConnectionError", "APIConnectionError"}
)


async def read(services: Services, call: ActiveCall) -> Result:
    """The result of a valid call. The caller is authorized again before each attempt."""
    tool = call.tool
    args = call.args
    assert tool is not None and args is not None
    retry = tool.effect.retry
    while True:
        ctx = call.context(call.attempts + 1)
        if not await services.permits(tool, ctx, args):
            return call.fail(FORBIDDEN)
        broken = None if call.attempts else await ask_rule(services, tool, ctx, args)
        if broken is not None:
            return call.fail(broken.error)
        if not await services.slots.acquire(tool.timeout):
            return call.fail(NO_FREE_SLOT)
        call.attempts += 1
        job_result = await services.start_handler(tool, ctx, args).wait(tool.timeout)
        raised = _TIMEOUT if job_result is None else error_of(job_result, of_write=False)
        if raised is None:
            assert job_result is not None
            return call.answer("succeeded", _envelope.success(job_result.value, tool._max_output, tool._hide))
        if not isinstance(raised, ToolError | UnclearFailure):
            services.reporter.crashed(tool.name, raised)
        error = _failure(raised, retry)
        if not error.retryable or call.attempts >= retry.attempts:
            return call.fail(hide_in_error(error, tool._hide))
        await asyncio.sleep(retry._delay(call.attempts, services.jitter()))
        # The last attempt may have changed a list or a model among its arguments, so the next gets new ones.
        args = tool._validate(call.proposed.arguments)


def _failure(raised: BaseException, retry: Retry) -> ToolError:
    """What the model is told about an exception."""
    if isinstance(raised, ToolError):
        return raised
    if isinstance(raised, UnclearFailure):  # A read has no effect to be unsure of.
        return raised.error
    class_names = {kind.__name__ for kind in type(raised).__mro__}
    if class_names & _TIMEOUTS:
        return _TIMEOUT
    is_passing_fault = bool(class_names & _DISCONNECTIONS) or retry._covers(raised)
    return _UNREACHABLE if is_passing_fault else INTERNAL
