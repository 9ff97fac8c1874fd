"""Each real framework in turn, and a shop for it."""

import pytest
from support.frameworks import (
    DRIVERS,
    Bank,
    Request,
    refund,
    whoami,
)

from callwarden import Runtime


@pytest.fixture(autouse=True)
def no_trace_uploads(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture(params=DRIVERS.values())
def driver(request):
    return request.param


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "bank")


@pytest.fixture
def asked(bank):
    return Request(deps=bank)


@pytest.fixture
async def runtime(sqlite):
    async with Runtime([whoami, refund], ledger=sqlite) as made:
        yield made
