import contextlib

import pytest

from callwarden import Runtime


@pytest.fixture
async def open_runtime(ledger):
    """Makes runtimes on the test's ledger, as processes do, and closes them."""
    async with contextlib.AsyncExitStack() as stack:

        def open_runtime(*tools, **options):
            runtime = Runtime(tools, ledger=ledger, **options)
            stack.push_async_callback(runtime.aclose)
            return runtime

        yield open_runtime
