import pytest
from support.mounted_console import Shop


@pytest.fixture
def shop(ledger):
    """On each database in turn."""
    with (made := Shop(ledger)).runtime:
        yield made


@pytest.fixture
def small_shop():
    """In memory, for what does not depend on the database."""
    with (made := Shop(":memory:")).runtime:
        yield made
